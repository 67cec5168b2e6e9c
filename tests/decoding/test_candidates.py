"""Which kind of language model `tune` picks, from given errors."""

import math
from types import SimpleNamespace

import pytest

from deepspeech2.decoders import BeamSearchDecoder
from deepspeech2.scoring.metrics import ErrorCounts
from deepspeech2.tools.tuning.candidates import best_candidate, ways_to_use
from deepspeech2.tools.tuning.dev_set import Errors
from tests.decoding.making import language_model


@pytest.mark.parametrize(
    ("word_errors", "scale", "quick", "chosen"),
    [(47, 1, True, "char"), (40, 1, True, "word"), (47, 100, True, "word"), (47, 1, False, "word")],
)
def test_in_a_quick_search_a_word_model_must_win_by_more_than_luck(tmp_path, word_errors, scale, quick, chosen):
    candidates = []
    for unit in ("char", "word"):
        path = language_model(tmp_path, ["ab ba", "ba ab ab"], unit, unit=unit)
        candidates += ways_to_use(unit, path, BeamSearchDecoder(list("ab "), lang_model_path=str(path)))

    def measure_sample(decoder):
        errors = 50 if decoder.language_model.by_character else word_errors
        return Errors(*(ErrorCounts(scale * count, 0, 0, scale * 1000) for count in (errors, 70)))

    dev = SimpleNamespace(measure_sample=measure_sample, error_rate_type="wer", counts_characters_too=True)
    assert best_candidate(candidates, dev, 8, quick, math.inf).name.startswith(chosen)
