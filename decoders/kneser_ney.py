"""Interpolated modified Kneser-Ney estimation (Chen and Goodman, 1998), with the conventions of KenLM's lmplz."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

UNKNOWN, SENTENCE_START, SENTENCE_END = 0, 1, 2
SPECIAL_WORDS = ("<unk>", "<s>", "</s>")
FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
MAX_TOKENS = 2**31 - 1

Ids = NDArray[np.int32]
Discounts = tuple[float, float, float]  # For counts of 1, of 2, and of 3 or more.


@dataclass
class Ngrams:
    """The distinct n-grams of one order. `prefix` and `suffix` are positions in the order below."""

    prefix: Ids
    suffix: Ids
    last_word: Ids
    count: Ids
    opens_sentence: NDArray[np.bool_]


@dataclass
class Estimate:
    ngrams: Ngrams
    kept: NDArray[np.bool_]
    probability: NDArray[np.float32]
    discounts: Discounts
    fell_back: bool
    backoff: NDArray[np.float32] | None = None  # The highest order has none.


def peak_bytes(tokens: int, order: int, is_blended: bool = False) -> int:
    """An upper bound, reached if no n-gram above the first order is repeated. A blend holds three estimates."""
    return tokens * (20 + 62 * (order - 1) if is_blended else 50 + 26 * (order - 1))


def count_ngrams(tokens: Ids, vocabulary_size: int, order: int) -> list[Ngrams]:
    """`tokens` holds whole sentences, each between SENTENCE_START and SENTENCE_END."""
    words, no_context = np.arange(vocabulary_size, dtype=np.int32), np.zeros(vocabulary_size, np.int32)
    counts = np.bincount(tokens, minlength=vocabulary_size).astype(np.int32)
    orders = [Ngrams(no_context, no_context, words, counts, words == SENTENCE_START)]
    ending_at = tokens  # For each position, the n-gram that ends there, or -1 where it would cross sentences.
    for _ in range(1, order):
        ngrams, ending_at = _extend(orders[-1], tokens, ending_at, vocabulary_size)
        orders.append(ngrams)
    return orders


def longer_ngrams(tokens: Ids, ending_at: Ids, vocabulary_size: int) -> tuple[Ids, NDArray[np.int64]]:
    """Where the n-grams of the next order end, and a key for each that sorts by its prefix and then its last word."""
    positions = np.flatnonzero((ending_at[:-1] >= 0) & (tokens[1:] != SENTENCE_START)).astype(np.int32) + 1
    return positions, ending_at[positions - 1].astype(np.int64) * vocabulary_size + tokens[positions]


def _extend(lower: Ngrams, tokens: Ids, ending_at: Ids, vocabulary_size: int) -> tuple[Ngrams, Ids]:
    positions, keys = longer_ngrams(tokens, ending_at, vocabulary_size)
    by_key = np.argsort(keys)
    positions, keys = positions[by_key], keys[by_key]
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    del by_key, keys

    longer_ending_at = np.full(len(tokens), -1, np.int32)
    longer_ending_at[positions] = np.cumsum(is_first, dtype=np.int32) - 1
    counts = np.diff(np.flatnonzero(is_first), append=len(positions)).astype(np.int32)
    examples = positions[is_first]
    prefix = ending_at[examples - 1]
    return Ngrams(prefix, ending_at[examples], tokens[examples], counts, lower.opens_sentence[prefix]), longer_ending_at


def _adjusted_counts(orders: list[Ngrams], index: int) -> Ids:
    """Below the highest order, an n-gram counts once for each distinct word that comes before it."""
    ngrams = orders[index]
    if index == len(orders) - 1:
        return ngrams.count
    longer = orders[index + 1]  # A blend's part has a count of 0 for the n-grams that only the whole text has.
    continuations = np.bincount(longer.suffix[longer.count > 0], minlength=len(ngrams.count)).astype(np.int32)
    # Nothing comes before <s>, so those keep their counts. <s> itself is never predicted.
    return np.where(ngrams.opens_sentence, ngrams.count, continuations) if index else continuations


def _discounts(counts: Ids) -> Discounts | None:
    seen = np.bincount(np.minimum(counts, 5), minlength=6).tolist()
    if not all(seen[1:4]):
        return None
    ratio = seen[1] / (seen[1] + 2 * seen[2])
    one, two, more = (times - (times + 1) * ratio * seen[times + 1] / seen[times] for times in (1, 2, 3))
    return (one, two, more) if min(one, two, more) > 0 else None


def estimate(orders: list[Ngrams], prune: Sequence[int]) -> list[Estimate]:
    """N-grams seen at most `prune[n - 1]` times are left out, and their probability goes to the back-off."""
    estimates: list[Estimate] = []
    for index, (ngrams, threshold) in enumerate(zip(orders, prune, strict=True)):
        counts, kept = _adjusted_counts(orders, index), ngrams.count > threshold
        if index == 0:
            kept[: len(SPECIAL_WORDS)] = True
        below = estimates[-1].probability if index else np.array([1 / (kept.sum() - 1)], np.float32)
        measured = _discounts(counts)
        discounts = measured or FALLBACK_DISCOUNTS
        own = (counts - np.array([0, *discounts], np.float32)[np.minimum(counts, 3)]) * kept
        totals = np.maximum(np.bincount(ngrams.prefix, counts, len(below)), 1)
        backoff = 1 - np.bincount(ngrams.prefix, own, len(below)) / totals
        own /= totals[ngrams.prefix]
        own += backoff[ngrams.prefix] * below[ngrams.suffix]
        if index:
            estimates[-1].backoff = backoff.astype(np.float32)
        estimates.append(Estimate(ngrams, kept, own.astype(np.float32), discounts, measured is None))
    return estimates
