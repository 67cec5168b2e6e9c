"""A loaded model: recordings in, transcripts out."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from deepspeech2.bundle import ModelBundle
from deepspeech2.config import DecodingConfig
from deepspeech2.config.loader import validate
from deepspeech2.data_utils.features import Featurizer
from deepspeech2.decoders import BeamSearchDecoder, Decoder, GreedyDecoder, Hypothesis, align
from deepspeech2.decoders.alphabet import LogProbs
from deepspeech2.decoders.hotwords import Hotwords, as_mapping, read_hotwords
from deepspeech2.errors import AudioError, InputError
from deepspeech2.files import PathLike
from deepspeech2.inference.audio_input import Audio, audio_blocks
from deepspeech2.inference.backends import Backend, open_backend
from deepspeech2.inference.segments import Segment, split_at_pauses
from deepspeech2.inference.stream import PAUSE_SECONDS, Stream
from deepspeech2.inference.transcript import Transcript, join_transcripts, to_transcript
from deepspeech2.machine import usable_cores
from deepspeech2.progress import log

_GROUP_SECONDS = 240  # Audio that is read ahead, and sorted by length into batches.
_GROUP_RECORDINGS = 256
_BATCH_SECONDS = 60  # With padding.
_SILENCE_LOG_PROB = -30.0  # Of each symbol; finite, so that any text can still be aligned.

Progress = Callable[[float], None]  # Told the seconds of audio done since its last call.


@dataclass(eq=False)
class _Job:
    """One recording on its way through the batches."""

    parts: list[Transcript] = field(default_factory=list)
    samples: int = 0
    error: AudioError | None = None


@dataclass(frozen=True)
class Recognizer:
    """Made by `load`. Several threads may use one at the same time."""

    bundle: ModelBundle
    featurizer: Featurizer
    backend: Backend
    decoder: Decoder
    nbest: int = 1
    num_proc_bsearch: int | None = None
    batch_size: int | None = None

    @property
    def vocabulary(self) -> Sequence[str]:
        return self.bundle.vocabulary

    def transcribe(self, audio: Audio, sample_rate: int | None = None, channel: int | None = None) -> Transcript:
        """`audio` is a path, an open binary file or its bytes, or an array of samples at `sample_rate`."""
        (result,) = self.transcribe_many([audio], sample_rate, channel)
        if isinstance(result, AudioError):
            raise result
        return result

    def transcribe_many(
        self,
        recordings: Iterable[Audio],
        sample_rate: int | None = None,
        channel: int | None = None,
        progress: Progress | None = None,
    ) -> Iterator[Transcript | AudioError]:
        """In batches and in input order. A recording that cannot be read yields its error, and the rest go on."""
        for group, finished in self._groups(recordings, sample_rate, channel):
            for (job, segment), hypotheses in zip(group, self._decode(self._run_network(group)), strict=True):
                seconds = self._seconds(len(segment.samples))
                job.parts.append(self.to_transcript(hypotheses, seconds, self._seconds(segment.start)))
                if progress:
                    progress(self._seconds(segment.span))
            for job in finished:
                yield job.error or join_transcripts(job.parts, self._seconds(job.samples), self.nbest)

    def log_probs(self, audio: Audio, sample_rate: int | None = None, channel: int | None = None) -> LogProbs:
        """Natural logs, [frames, len(vocabulary) + 1], with the blank last."""
        return self._log_probs_and_duration(audio, sample_rate, channel)[0]

    def align(self, audio: Audio, text: str, sample_rate: int | None = None, channel: int | None = None) -> Transcript:
        """The times of the words of a known transcript."""
        log_probs, duration = self._log_probs_and_duration(audio, sample_rate, channel)
        return self.to_transcript([align(self.vocabulary, log_probs, self.bundle.text(text))], duration)

    def stream(self, sample_rate: int | None = None, pause_seconds: float | None = PAUSE_SECONDS) -> Stream:
        """For forward-only models. The rate defaults to the model's; with no `pause_seconds`, all is one utterance."""
        return Stream(self, sample_rate, pause_seconds)

    def with_hotwords(self, hotwords: Hotwords) -> "Recognizer":
        """A recogniser with other hot words, which shares this one's network and language model."""
        decoder = self.decoder if isinstance(self.decoder, BeamSearchDecoder) else BeamSearchDecoder(self.vocabulary)
        return replace(self, decoder=decoder.with_settings(hotwords=_normalized(hotwords, self.bundle)))

    def to_transcript(self, hypotheses: Sequence[Hypothesis], duration: float, offset: float = 0.0) -> Transcript:
        return to_transcript(hypotheses[: self.nbest], self.bundle.frame_seconds, duration, offset)

    def segment_log_probs(
        self, recordings: Iterable[Audio], channel: int | None = None
    ) -> Iterator[list[LogProbs] | AudioError]:
        """What `transcribe_many` would decode, for callers that decode it many times."""
        for job, outputs in self._network_outputs(recordings, None, channel):
            yield job.error or [log_probs for _, log_probs in outputs]

    @property
    def _frame_samples(self) -> int:
        return self.bundle.model.time_stride * self.bundle.features.stride_samples

    def _seconds(self, samples: int) -> float:
        return samples / self.bundle.features.sample_rate

    def _groups(
        self, recordings: Iterable[Audio], sample_rate: int | None, channel: int | None
    ) -> Iterator[tuple[list[tuple[_Job, Segment]], list[_Job]]]:
        """Yield some minutes of segments, and the recordings that have no more segments to come."""
        model_rate = self.bundle.features.sample_rate
        group: list[tuple[_Job, Segment]] = []
        finished: list[_Job] = []
        seconds = 0.0
        for audio in recordings:
            job, blocks = _Job(), audio_blocks(audio, model_rate, sample_rate, channel)
            try:
                for segment in split_at_pauses(blocks, model_rate, self._frame_samples):
                    if seconds >= _GROUP_SECONDS or len(finished) >= _GROUP_RECORDINGS:
                        yield group, finished
                        group, finished, seconds = [], [], 0.0
                    group.append((job, segment))
                    seconds += self._seconds(segment.span)
                    job.samples += segment.span
            except AudioError as error:
                job.error = error
            finished.append(job)
        yield group, finished

    def _run_network(self, group: Sequence[tuple[_Job, Segment]]) -> list[LogProbs]:
        features = [self.featurizer(segment.samples) for _, segment in group]
        outputs = [np.zeros((0, len(self.vocabulary) + 1), np.float32)] * len(features)
        batch_frames = _BATCH_SECONDS * 1000 / self.bundle.features.stride_ms
        waiting = sorted((i for i, clip in enumerate(features) if len(clip)), key=lambda i: -len(features[i]))
        while waiting:
            count = self.batch_size or max(1, int(batch_frames / len(features[waiting[0]])))
            batch, waiting = waiting[:count], waiting[count:]
            for index, log_probs in zip(batch, self.backend.log_probs([features[i] for i in batch]), strict=True):
                outputs[index] = log_probs
        return outputs

    def _decode(self, clips: list[LogProbs]) -> list[list[Hypothesis]]:
        def decode(log_probs: LogProbs) -> list[Hypothesis]:
            return self.decoder.decode(log_probs) if len(log_probs) else [Hypothesis("", 0.0)]

        if len(clips) < 2 or isinstance(self.decoder, GreedyDecoder):
            return list(map(decode, clips))
        with ThreadPoolExecutor(self.num_proc_bsearch or usable_cores()) as pool:
            return list(pool.map(decode, clips))

    def _log_probs_and_duration(
        self, audio: Audio, sample_rate: int | None, channel: int | None
    ) -> tuple[LogProbs, float]:
        ((job, outputs),) = self._network_outputs([audio], sample_rate, channel)
        if job.error:
            raise job.error
        # Blanks stand for the silence between segments, and keep each frame at its true time.
        frames = self.bundle.model.frames_out(self.bundle.features.frames(job.samples))
        log_probs = np.full((frames, len(self.vocabulary) + 1), _SILENCE_LOG_PROB, np.float32)
        log_probs[:, -1] = 0.0
        for first_frame, output in outputs:
            log_probs[first_frame : first_frame + len(output)] = output
        return log_probs, self._seconds(job.samples)

    def _network_outputs(
        self, recordings: Iterable[Audio], sample_rate: int | None, channel: int | None
    ) -> Iterator[tuple[_Job, list[tuple[int, LogProbs]]]]:
        """For each recording, the first frame and the output of each of its segments."""
        outputs: defaultdict[_Job, list[tuple[int, LogProbs]]] = defaultdict(list)
        for group, finished in self._groups(recordings, sample_rate, channel):
            for (job, segment), log_probs in zip(group, self._run_network(group), strict=True):
                outputs[job].append((segment.start // self._frame_samples, log_probs))
            for job in finished:
                yield job, outputs.pop(job, [])


def _normalized(hotwords: Hotwords, bundle: ModelBundle) -> dict[str, float | None]:
    return {bundle.text(phrase): weight for phrase, weight in as_mapping(hotwords).items()}


def _make_decoder(bundle: ModelBundle, hotwords: dict[str, float | None], nbest: int, **options: Any) -> Decoder:
    settings = bundle.decoding.model_dump()
    method = settings.pop("decoding_method")
    if method == "ctc_greedy" and (hotwords or nbest > 1):
        log.warning("greedy decoding has no use for hot words or n-best lists. Use ctc_beam_search for them.")
    if method == "ctc_greedy" or not (method or settings["lang_model_path"] or hotwords or nbest > 1):
        return GreedyDecoder(bundle.vocabulary)
    return BeamSearchDecoder(bundle.vocabulary, **settings, hotwords=hotwords, nbest=nbest, **options)


def load(
    path: PathLike,
    *,
    use_gpu: bool | None = None,
    threads: int | None = None,
    hotwords: Hotwords | PathLike = (),
    hotword_weight: float | None = None,
    nbest: int | None = None,
    num_proc_bsearch: int | None = None,
    batch_size: int | None = None,
    **decoding: Any,
) -> Recognizer:
    """Load a model folder or a run folder. `decoding` overrides the settings stored there, such as `alpha`.

    None keeps a stored setting, and `lang_model_path=""` leaves out the stored language model.
    """
    counts = {"threads": threads, "nbest": nbest, "num_proc_bsearch": num_proc_bsearch, "batch_size": batch_size}
    for name, count in counts.items():
        if count is not None and count < 1:
            raise InputError(f"{name} is {count}. Give a whole number from 1 up.")
    bundle = ModelBundle.open(path)
    phrases = read_hotwords(hotwords) if isinstance(hotwords, str | os.PathLike) else hotwords or ()
    changes = {key: value for key, value in decoding.items() if value is not None}
    if "lang_model_path" in changes:
        changes["lang_model_path"] = os.fspath(changes["lang_model_path"]) or None
    settings = validate(DecodingConfig, bundle.decoding.model_dump() | changes, lambda _: "decoding")
    if not settings.lang_model_path and changes.keys() & {"alpha", "beta"}:
        log.warning("alpha and beta do nothing without a language model. Give one with --lang_model_path.")
    bundle = replace(bundle, decoding=settings)
    options = {} if hotword_weight is None else {"hotword_weight": hotword_weight}
    # The decoder comes first, so that a mistake in its settings is reported before Paddle is imported.
    decoder = _make_decoder(bundle, _normalized(phrases, bundle), nbest or 1, **options)
    featurizer, backend = Featurizer.for_bundle(bundle), open_backend(bundle, use_gpu=use_gpu, threads=threads)
    return Recognizer(bundle, featurizer, backend, decoder, nbest or 1, num_proc_bsearch, batch_size)
