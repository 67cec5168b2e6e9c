"""Recordings as mono float32 samples, read by their content whatever their name, rate or channel count."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from deepspeech2.data_utils import audio_headers
from deepspeech2.data_utils.audio_libraries import ForwardReader, convert_with_ffmpeg, quiet_decoder
from deepspeech2.data_utils.audio_source import open_source
from deepspeech2.data_utils.manifest import Utterance
from deepspeech2.errors import AudioError

Samples = NDArray[np.float32]

MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1000, 768_000
_BLOCK_SAMPLES = 1 << 20
_UNKNOWN_LENGTH = 1 << 62
# Lossy decoders need some audio to settle after a seek.
_SETTLING_SECONDS = 1
# Encoders pad and trim by a frame or two, so stated and decoded lengths may differ that much.
_LENGTH_SLACK_SECONDS = 0.15


@dataclass(frozen=True)
class AudioInfo:
    sample_rate: int
    channels: int
    duration: float


def _cut_short(name: str) -> AudioError:
    return AudioError(f"{name}: the file is cut short or damaged. Copy or download it again.", "truncated")


class Recording:
    """An open recording, or a stretch of one, at its own rate and with all of its channels. It is read once."""

    def __init__(self, sound: Any, name: str, length_is_known: bool, offset: float, duration: float | None) -> None:
        self._sound, self._name = sound, name
        self.sample_rate: int = sound.samplerate
        self.channels: int = sound.channels
        self._length = sound.frames if length_is_known and sound.frames < _UNKNOWN_LENGTH else None
        self._start = round(offset * self.sample_rate)
        self._count = round(duration * self.sample_rate) if duration else _UNKNOWN_LENGTH

    def blocks(self) -> Iterator[Samples]:
        """Arrays of [samples, channels], in bounded memory."""
        wanted, decoded = min(self._sound.frames - self._start, self._count), 0
        if self._start and wanted > 0:
            self._skip(self._start)
        while decoded < wanted and len(block := self._read(wanted - decoded)):
            decoded += len(block)
            yield block
        if self._length and wanted - decoded > _LENGTH_SLACK_SECONDS * self.sample_rate:
            raise _cut_short(self._name)
        if not decoded:
            problem = "ends before the offset. Correct that" if self._start else "holds no samples. Record it again"
            raise AudioError(f"{self._name}: {problem}.", "empty")

    def count_samples(self) -> int:
        """Decodes only the last moments, unless the header does not give the true length."""
        if not self._length:
            return sum(map(len, self.blocks()))
        self._start = max(0, self._length - round(2 * _LENGTH_SLACK_SECONDS * self.sample_rate))
        return self._start + sum(map(len, self.blocks()))

    def _read(self, most: int) -> Samples:
        try:
            with quiet_decoder():
                return np.asarray(self._sound.read(min(_BLOCK_SAMPLES // self.channels, most), "float32", True))
        except soundfile.SoundFileError as error:
            raise _cut_short(self._name) from error

    def _skip(self, samples: int) -> None:
        lead = _SETTLING_SECONDS * self.sample_rate if self._sound.subtype.startswith("MPEG") else 0
        if soundfile.SoundFile.seekable(self._sound) and samples > lead:  # GSM, for one, cannot seek.
            try:
                with quiet_decoder():
                    self._sound.seek(samples - lead)
            except soundfile.SoundFileError as error:
                raise _cut_short(self._name) from error
            samples = lead
        while samples and len(block := self._read(samples)):
            samples -= len(block)


def _read_head(stream: BinaryIO, name: str) -> bytes:
    stream.seek(0)
    head = stream.read(audio_headers.HEAD_BYTES)
    if not head:
        raise AudioError(f"{name}: the file is empty. Record or copy it again.", "empty")
    if head.startswith(b"version https://git-lfs"):
        raise AudioError(f"{name}: is a Git LFS pointer, not audio. Run `git lfs pull`.")
    if head.lstrip(b"\xef\xbb\xbf \r\n\t")[:1] in (b"<", b"{") and b"\0" not in head:
        raise AudioError(f"{name}: is a web page or other text, not audio. Download the recording again.")
    if audio_headers.container_is_cut_short(stream, head):
        raise _cut_short(name)
    return head


def _for_libsndfile(stream: BinaryIO) -> Any:
    """A path is faster than a stream, but soundfile would take a `.raw` ending at its word."""
    path = stream.name if isinstance(stream, io.BufferedReader) else None
    if isinstance(path, str) and not path.lower().endswith(".raw"):
        return os.fsencode(os.path.abspath(path))
    return audio_headers.PatchedStream(stream)


@contextmanager
def open_recording(
    source: str | BinaryIO, offset: float | None = None, duration: float | None = None, name: str | None = None
) -> Iterator[Recording]:
    """`duration` counts only together with an `offset`."""
    name = name or (source if isinstance(source, str) else "audio")
    offset, duration = offset or 0.0, None if offset is None else duration
    with ExitStack() as stack:
        stream = stack.enter_context(open_source(source)) if isinstance(source, str) else source
        head = _read_head(stream, name)
        repaired = audio_headers.repair_wav(stream, head) or audio_headers.repair_mp3(stream, head)
        sound = None
        if not audio_headers.is_chained_ogg(stream, head):
            with suppress(soundfile.SoundFileError), quiet_decoder():
                sound = stack.enter_context(ForwardReader(repaired or _for_libsndfile(stream)))
        if sound is None:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="deepspeech2-audio-"))
            skipped = max(0, int(offset) - _SETTLING_SECONDS)
            offset -= skipped
            seconds = duration and offset + duration + _SETTLING_SECONDS
            sound = stack.enter_context(ForwardReader(convert_with_ffmpeg(stream, name, folder, skipped, seconds)))
        if not MIN_SAMPLE_RATE <= sound.samplerate <= MAX_SAMPLE_RATE:
            raise AudioError(
                f"{name}: its header gives the impossible rate of {sound.samplerate} Hz. Convert it again."
            )
        if audio_headers.header_promises_more(sound, head):
            raise _cut_short(name)
        length_is_known = repaired is None and not audio_headers.length_is_a_guess(sound, stream, head)
        yield Recording(sound, name, length_is_known, offset, duration)


def to_mono(samples: NDArray[Any], name: str, channel: int | None = None) -> Samples:
    """From [samples, channels]: one channel, counted from 0, or their mean."""
    channels = samples.shape[1]
    if channel is not None and not 0 <= channel < channels:
        raise AudioError(f"{name}: has no channel {channel}. Choose one from 0 to {channels - 1}.", "channel")
    mono = samples[:, channel or 0] if channel is not None or channels == 1 else samples.mean(axis=1)
    if not np.isfinite(mono).all():
        raise AudioError(f"{name}: holds NaN or infinite samples. Export the recording again.", "not_finite")
    return np.ascontiguousarray(mono, dtype=np.float32)


def stream_audio(
    source: str | BinaryIO,
    sample_rate: int,
    offset: float | None = None,
    duration: float | None = None,
    channel: int | None = None,
    name: str | None = None,
) -> Iterator[Samples]:
    """Mono blocks at `sample_rate`, in bounded memory. `duration` counts only together with an `offset`."""
    name = name or (source if isinstance(source, str) else "audio")
    with open_recording(source, offset, duration, name) as recording:
        blocks = (to_mono(block, name, channel) for block in recording.blocks())
        if recording.sample_rate == sample_rate:
            yield from blocks
            return
        resampler = soxr.ResampleStream(recording.sample_rate, sample_rate, 1, dtype="float32")
        for block in blocks:
            yield resampler.resample_chunk(block)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def read_audio(utterance: Utterance | str, sample_rate: int, channel: int | None = None) -> Samples:
    clip = Utterance(utterance) if isinstance(utterance, str) else utterance
    return np.concatenate(list(stream_audio(clip.audio_filepath, sample_rate, clip.offset, clip.duration, channel)))


def probe_audio(source: str | BinaryIO, name: str | None = None) -> AudioInfo:
    """The true length, for a small part of the cost of decoding."""
    with open_recording(source, name=name) as recording:
        return AudioInfo(recording.sample_rate, recording.channels, recording.count_samples() / recording.sample_rate)


def resample(samples: Samples, from_rate: float, to_rate: float, quality: str = "HQ") -> Samples:
    if from_rate == to_rate:
        return samples
    return np.asarray(soxr.resample(samples, from_rate, to_rate, quality), dtype=np.float32)
