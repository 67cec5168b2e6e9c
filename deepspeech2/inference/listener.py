"""Runs a network on the speech of many recordings, some minutes at a time, so that memory stays bounded."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np

from deepspeech2.base.errors import AudioError
from deepspeech2.bundle import ModelBundle
from deepspeech2.data_utils.audio.reading import Samples
from deepspeech2.decoders import Hypothesis
from deepspeech2.decoders.alphabet import LogProbs
from deepspeech2.inference.acoustic import AcousticModel
from deepspeech2.speech.passages import (
    LONG_PAUSE_SECONDS,
    LONGEST_SECONDS,
    Cutting,
    Passage,
    Stretch,
    find_passages,
    joined_log_probs,
    longest_seconds,
    read_opening,
    silence,
)

_READ_AHEAD_SECONDS = 240  # The more is read ahead, the better the network can batch clips of like length.
_READ_AHEAD_RECORDINGS = 256
# Another toolkit's CTC model has seldom heard a clip that is one word, cut tightly. With so much silence on each side,
# wav2vec2's errors on such words fell from 36 to about 15 of 74.
_SHORT_CLIP_SECONDS, _PADDING_SECONDS = 2.0, 0.2


@dataclass(frozen=True)
class Clip:
    """The blocks of a recording that someone has cut already, as in a manifest. A hesitation does not cut it again."""

    blocks: Iterable[Samples]

    def __iter__(self) -> Iterator[Samples]:
        return iter(self.blocks)


@dataclass(eq=False)
class Recording:
    """One recording on its way through the batches."""

    samples: int = 0  # Read so far.
    seconds: float = 0.0
    doubtful_seconds: float = 0.0  # Of sound that the VAD dropped without being sure.
    error: AudioError | None = None


@dataclass(frozen=True)
class Heard:
    """The network's output for one passage."""

    recording: Recording
    offset: float  # Seconds from the start of the recording to the first frame.
    seconds: float
    log_probs: LogProbs  # [frames, symbols + 1], with at least one frame.
    stretches: tuple[Stretch, ...]

    @classmethod
    def of(cls, recording: Recording, stretches: Sequence[Stretch], log_probs: LogProbs, rate: int) -> "Heard":
        start, end = stretches[0].start + stretches[0].padding, stretches[-1].end - stretches[-1].padding
        return cls(recording, start / rate, (end - start) / rate, log_probs, tuple(stretches))

    def apart(self, bundle: ModelBundle) -> list["Heard"]:
        """A passage for each of its stretches."""
        parts = []
        for stretch in self.stretches:
            first = round((stretch.start - self.stretches[0].start) / bundle.frame_samples)
            if len(log_probs := self.log_probs[first:][: bundle.frames(len(stretch.samples))]):
                parts.append(Heard.of(self.recording, [stretch], log_probs, bundle.features.sample_rate))
        return parts

    def in_time(self, found: Hypothesis, bundle: ModelBundle) -> Hypothesis:
        """With frames counted from `offset`. Letters that spilled into padding are moved back inside the recording."""
        before, after = (self.stretches[end].padding // bundle.frame_samples for end in (0, -1))
        if not (before or after):
            return found
        last = max(len(self.log_probs) - before - after - 1, 0)
        words = []
        for word in found.words:
            start = min(max(word.start_frame - before, 0), last)
            words.append(replace(word, start_frame=start, end_frame=max(word.end_frame - before, start + 1)))
        return replace(found, words=tuple(words))


@dataclass
class Batch:
    passages: list[Heard] = field(default_factory=list)
    finished: list[Recording] = field(default_factory=list)  # Those with no more passages to come, in input order.
    seconds: float = 0.0  # Of audio that was read for it, pauses included.

    def raise_any_error(self) -> None:
        """For callers with one recording, who have no use for the rest."""
        for recording in self.finished:
            if recording.error:
                raise recording.error


@dataclass(frozen=True)
class Listener:
    """Finds speech with the given VAD threshold, and gives it to `acoustic`.

    A recording comes as blocks of mono samples at the model's rate.
    """

    acoustic: AcousticModel
    speech_threshold: float
    cutting: Cutting
    pads_short_clips: bool = True  # If the model needs it. Then frame 0 is not at `Heard.offset`: see `Heard.in_time`.

    def batches(
        self, recordings: Iterable[Iterable[Samples]], read_ahead_seconds: float = _READ_AHEAD_SECONDS
    ) -> Iterator[Batch]:
        """The passages of all `recordings`, in order. One that cannot be read is finished with its error."""
        rate, longest = self.acoustic.bundle.features.sample_rate, longest_seconds(self.acoustic.bundle)
        batch = Batch()
        waiting: list[tuple[Recording, Passage]] = []
        for blocks in recordings:
            recording, cutting = Recording(), self.cutting
            if isinstance(blocks, Clip) and not cutting.joins_clip:
                cutting = replace(cutting, clip_pause_seconds=LONG_PAUSE_SECONDS)
            try:
                for passage in find_passages(blocks, rate, longest, self.speech_threshold, cutting):
                    if batch.seconds >= read_ahead_seconds or len(batch.finished) >= _READ_AHEAD_RECORDINGS:
                        yield self._filled(batch, waiting)
                        batch, waiting = Batch(), []
                    waiting.append((recording, passage))
                    batch.seconds += (passage.read_until - recording.samples) / rate
                    recording.samples, recording.seconds = passage.read_until, passage.read_until / rate
                    recording.doubtful_seconds = passage.doubtful_seconds
            except AudioError as error:
                recording.error = error
            batch.finished.append(recording)
        yield self._filled(batch, waiting)

    def batches_with_known_speech(self, blocks: Iterable[Samples]) -> Iterator[Batch]:
        """`batches` for one recording. A short one is one passage, and is all heard if the VAD finds nothing."""
        blocks, exact = iter(blocks), replace(self, pads_short_clips=False)
        opening, is_whole = read_opening(blocks, LONGEST_SECONDS * self.acoustic.bundle.features.sample_rate)
        if not is_whole:
            return exact.batches([chain(opening, blocks)])
        whole = replace(exact, cutting=replace(self.cutting, clip_pause_seconds=LONG_PAUSE_SECONDS, joins_clip=True))
        (batch,) = whole.batches([opening])
        return iter([batch]) if batch.passages else replace(whole, speech_threshold=0).batches([opening])

    def log_probs(self, blocks: Iterable[Samples]) -> LogProbs:
        """[frames, symbols + 1] for a whole recording, each frame at its true time. A short one is heard as it is."""
        bundle, blocks = self.acoustic.bundle, iter(blocks)
        opening, is_whole = read_opening(blocks, longest_seconds(bundle) * bundle.features.sample_rate)
        if is_whole:
            return self.acoustic.log_probs([np.concatenate(opening)])[0]
        batches = list(replace(self, pads_short_clips=False).batches([chain(opening, blocks)]))
        batches[-1].raise_any_error()
        log_probs = silence(bundle, bundle.frames(batches[-1].finished[0].samples))
        for heard in chain.from_iterable(batch.passages for batch in batches):
            place = log_probs[round(heard.offset / bundle.frame_seconds) :][: len(heard.log_probs)]
            place[:] = heard.log_probs[: len(place)]
        return log_probs

    def _filled(self, batch: Batch, waiting: list[tuple[Recording, Passage]]) -> Batch:
        bundle, rate = self.acoustic.bundle, self.acoustic.bundle.features.sample_rate
        passages = [(recording, list(map(self._padded, passage.stretches))) for recording, passage in waiting]
        outputs = iter(self.acoustic.log_probs([part.samples for _, stretches in passages for part in stretches]))
        for recording, stretches in passages:
            log_probs = joined_log_probs(bundle, stretches, list(islice(outputs, len(stretches))))
            if len(log_probs):
                batch.passages.append(Heard.of(recording, stretches, log_probs, rate))
        return batch

    def _padded(self, stretch: Stretch) -> Stretch:
        """Our own models learned from clips as they were cut, so they hear them so."""
        bundle = self.acoustic.bundle
        is_short = len(stretch.samples) < _SHORT_CLIP_SECONDS * bundle.features.sample_rate
        if not (self.pads_short_clips and is_short and bundle.model.encoder and bundle.model.encoder.own_ctc_layer):
            return stretch
        return stretch.padded(round(_PADDING_SECONDS / bundle.frame_seconds) * bundle.frame_samples)
