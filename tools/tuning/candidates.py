"""The kinds of language model that `tune` tries, and a quick search for the weights of each."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from deepspeech2.base.progress import log
from deepspeech2.decoders import BeamSearchDecoder
from deepspeech2.tools.tuning.dev_set import DevSet, Errors

_QUICK_BEAM_SIZE = 24  # Ranks weights much as the full beam does, in a quarter of the time.
_MOST_MOVES = 12
_HOPELESS_LOSS = 1.5  # Times the best so far. A quick search gives up on a candidate that starts so far behind.

Weights = dict[str, float]


@dataclass(frozen=True)
class Candidate:
    """A language model, and one way to use it."""

    name: str
    path: Path
    decoder: BeamSearchDecoder  # Loaded with that file.
    unknown_words: str
    weights: Weights
    steps: Weights  # How far to move each weight at a time.

    @property
    def settings(self) -> dict[str, Any]:
        """Its keys of `DecodingConfig`."""
        return {"unknown_words": self.unknown_words, "unknown_word_score": 0.0, **self.weights}

    def around(self, weight: str) -> list[float]:
        """A weight's value, with one on each side of it at half a step."""
        values = (round(self.weights[weight] + side * self.steps[weight] / 2, 4) for side in (-1, 0, 1))
        return [value for value in values if value >= 0 or weight != "alpha"]


def ways_to_use(name: str, path: Path, decoder: BeamSearchDecoder) -> Iterator[Candidate]:
    """A character model has one way. A word model has one for each way to score the words that it lacks."""
    if decoder.language_model and decoder.language_model.by_character:
        yield Candidate(name, path, decoder, "flat", {"alpha": 0.6, "beta": 1.0}, {"alpha": 0.2, "beta": 0.5})
        return
    weights, steps = {"alpha": 0.8, "beta": 1.0}, {"alpha": 0.3, "beta": 1.5}
    yield Candidate(f"{name}, unknown words flat", path, decoder, "flat", weights, steps)
    weights, steps = weights | {"unknown_word_score": 0.0}, steps | {"unknown_word_score": -3.0}
    yield Candidate(f"{name}, unknown words spelled", path, decoder, "spelled", weights, steps)


def best_candidate(
    candidates: Sequence[Candidate], dev: DevSet, beam_size: int, quick: bool, stop_at: float
) -> Candidate:
    """The one with the fewest errors on a sample of the clips, with the weights at which it has them.

    After `stop_at`, a `time.monotonic()`, it is the best so far.
    """
    results: list[tuple[float, Candidate]] = []
    for candidate in sorted(candidates, key=_is_word_model) if quick else candidates:
        if results and time.monotonic() > stop_at:
            break
        hopeless = _HOPELESS_LOSS * min(loss for loss, _ in results) if quick and results else math.inf
        tuned, errors = _descend(candidate, dev, min(beam_size, _QUICK_BEAM_SIZE), hopeless, stop_at)
        rates = {dev.error_rate_type: errors.main.rate, "cer": errors.characters.rate}
        log.info(f"{candidate.name}: {', '.join(f'{kind.upper()} {rate:.2%}' for kind, rate in rates.items())}")
        margin = _margin(errors) if quick and dev.counts_characters_too and _is_word_model(tuned) else 0.0
        results.append((_loss(errors, dev) * (1 + margin), tuned))
    return min(results, key=lambda result: result[0])[1]


def _is_word_model(candidate: Candidate) -> bool:
    """With little text these seldom win, so a quick search tries them last."""
    return not (candidate.decoder.language_model and candidate.decoder.language_model.by_character)


def _margin(errors: Errors) -> float:
    """A word model must win by more than luck would give: about one standard error of its word errors.

    It does far worse on words that it lacks, and new recordings have more of those than a small dev set shows.
    """
    return 1 / math.sqrt(max(errors.main.errors, 1))


def _loss(errors: Errors, dev: DevSet) -> int:
    """In a product, a tenth fewer word errors is worth as much as a tenth fewer character errors."""
    return errors.main.errors * (errors.characters.errors if dev.counts_characters_too else 1)


def _descend(
    candidate: Candidate, dev: DevSet, beam_size: int, hopeless: float, stop_at: float
) -> tuple[Candidate, Errors]:
    """Moves the weights a step at a time, for as long as the errors fall, unless they start `hopeless`."""
    names = list(candidate.weights)

    def at(point: tuple[int, ...]) -> Candidate:
        moved = {
            name: candidate.weights[name] + n * candidate.steps[name] for name, n in zip(names, point, strict=True)
        }
        moved["alpha"] = max(moved["alpha"], candidate.steps["alpha"] / 3)
        return replace(candidate, weights={name: round(value, 4) for name, value in moved.items()})

    @cache
    def errors_at(point: tuple[int, ...]) -> Errors:
        return dev.measure_sample(candidate.decoder.with_settings(beam_size=beam_size, **at(point).settings))

    # A heavier language model needs a larger bonus, so the good region runs along the diagonal of alpha and beta.
    directions = [(1, 0, 0), (0, 1, 0), (1, 1, 0), *([(0, 0, 1)] if len(names) == 3 else [])]
    directions += [(1, 2, 0), (2, 2, 0)]  # Longer strides along it get out of dips that are only luck.
    moves = [tuple(sign * n for n in direction[: len(names)]) for direction in directions for sign in (1, -1)]
    point = (0,) * len(names)
    for _ in range(_MOST_MOVES):
        loss = _loss(errors_at(point), dev)
        if loss > hopeless or time.monotonic() > stop_at:
            break
        for move in moves:
            neighbour = tuple(map(sum, zip(point, move, strict=True)))
            if _loss(errors_at(neighbour), dev) < loss:
                point, moves = neighbour, [move, *(other for other in moves if other != move)]
                break
        else:
            break
    return at(point), errors_at(point)
