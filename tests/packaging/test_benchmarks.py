"""No test runs the benchmarks, so a name that leaves the package would break them unnoticed."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.slow
def test_every_benchmark_can_be_imported():
    folder = ROOT / "benchmarks"
    # PyTorch's sides run in processes of their own.
    names = [path.stem for path in folder.glob("*.py") if not path.stem.endswith("_torch")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (folder, ROOT)))}
    words = [sys.executable, "-c", f"import {', '.join(names)}"]
    result = subprocess.run(words, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
