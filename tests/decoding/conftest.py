import pytest

from tests.decoding.making import SENTENCES, language_model


@pytest.fixture(scope="session")
def small_lm(tmp_path_factory):
    return language_model(tmp_path_factory.mktemp("small_lm"), SENTENCES)
