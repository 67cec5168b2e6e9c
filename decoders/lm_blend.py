"""Blends an n-gram model of a long text with one of its first part, which would otherwise be lost in it.

A few thousand words of transcripts know the speakers' phrases. Millions from books know the words that those lack.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from deepspeech2.decoders.kneser_ney import Estimate, Ids, Ngrams, estimate, longer_ngrams

_PART_SHARE = 0.5
_LEAST_PROBABILITY = 1e-9


def blended(whole: list[Estimate], part: Ids) -> list[Estimate]:
    """The linear interpolation of `whole`, which is not pruned, and a model of `part`, some sentences of its text.

    It is exact for the n-grams that the text has. The others share what is left, as in any back-off model.
    """
    orders = _counted_in(part, [level.ngrams for level in whole])
    models = [(_PART_SHARE, estimate(orders, [-1] * len(orders))), (1 - _PART_SHARE, whole)]
    blend = []
    for index, level in enumerate(whole):
        probability = np.sum([share * model[index].probability for share, model in models], axis=0)
        backoff = None
        if index + 1 < len(whole):
            left = [share * _left_over(model[index], model[index + 1].ngrams) for share, model in models]
            backoff = np.average([np.asarray(model[index].backoff) for _, model in models], axis=0, weights=left)
        blend.append(replace(level, probability=probability, backoff=backoff))
    return blend


def _counted_in(tokens: Ids, orders: list[Ngrams]) -> list[Ngrams]:
    """The same n-grams, each with the number of times that it stands in `tokens`."""
    vocabulary_size = len(orders[0].count)
    counted = [replace(orders[0], count=np.bincount(tokens, minlength=vocabulary_size).astype(np.int32))]
    ending_at = tokens
    for ngrams in orders[1:]:
        positions, keys = longer_ngrams(tokens, ending_at, vocabulary_size)
        sorted_keys = ngrams.prefix.astype(np.int64) * vocabulary_size + ngrams.last_word
        found = np.searchsorted(sorted_keys, keys)
        counted.append(replace(ngrams, count=np.bincount(found, minlength=len(sorted_keys)).astype(np.int32)))
        ending_at = np.full(len(tokens), -1, np.int32)
        ending_at[positions] = found
    return counted


def _left_over(level: Estimate, longer: Ngrams) -> NDArray[np.float64]:
    """For each n-gram as a context: the probability, one order lower, of the words that never follow it."""
    followers = np.bincount(longer.prefix, level.probability[longer.suffix], len(level.probability))
    return np.maximum(1 - followers, _LEAST_PROBABILITY)
