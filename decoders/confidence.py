"""How likely a word is to be right, from 0 to 1."""

import math
from collections.abc import Sequence

# Rounded from a logistic regression on five speakers of LibriSpeech's dev-clean.
_POSTERIOR_WEIGHT, _OWN_FIT_WEIGHT, _NEIGHBOURS_FIT_WEIGHT = 0.5, 1.0, 0.5
_SMALLEST_DOUBT = 1e-3


def from_path(log_probs: Sequence[Sequence[float]]) -> list[float]:
    """For each word, the product of its symbols' probabilities. One path has no rivals to weigh."""
    return [math.exp(min(sum(word), 0.0)) for word in log_probs]


def from_search(log_probs: Sequence[Sequence[float]], posteriors: Sequence[float]) -> list[float]:
    """A word can beat all its rivals and still fit the sound badly, as may its neighbours, so both count."""
    fits = [sum(word) / len(word) for word in log_probs]
    confidences = []
    for index, posterior in enumerate(posteriors):
        share = min(max(posterior, _SMALLEST_DOUBT), 1 - _SMALLEST_DOUBT)
        neighbours = (fits[max(index - 1, 0)] + fits[min(index + 1, len(fits) - 1)]) / 2
        log_odds = (
            _POSTERIOR_WEIGHT * math.log(share / (1 - share))
            + _OWN_FIT_WEIGHT * fits[index]
            + _NEIGHBOURS_FIT_WEIGHT * neighbours
        )
        confidences.append((1 + math.tanh(log_odds / 2)) / 2)
    return confidences
