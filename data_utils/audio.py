"""Recordings as mono float32 samples, read by their content whatever their name, rate or channel count."""

import io
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from deepspeech2.data_utils.audio_source import open_source
from deepspeech2.data_utils.manifest import Utterance
from deepspeech2.errors import AudioError

Samples = NDArray[np.float32]

MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1000, 768_000
_BLOCK_SAMPLES = 1 << 20
_UNKNOWN_LENGTH = 1 << 62
# Recorders that write to a pipe cannot go back to fill in the length, and leave about 2 or 4 GB there.
_PLACEHOLDER_BYTES = 0x7FFF0000
# Only plain containers: a playlist could make ffmpeg open other files or addresses.
_FFMPEG_FORMATS = "mov,mp4,m4a,matroska,webm,aac,ogg,mp3,wav,flac,asf,avi,amr,ac3,mpeg,mpegts,flv,nistsphere,wv,caf"


@dataclass(frozen=True)
class AudioInfo:
    sample_rate: int
    channels: int
    duration: float


class _ForwardReader(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after every read, which disturbs MP3 decoding and fails where the length is unknown."""

    def seekable(self) -> bool:
        return False


def _convert_with_ffmpeg(source: BinaryIO, name: str, stack: ExitStack) -> BinaryIO:
    source.seek(0)
    if source.read(64).lstrip(b"\xef\xbb\xbf \r\n\t")[:1] in (b"<", b"{"):
        raise AudioError(f"{name}: is a web page or other text, not audio. Download the recording again.")
    if not shutil.which("ffmpeg"):
        raise AudioError(
            f"{name}: is damaged, or needs ffmpeg (m4a, webm, video). Install ffmpeg, or convert it to WAV."
        )
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="deepspeech2-audio-"))
    path = getattr(source, "name", None)
    if not isinstance(path, str):
        source.seek(0)
        with open(path := f"{folder}/source", "wb") as copy:
            shutil.copyfileobj(source, copy)
    guards = ["-nostdin", "-v", "error", "-xerror", "-protocol_whitelist", "file", "-format_whitelist", _FFMPEG_FORMATS]
    output = ["-vn", "-c:a", "flac", "-compression_level", "0", f"{folder}/audio.flac"]
    result = subprocess.run(["ffmpeg", *guards, "-i", f"file:{path}", *output], capture_output=True, check=False)
    if result.returncode:
        raise AudioError(f"{name}: is not audio in a known format, or is damaged. Record, copy or convert it again.")
    return stack.enter_context(open(f"{folder}/audio.flac", "rb"))  # noqa: SIM115


def _cut_short(name: str) -> AudioError:
    return AudioError(f"{name}: the file is cut short or damaged. Copy or download it again.", "truncated")


def _header_promises_more(sound: Any, head: bytes) -> bool:
    """libsndfile reads such files without complaint, and only notes it in its log."""
    if sizes := re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", sound.extra_info):
        promised, present = map(int, sizes.groups())
        return present < 0.99 * promised and promised < _PLACEHOLDER_BYTES
    if sound.format == "NIST" and (count := re.search(rb"sample_count -i (\d+)", head)):
        return bool(sound.frames < 0.99 * int(count[1]))
    return bool(
        sound.format == "OGG" and ("lacks an end-of-stream" in sound.extra_info or "Junk after" in sound.extra_info)
    )


@contextmanager
def _open_sound(source: str | BinaryIO, name: str) -> Iterator[tuple[Any, bool]]:
    """Yield the open sound, and whether its stated length is exact."""
    with ExitStack() as stack:
        stream = stack.enter_context(open_source(source)) if isinstance(source, str) else source
        head = stream.read(4096)
        if not head:
            raise AudioError(f"{name}: the file is empty. Record or copy it again.", "empty")
        stream.seek(0)
        try:
            sound = stack.enter_context(
                _ForwardReader(stream if not isinstance(stream, io.BufferedReader) else _Nameless(stream))
            )
        except soundfile.SoundFileError:
            sound = stack.enter_context(_ForwardReader(_convert_with_ffmpeg(stream, name, stack)))
        if not MIN_SAMPLE_RATE <= sound.samplerate <= MAX_SAMPLE_RATE:
            raise AudioError(
                f"{name}: its header gives the impossible rate of {sound.samplerate} Hz. Convert it again."
            )
        if _header_promises_more(sound, head):
            raise _cut_short(name)
        estimated = sound.format == "MP3" and b"Xing" not in head and b"Info" not in head
        yield sound, not estimated and sound.frames < _UNKNOWN_LENGTH


class _Nameless:
    """Hides a file's name from soundfile, which would take a `.raw` ending at its word."""

    def __init__(self, stream: BinaryIO) -> None:
        self.read, self.seek, self.tell = stream.read, stream.seek, stream.tell
        self.readinto = stream.readinto  # type: ignore[attr-defined]


def to_mono(samples: NDArray[Any], name: str, channel: int | None = None) -> Samples:
    """From [samples, channels]: one channel, counted from 0, or their mean."""
    channels = samples.shape[1]
    if channel is not None and not 0 <= channel < channels:
        raise AudioError(f"{name}: has no channel {channel}. Choose one from 0 to {channels - 1}.", "channel")
    mono = samples[:, channel or 0] if channel is not None or channels == 1 else samples.mean(axis=1)
    if not np.isfinite(mono).all():
        raise AudioError(f"{name}: holds NaN or infinite samples. Export the recording again.", "not_finite")
    return np.ascontiguousarray(mono, dtype=np.float32)


def _decode(
    sound: Any, exact: bool, name: str, start: int, count: int | None, channel: int | None
) -> Iterator[Samples]:
    if start >= sound.frames > 0:
        raise AudioError(
            f"{name}: ends at {sound.frames / sound.samplerate:.2f} s, before the offset. Correct it.", "empty"
        )
    wanted = min(sound.frames - start, _UNKNOWN_LENGTH if count is None else count)
    decoded = 0
    try:
        if start:
            sound.seek(start)
        while decoded < wanted:
            block = sound.read(min(_BLOCK_SAMPLES // sound.channels, wanted - decoded), "float32", always_2d=True)
            if not len(block):
                break
            decoded += len(block)
            yield to_mono(block, name, channel)
    except soundfile.SoundFileError as error:
        raise _cut_short(name) from error
    if exact and decoded < 0.95 * wanted:
        raise _cut_short(name)
    if not decoded:
        raise AudioError(f"{name}: holds no samples. Record or copy it again.", "empty")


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
    with _open_sound(source, name) as (sound, exact):
        start = round((offset or 0) * sound.samplerate)
        count = round(duration * sound.samplerate) if duration and offset is not None else None
        blocks = _decode(sound, exact, name, start, count, channel)
        if sound.samplerate == sample_rate:
            yield from blocks
            return
        resampler = soxr.ResampleStream(sound.samplerate, sample_rate, 1, dtype="float32")
        for block in blocks:
            yield resampler.resample_chunk(block)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def read_audio(utterance: Utterance | str, sample_rate: int, channel: int | None = None) -> Samples:
    clip = Utterance(utterance) if isinstance(utterance, str) else utterance
    return np.concatenate(list(stream_audio(clip.audio_filepath, sample_rate, clip.offset, clip.duration, channel)))


def probe_audio(source: str | BinaryIO, name: str | None = None) -> AudioInfo:
    """Reads only the header, unless that does not give the true length."""
    name = name or (source if isinstance(source, str) else "audio")
    with _open_sound(source, name) as (sound, exact):
        samples = sound.frames if exact and sound.frames else sum(map(len, _decode(sound, False, name, 0, None, None)))
        return AudioInfo(sound.samplerate, sound.channels, samples / sound.samplerate)


def resample(samples: Samples, from_rate: float, to_rate: float, quality: str = "HQ") -> Samples:
    if from_rate == to_rate:
        return samples
    return np.asarray(soxr.resample(samples, from_rate, to_rate, quality), dtype=np.float32)
