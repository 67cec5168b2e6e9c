"""The VAD (voice activity detector): tells speech from silence and noise, 32 ms at a time, in files and streams.

Silero's network does the hearing, since a measure of loudness lets through noise that wavers, such as a fan's. Around
it are a gain control, since it misses very quiet recordings, and a check that the sound varies, since it can take the
start of a steady buzz for a voice. What it rejects then gets the benefit of the doubt, in `doubt.py`.
"""

from collections import deque

import numpy as np
import soxr

from deepspeech2.base.batching import Call, Task
from deepspeech2.base.errors import InputError
from deepspeech2.data_utils.audio.reading import Samples
from deepspeech2.speech.doubt import BenefitOfDoubt, Window
from deepspeech2.speech.measures import NO_MEMORY, RATE, WINDOW, Sound, measure

SPEECH_THRESHOLD = 0.5

# The network's memory is cleared every 3 s. Left longer, it comes to take speech that never pauses for background.
_MEMORY_WINDOWS = 96
# Syllables come several to the second, so sound that stays within 3 dB for 0.4 s is not speech.
_STEADY_DECIBELS, _STEADY_WINDOWS = 3.0, 13
_SETTLING_WINDOWS = 2  # Any sound that is switched on varies this long.
_MOST_UNDECIDED_WINDOWS = 16


def check_threshold(threshold: float) -> None:
    """Refuse a threshold that no sound could reach."""
    if not 0 <= threshold < 1:
        raise InputError(f"speech_threshold is {threshold}. Give a probability under 1, or 0 to hear all sound.")


class SpeechDetector:
    """Judges one recording. How its samples are split between calls changes nothing.

    Speech begins where its probability reaches `threshold`, and reaches each way as far as the probability stays over
    half of that. A threshold of 0 takes all sound for speech. `prompt_seconds` is for `BenefitOfDoubt`.
    """

    def __init__(self, sample_rate: int, threshold: float = SPEECH_THRESHOLD, prompt_seconds: float = 0.0) -> None:
        self._threshold = threshold
        self.doubt = BenefitOfDoubt(threshold, prompt_seconds)
        self._resampler = soxr.ResampleStream(sample_rate, RATE, 1) if sample_rate != RATE else None
        self._samples = np.zeros(WINDOW, np.float32)  # The last window that was judged, and what has come since.
        self._memory, self._remembered = NO_MEMORY, 0
        self._peak = 0.0
        self._loudness: deque[float] = deque(maxlen=_STEADY_WINDOWS)
        self._undecided: list[Window] = []  # Those that may turn out to be the start of speech.
        self._in_speech = False

    def feeding(self, samples: Samples, last: bool = False) -> Task[list[Window]]:
        """Take the next mono samples. Returns the windows that are now decided: if in doubt, some seconds late."""
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last=last)
        padding = np.zeros(-(len(self._samples) + len(samples)) % WINDOW if last else 0, np.float32)
        waiting = np.concatenate([self._samples, samples, padding])
        decided = []
        while count := min(len(waiting) // WINDOW - 1, _MEMORY_WINDOWS - self._remembered):
            decided += yield from self._judging(waiting[: (count + 1) * WINDOW].reshape(-1, WINDOW))
            waiting, self._remembered = waiting[count * WINDOW :], self._remembered + count
            if self._remembered == _MEMORY_WINDOWS:
                self._memory, self._remembered = NO_MEMORY, 0
        self._samples = waiting
        decided += self._settle(False) if last else []
        return self.doubt.feed(decided, last) if self._threshold else decided

    def _judging(self, windows: Samples) -> Task[list[Window]]:
        """The first of [windows, samples] has been judged already."""
        sound = Sound(windows, self._peak, self._memory if self._threshold else None)
        probabilities, decibels, levels, peaks, spectra, self._memory = yield Call(measure, sound, sound.shape)
        self._peak = peaks[-1]
        if not self._threshold:
            return [Window(True, level, peak) for level, peak in zip(levels, peaks, strict=True)]
        measures = zip(probabilities, decibels, levels, peaks, spectra, strict=True)
        return [window for values in measures for window in self._decide(*values)]

    def _decide(
        self, probability: float, decibels: float, level: float, peak: float, spectrum: list[float]
    ) -> list[Window]:
        self._loudness.append(decibels)
        is_steady = len(self._loudness) == _STEADY_WINDOWS and not self._varies(_STEADY_WINDOWS)
        self._undecided.append(Window(False, level, peak, 0.0 if is_steady else probability, spectrum))
        if is_steady or probability < self._threshold / 2:
            return self._settle(False)
        begins = probability >= self._threshold and self._varies(len(self._undecided) - _SETTLING_WINDOWS)
        if self._in_speech or begins:
            return self._settle(True)
        return [self._undecided.pop(0)] if len(self._undecided) > _MOST_UNDECIDED_WINDOWS else []

    def _varies(self, windows: int) -> bool:
        """Whether the loudness has changed within so many of the latest windows."""
        latest = list(self._loudness)[-max(windows, 1) :]
        return max(latest) - min(latest) > _STEADY_DECIBELS

    def _settle(self, is_speech: bool) -> list[Window]:
        windows, self._undecided, self._in_speech = self._undecided, [], is_speech
        return [Window(is_speech, *window[1:]) for window in windows]
