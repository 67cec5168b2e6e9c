"""A loaded model: recordings in, transcripts out."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

from deepspeech2.base.errors import AudioError, InputError
from deepspeech2.base.files import PathLike
from deepspeech2.base.machine import usable_cores
from deepspeech2.bundle import ModelBundle
from deepspeech2.config.schema import DataConfig
from deepspeech2.data_utils.audio.blocks import Audio, audio_blocks
from deepspeech2.data_utils.audio.reading import Samples
from deepspeech2.data_utils.manifest import Utterance
from deepspeech2.decoders import BeamSearchDecoder, Decoder, GreedyDecoder
from deepspeech2.decoders.alphabet import LogProbs
from deepspeech2.decoders.grammar import GrammarSource
from deepspeech2.decoders.hotwords import Hotwords
from deepspeech2.inference import decoding
from deepspeech2.inference.acoustic import AcousticModel
from deepspeech2.inference.alignment.aligner import Aligner
from deepspeech2.inference.alignment.script import Script
from deepspeech2.inference.listener import Batch, Clip, Heard, Listener, Recording
from deepspeech2.inference.stream import PAUSE_SECONDS, Stream
from deepspeech2.speech.detector import SPEECH_THRESHOLD, check_threshold
from deepspeech2.speech.diariser import Diariser
from deepspeech2.speech.passages import Cutting, say_what_was_dropped
from deepspeech2.speech.speakers import check_speakers
from deepspeech2.stages.pipeline import Stage, Writing, passage_stages, recording_stages, run_stages
from deepspeech2.transcript.segments import Transcript, Turn, join_transcripts, to_transcript

_PROMPT_READ_AHEAD_SECONDS = 30
# Each passage must be a whole sentence of a grammar, so a breath must not end it. A short recording is also tried
# whole, since people hesitate in mid-command.
_COMMAND_CUTTING = Cutting(pause_seconds=1.0, clip_pause_seconds=0.9, joins_clip=True)

Progress = Callable[[float], None]  # Told the seconds of audio done since its last call.


@dataclass(frozen=True)
class _Reading:
    name: str  # For messages.
    blocks: Iterator[Samples]
    diariser: Diariser | None = None


@dataclass(frozen=True)
class Recognizer:
    """A loaded model, made by `load`. Several threads may use one at the same time.

    Its methods share three arguments:

    - `audio` is a path, an open binary file, its bytes, or an array of samples. An array holds integers, or floats
      from -1 to 1, as `(samples,)`, `(samples, channels)` or `(channels, samples)`.
    - `sample_rate` is an array's rate in Hz. A file states its own.
    - `channel`, counted from 0, picks one channel. None takes their mean.
    """

    acoustic: AcousticModel
    decoder: Decoder
    nbest: int = 1
    num_proc_bsearch: int | None = None
    speech_threshold: float = SPEECH_THRESHOLD
    writing: Writing = field(default_factory=Writing)
    settings: Mapping[str, Any] = field(default_factory=dict)  # As the user gave them, to `load` and since.
    speakers: int | bool = False  # Their number, or True to find it.
    known_turns: Mapping[str, Sequence[Turn]] = field(default_factory=dict)  # By the path or `place` of their audio.

    @property
    def bundle(self) -> ModelBundle:
        """The model's folder and stored settings."""
        return self.acoustic.bundle

    @property
    def vocabulary(self) -> Sequence[str]:
        """The symbols that the model writes, in the order of the columns of `log_probs`."""
        return self.bundle.vocabulary

    def transcribe(
        self,
        audio: Audio | Iterator[Samples],
        sample_rate: int | None = None,
        channel: int | None = None,
        *,
        speakers: int | bool | None = None,
        plain: bool | None = None,
    ) -> Transcript:
        """What is said in a recording of any length.

        Args:
            audio, sample_rate, channel: The recording, as described for the class.
            speakers, plain: As for `load`, for this call only. None keeps the recogniser's own.

        Returns:
            The transcript: its `text`, and its `segments` and `words` with their times in seconds.

        Raises:
            AudioError: The recording cannot be read.
        """
        recognizer = self if speakers is None else self.with_speakers(speakers)
        recognizer = recognizer if plain is None else recognizer.with_plain(plain)
        (result,) = recognizer.transcribe_many([audio], sample_rate, channel)
        if isinstance(result, AudioError):
            raise result
        return result

    def transcribe_many(
        self,
        recordings: Iterable[Audio | Iterator[Samples]],
        sample_rate: int | None = None,
        channel: int | None = None,
        progress: Progress | None = None,
    ) -> Iterator[Transcript | AudioError]:
        """Transcribe many recordings, faster than one by one, since they share batches.

        Args:
            recordings: Each is an `audio`, or an iterator of mono float32 blocks at the model's own rate.
            sample_rate, channel: Of all of them.
            progress: Called now and then with the seconds of audio done since its last call.

        Yields:
            A transcript for each recording, in input order. One that cannot be read yields its `AudioError` instead.
        """
        parts: defaultdict[object, list[Transcript]] = defaultdict(list)
        readings: deque[_Reading] = deque()  # Of the recordings that are under way.

        def read(audio: Audio | Iterator[Samples]) -> Iterable[Samples]:
            readings.append(self._reading(audio, sample_rate, channel))
            return _marked_if_clip(audio, readings[-1].blocks)

        for batch in _reported(self._listener.batches(map(read, recordings)), progress):
            for heard, transcript in zip(batch.passages, self._decode_many(batch.passages), strict=True):
                parts[heard.recording].append(transcript)
            for recording in batch.finished:
                found, reading = parts.pop(recording, []), readings.popleft()
                yield recording.error or self._whole(found, recording, reading)

    def transcribe_reporting(
        self,
        audio: Audio | Iterator[Samples],
        report: Callable[[Transcript], None],
        sample_rate: int | None = None,
        channel: int | None = None,
    ) -> Transcript:
        """`transcribe`, all on the calling thread. `report` is given each passage soon after it is read.

        Those passages lack what takes the whole recording: punctuation and speakers.
        """
        parts, reading = [], self._reading(audio, sample_rate, channel)
        for batch in self._listener.batches([_marked_if_clip(audio, reading.blocks)], _PROMPT_READ_AHEAD_SECONDS):
            for heard in batch.passages:
                parts.append(self._decode(heard))
                report(parts[-1])
            batch.raise_any_error()
        return self._whole(parts, batch.finished[0], reading)

    def log_probs(self, audio: Audio, sample_rate: int | None = None, channel: int | None = None) -> LogProbs:
        """The network's output, before any decoding.

        A recording of up to 35 s is heard whole, with no VAD (voice activity detector). A longer one is cut at its
        pauses, as for `transcribe`, and blanks stand for those.

        Returns:
            Natural logs, as float32 `[frames, len(vocabulary) + 1]`, with the CTC blank last.
        """
        return self._listener.log_probs(self._blocks(audio, sample_rate, channel))

    def segment_log_probs(
        self, recordings: Iterable[Audio], channel: int | None = None
    ) -> Iterator[list[LogProbs] | AudioError]:
        """What `transcribe_many` would decode, for callers that decode it many times. Silence gives an empty list."""
        outputs: defaultdict[object, list[LogProbs]] = defaultdict(list)
        blocks = (_marked_if_clip(audio, self._blocks(audio, None, channel)) for audio in recordings)
        for batch in self._listener.batches(blocks):
            for heard in batch.passages:
                outputs[heard.recording].append(heard.log_probs)
            for recording in batch.finished:
                log_probs = outputs.pop(recording, [])
                yield recording.error or log_probs

    def align(self, audio: Audio, text: str, sample_rate: int | None = None, channel: int | None = None) -> Transcript:
        """Find when each word of a known transcript is said.

        Args:
            audio, sample_rate, channel: The recording, as described for the class.
            text: What is said in it, as people write it.

        Returns:
            A transcript with normalised words and their times in seconds. Each sentence is a segment, with its text
            `as_written` and a `confidence`, from 0 to 1, that it is in the right place.
        """
        return self.aligner(audio, text, sample_rate, channel).align()

    def aligner(
        self, audio: Audio, text: str, sample_rate: int | None, channel: int | None, progress: Progress | None = None
    ) -> Aligner:
        """What `align` and `segment` share. The text is checked before any of the recording is read."""
        script = Script(text, self.bundle)
        batches = self._listener.batches_with_known_speech(self._blocks(audio, sample_rate, channel))
        return Aligner(_reported(batches, progress), script, self.bundle)

    def stream(self, sample_rate: int | None = None, pause_seconds: float | None = PAUSE_SECONDS) -> Stream:
        """Start transcribing while someone speaks. It takes a model trained with `--config streaming`.

        Args:
            sample_rate: Of the samples that will be fed, in Hz. The default is the model's.
            pause_seconds: The pause that ends an utterance, from 0.2 to 10. With None, all is one utterance.

        Returns:
            A `Stream`, to `feed` and then `finish`.
        """
        if self.speakers:
            raise InputError("telling speakers apart takes a whole recording. Stream with `with_speakers(False)`.")
        stages = self._passage_stages, recording_stages(self.writing, self.bundle)
        return Stream(
            self.acoustic, self.decoder, *stages, sample_rate, pause_seconds, self.nbest, self.speech_threshold
        )

    def with_hotwords(self, hotwords: Hotwords) -> "Recognizer":
        """A recogniser that favours other phrases. It shares this one's network and language model, so it is cheap.

        Args:
            hotwords: Phrases, or a mapping from phrases to their weights. They replace the present ones.
        """
        decoder = decoding.with_hotwords(self.decoder, self.bundle, hotwords)
        return replace(self, decoder=decoder, settings={**self.settings, "hotwords": hotwords})

    def with_grammar(self, grammar: GrammarSource) -> "Recognizer":
        """A recogniser that writes only a grammar's sentences, or nothing. It shares this one's network.

        Args:
            grammar: A file with a phrase on each line or in JSGF, a list of phrases, or what `parse_grammar` returns.
        """
        decoder = decoding.with_grammar(self.decoder, self.bundle, grammar)
        return replace(self, decoder=decoder, settings={**self.settings, "grammar": grammar})

    def with_plain(self, plain: bool = True) -> "Recognizer":
        """A recogniser that writes normalised text, or with False the capitals and punctuation that it has learned."""
        return replace(self, writing=replace(self.writing, plain=plain), settings={**self.settings, "plain": plain})

    def with_speakers(self, speakers: int | bool = True) -> "Recognizer":
        """A recogniser that gives each segment its `speaker`.

        Args:
            speakers: Their number, up to 40, or True to find it. False turns it off.
        """
        check_speakers(speakers)
        return replace(self, speakers=speakers, settings={**self.settings, "speakers": speakers})

    @cached_property
    def _passage_stages(self) -> list[Stage]:
        hotwords = self.decoder.hotwords if isinstance(self.decoder, BeamSearchDecoder) else ()
        return passage_stages(self.writing, self.bundle, hotwords)

    @property
    def _listener(self) -> Listener:
        cutting = _COMMAND_CUTTING if decoding.has_grammar(self.decoder) else Cutting()
        return Listener(self.acoustic, self.speech_threshold, cutting)

    def _blocks(
        self, audio: Audio | Iterator[Samples], sample_rate: int | None, channel: int | None
    ) -> Iterator[Samples]:
        if isinstance(audio, Iterator) and not hasattr(audio, "read"):
            return audio
        return audio_blocks(cast(Audio, audio), self.bundle.features.sample_rate, sample_rate, channel)

    def _reading(self, audio: Audio | Iterator[Samples], sample_rate: int | None, channel: int | None) -> _Reading:
        path = audio.place if isinstance(audio, Utterance) else audio
        name = os.fspath(path) if isinstance(path, str | os.PathLike) else "the recording"
        blocks = self._blocks(audio, sample_rate, channel)
        if not self.speakers:
            return _Reading(name, blocks)
        diariser = Diariser(self.bundle.features.sample_rate, self.speakers, self.known_turns.get(name, ()))

        def overheard() -> Iterator[Samples]:
            yield from diariser.overhearing(blocks)
            if channel is None:
                diariser.compare_channels(audio, sample_rate)

        return _Reading(name, overheard(), diariser)

    def _decode(self, heard: Heard) -> Transcript:
        hypotheses = [heard.in_time(found, self.bundle) for found in self.decoder.decode(heard.log_probs)[: self.nbest]]
        spoken = to_transcript(hypotheses, self.bundle.frame_seconds, heard.seconds, heard.offset)
        whole = run_stages(self._passage_stages, spoken)
        if len(heard.stretches) == 1:
            return whole
        # A grammar finds one sentence in a passage, so several sentences explain more of the speech apart.
        apart = join_transcripts(list(map(self._decode, heard.apart(self.bundle))), heard.seconds, self.nbest)
        return apart if len(apart.words) > len(whole.words) else whole

    def _whole(self, parts: Sequence[Transcript], recording: Recording, reading: _Reading) -> Transcript:
        say_what_was_dropped(reading.name, recording.doubtful_seconds)
        turns = reading.diariser.turns(reading.name) if reading.diariser else None
        stages = recording_stages(self.writing, self.bundle, turns)
        return run_stages(stages, join_transcripts(parts, recording.seconds, self.nbest))

    def _decode_many(self, passages: Sequence[Heard]) -> list[Transcript]:
        if len(passages) < 2 or isinstance(self.decoder, GreedyDecoder):
            return list(map(self._decode, passages))
        with ThreadPoolExecutor(self.num_proc_bsearch or usable_cores()) as pool:
            return list(pool.map(self._decode, passages))


def _marked_if_clip(audio: object, blocks: Iterator[Samples]) -> Iterable[Samples]:
    return Clip(blocks) if isinstance(audio, Utterance) and (audio.manifest or audio.duration) else blocks


def _reported(batches: Iterable[Batch], progress: Progress | None) -> Iterator[Batch]:
    for batch in batches:
        if progress:
            progress(batch.seconds)
        yield batch


def loaded(model: Recognizer | PathLike, **load_options: Any) -> Recognizer:
    """For functions that take a recogniser, or else what `load` takes."""
    if not isinstance(model, Recognizer):
        return load(model, **load_options)
    if load_options:
        raise InputError(f"the model is loaded already. Give {', '.join(load_options)} to `load` instead.")
    return model


def load(
    path: PathLike,
    *,
    use_gpu: bool | None = None,
    threads: int | None = None,
    nbest: int | None = None,
    num_proc_bsearch: int | None = None,
    batch_size: int | None = None,
    store: DataConfig | None = None,
    speech_threshold: float = SPEECH_THRESHOLD,
    digits: str | bool | None = None,
    replacements: Mapping[str, str] | PathLike | None = None,
    as_typed: bool = False,
    plain: bool = False,
    speakers: int | bool = False,
    **decoder_settings: Any,
) -> Recognizer:
    """Load a model, to transcribe with it.

    Args:
        path: A folder that `learn` has run on, a run folder, a model folder, or `hf://ORG/NAME`.
        use_gpu: Run the network on a GPU. By default, if there is one.
        threads: CPU threads for the network. By default, one for each core.
        nbest: How many transcripts to keep, with their scores, in each result's `alternatives`.
        num_proc_bsearch: How many clips the beam search works on at once. By default, one for each core.
        batch_size: Clips that the network hears at once. By default, a minute of audio.
        store: A run's `config.data`, to share its cache of what a pretrained encoder's frozen layers make of each clip.
        speech_threshold: How sure the VAD (voice activity detector) must be, from 0 (all sound is speech) to under 1.
        digits: The language, such as "en", whose number words are written as digits.
        replacements: A file or a mapping, with what to write for each phrase that is said.
        as_typed: Write hot words and a grammar's sentences as they were given.
        plain: Write normalised text, without the capitals and punctuation that the model has learned.
        speakers: Give each segment its speaker. This is their number, or True to find it.
        **decoder_settings: The other decoding flags of `infer`, such as `lang_model_path`, `alpha`, `beta`,
            `beam_size`, `hotwords` (a file, phrases, or phrases with weights) and `grammar`. They override what is
            stored with the model. None keeps a stored setting, and `lang_model_path=""` leaves out the language model.

    Returns:
        A `Recognizer`.

    Raises:
        InputError: The model is missing or damaged, or a setting is wrong.
    """
    counts = {"threads": threads, "nbest": nbest, "num_proc_bsearch": num_proc_bsearch, "batch_size": batch_size}
    for name, count in counts.items():
        if count is not None and count < 1:
            raise InputError(f"{name} is {count}. Give a whole number from 1 up.")
    check_threshold(speech_threshold)
    check_speakers(speakers)
    written = {"digits": digits, "replacements": replacements, "as_typed": as_typed, "plain": plain}
    settings = decoder_settings | written | {"nbest": nbest, "speakers": speakers}
    settings |= {} if speech_threshold == SPEECH_THRESHOLD else {"speech_threshold": speech_threshold}
    bundle = ModelBundle.open(path)
    if isinstance(digits, str) and not (decoder_settings.get("numbers") or bundle.text.numbers):
        decoder_settings["numbers"] = digits  # Digits in hot words and grammars are then read in that language too.
    # The network comes last, so that a mistake in the settings is reported before Paddle is imported.
    bundle, decoder = decoding.make_decoder(bundle, nbest=nbest or 1, **decoder_settings)
    writing = Writing.of(bundle, digits, replacements, as_typed, plain)
    acoustic = AcousticModel.open(bundle, use_gpu, threads, batch_size, store)
    return Recognizer(acoustic, decoder, nbest or 1, num_proc_bsearch, speech_threshold, writing, settings, speakers)
