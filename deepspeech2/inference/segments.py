"""Cuts a long recording at its pauses, into stretches like the clips that a model is trained on.

Features are normalised over a clip, so a model does worse on a stretch that mixes speakers, or is mostly silence.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deepspeech2.data_utils.audio import Samples

MAX_SECONDS = 35.0  # A recording up to this length is never cut.
_MIN_SECONDS = 0.6
_SPEECH_BAND_HZ = (200, 4000)  # Loudness is measured here, away from hum and hiss.
_SHORTEST_WORD_SECONDS, _SYLLABLE_SECONDS = 0.1, 0.15
_PAUSE_SECONDS = 0.4
_NEIGHBOURHOOD_SECONDS = 6.0
_PAUSE_DEPTH = 0.3  # A pause lies in this lowest share of its neighbourhood's range in decibels,
_PAUSE_DECIBELS = 15.0  # and at least this far under its peak.
_STEADY_DECIBELS, _STEADY_SECONDS = 3.0, 1.5  # Sound that stays this near the noise floor this long holds no words.
_KEPT_PAUSE_SECONDS = 0.3
# How far under the loudest sound nearby. Past the second, an editor or a noise gate has been at work.
_FAINTEST_SPEECH_DECIBELS, _MUTED_DECIBELS = 55.0, 70.0


@dataclass(frozen=True)
class Segment:
    start: int  # In samples.
    samples: Samples  # Empty where all was silence.
    span: int  # The samples that it stands for, with the silence that was trimmed.


def split_at_pauses(blocks: Iterable[Samples], sample_rate: int, step: int) -> Iterator[Segment]:
    """Segments in order, each starting at a multiple of `step` samples. The size of the blocks changes nothing."""
    window = round(MAX_SECONDS * sample_rate)
    start, rest = 0, np.zeros(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block]) if len(rest) else block
        while len(rest) > window:
            loudness = _Loudness(rest[:window], sample_rate, step)
            cuts = loudness.pauses() or [loudness.quietest()]
            yield from loudness.segments(start, cuts)
            start, rest = start + step * cuts[-1], rest[step * cuts[-1] :]
    if start:
        loudness = _Loudness(rest, sample_rate, step)
        yield from loudness.segments(start, [*loudness.pauses(), -(-len(rest) // step)])
    else:
        yield Segment(0, rest, len(rest))


class _Loudness:
    """Positions are counted in steps."""

    def __init__(self, samples: Samples, sample_rate: int, step: int) -> None:
        self._samples, self._step, self._steps_per_second = samples, step, sample_rate / step
        self._margin = round(_MIN_SECONDS * self._steps_per_second)
        steps = samples[: len(samples) // step * step].reshape(-1, step).astype(np.float64)
        spectra = np.fft.rfft((steps - steps.mean(axis=1, keepdims=True)) * np.hanning(step))
        low, high = (round(hertz * step / sample_rate) for hertz in _SPEECH_BAND_HZ)
        self._power = np.square(np.abs(spectra[:, low:high])).sum(axis=1) / step**2 + 1e-30
        loudest = self._around(self._power, _NEIGHBOURHOOD_SECONDS).max(axis=1)
        self._muted = (self._power < loudest / 10 ** (_MUTED_DECIBELS / 10)) | (self._power < 1e-20)
        self._audible = self._power > loudest / 10 ** (_FAINTEST_SPEECH_DECIBELS / 10)
        brief = self._decibels(_SYLLABLE_SECONDS)
        at_floor = brief < self._around(brief, _NEIGHBOURHOOD_SECONDS).min(axis=1) + _STEADY_DECIBELS
        middles = np.asarray(self._around(at_floor, _STEADY_SECONDS).all(axis=1))
        self._steady = self._around(middles, _STEADY_SECONDS - 2 * _KEPT_PAUSE_SECONDS).any(axis=1)

    def pauses(self) -> list[int]:
        level = self._decibels(_PAUSE_SECONDS)
        nearby = self._around(level, _NEIGHBOURHOOD_SECONDS)
        floor, peak = nearby.min(axis=1), nearby.max(axis=1)
        quiet = level < np.minimum(floor + _PAUSE_DEPTH * (peak - floor), peak - _PAUSE_DECIBELS)
        quiet |= self._steady | self._around(self._muted, _SYLLABLE_SECONDS).all(axis=1)  # A dropout is no pause.
        runs = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
        cuts = [0]
        for begin, end in runs.tolist():
            muted = np.flatnonzero(self._muted[begin:end])
            middle = begin + int(muted[len(muted) // 2]) if len(muted) else (begin + end) // 2
            if cuts[-1] + self._margin <= middle <= len(quiet) - self._margin:
                cuts.append(middle)
        return cuts[1:]

    def quietest(self) -> int:
        first, last = len(self._power) // 3, len(self._power) - self._margin
        return first + int(self._decibels(_PAUSE_SECONDS / 2)[first:last].argmin())

    def segments(self, start: int, ends: list[int]) -> Iterator[Segment]:
        # The steps beside a muted one are partly muted.
        idle = np.asarray(self._steady | self._around(self._muted, 2 / self._steps_per_second).any(axis=1))
        idle = np.append(idle, idle[-1])  # For the samples after the last whole step.
        for begin, end in zip([0, *ends], ends, strict=False):
            active = (begin + np.flatnonzero(~idle[begin:end])).tolist()
            audible = (self._audible & ~idle[:-1])[begin:end].sum() >= _SHORTEST_WORD_SECONDS * self._steps_per_second
            first, stop = (active[0], active[-1] + 1) if audible else (begin, begin)
            span = len(self._samples[begin * self._step : end * self._step])
            yield Segment(start + first * self._step, self._samples[first * self._step : stop * self._step], span)

    def _decibels(self, seconds: float) -> NDArray[np.float64]:
        return 10 * np.log10(self._around(self._power, seconds).mean(axis=1))

    def _around(self, values: NDArray[Any], seconds: float) -> NDArray[Any]:
        """[steps, window]: the values within half of `seconds` of each step."""
        reach = round(seconds / 2 * self._steps_per_second)
        return np.lib.stride_tricks.sliding_window_view(np.pad(values, reach, "edge"), 2 * reach + 1)
