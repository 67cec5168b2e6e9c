import os
from pathlib import Path

import pytest

from tests.support import unavailable


@pytest.fixture(scope="session")
def speech_data():
    """The folder of real speech; docs/development.md gives its layout."""
    folder = os.environ.get("DEEPSPEECH2_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        unavailable("needs real speech: set DEEPSPEECH2_TEST_DATA")
    return Path(folder).resolve()
