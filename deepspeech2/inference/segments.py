"""Cuts a long recording at its pauses, into stretches like the clips that a model is trained on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deepspeech2.data_utils.audio import Samples

MAX_SECONDS = 35.0  # A recording up to this length is never cut.
MIN_SECONDS = 1.0
PAUSE_SECONDS = 0.4
NEIGHBOURHOOD_SECONDS = 3.0
PAUSE_DEPTH = 0.3


@dataclass(frozen=True)
class Segment:
    start: int  # In samples.
    samples: Samples


def split_at_pauses(blocks: Iterable[Samples], sample_rate: int, step: int) -> Iterator[Segment]:
    """Segments that cover the recording exactly, each starting at a multiple of `step` samples."""
    window, step_seconds = round(MAX_SECONDS * sample_rate), step / sample_rate
    start, rest = 0, np.zeros(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block]) if len(rest) else block
        while len(rest) > window:
            levels = _levels(rest[:window], step)
            cuts = [step * cut for cut in _pauses(levels, step_seconds) or [_quietest(levels, step_seconds)]]
            yield from _pieces(rest, start, cuts)
            start, rest = start + cuts[-1], rest[cuts[-1] :]
    cuts = [step * cut for cut in _pauses(_levels(rest, step), step_seconds)] if start else []
    yield from _pieces(rest, start, [*cuts, len(rest)])


def _pieces(samples: Samples, start: int, ends: list[int]) -> Iterator[Segment]:
    for begin, end in zip([0, *ends], ends, strict=False):
        yield Segment(start + begin, samples[begin:end])


def _levels(samples: Samples, step: int) -> NDArray[np.float64]:
    """The power of each step, after differencing, which takes out hum and offset and lifts weak consonants."""
    steps = samples[: len(samples) // step * step].reshape(-1, step).astype(np.float64)
    return np.square(np.diff(steps)).mean(axis=1) + 1e-12


def _windows(values: NDArray[np.float64], seconds: float, step_seconds: float) -> NDArray[np.float64]:
    reach = round(seconds / 2 / step_seconds)
    return np.lib.stride_tricks.sliding_window_view(np.pad(values, reach, "edge"), 2 * reach + 1)


def _pauses(levels: NDArray[np.float64], step_seconds: float) -> list[int]:
    margin = round(MIN_SECONDS / step_seconds)
    if len(levels) <= 2 * margin:
        return []
    decibels = 10 * np.log10(_windows(levels, PAUSE_SECONDS, step_seconds).mean(axis=1))
    around = _windows(decibels, 2 * NEIGHBOURHOOD_SECONDS, step_seconds)
    floor, peak = around.min(axis=1), around.max(axis=1)
    quiet = decibels < floor + PAUSE_DEPTH * (peak - floor)
    edges = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
    cuts = [0]
    for begin, end in edges.tolist():
        if cuts[-1] + margin <= (middle := (begin + end) // 2) <= len(levels) - margin and begin:
            cuts.append(middle)
    return cuts[1:]


def _quietest(levels: NDArray[np.float64], step_seconds: float) -> int:
    first, last = len(levels) // 3, len(levels) - round(MIN_SECONDS / step_seconds)
    return first + int(_windows(levels, PAUSE_SECONDS / 2, step_seconds).mean(axis=1)[first:last].argmin())
