"""The two decoders behind `audio`: libsndfile, and ffmpeg for what that cannot read."""

import ctypes
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import BinaryIO

import soundfile

from deepspeech2.errors import AudioError

# Only plain containers: a playlist could make ffmpeg open other files or addresses.
_FFMPEG_FORMATS = "mov,mp4,m4a,matroska,webm,aac,ogg,mp3,wav,flac,asf,avi,amr,ac3,mpeg,mpegts,flv,nistsphere,wv,caf"


class ForwardReader(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after every read, which disturbs MP3 decoding and fails where the length is unknown."""

    def seekable(self) -> bool:
        return False


@cache
def _c_standard_error() -> tuple[ctypes.c_void_p, int | None, int | None]:
    """C's `stderr` variable, its usual value and a stream to nowhere. Where it is read-only, a stand-in."""
    libc = ctypes.CDLL(None)
    name = "__stderrp" if sys.platform == "darwin" else "stderr" if hasattr(libc, "gnu_get_libc_version") else None
    variable = ctypes.c_void_p.in_dll(libc, name) if name else ctypes.c_void_p()
    libc.fopen.restype = ctypes.c_void_p
    return variable, variable.value, libc.fopen(b"/dev/null", b"we") or variable.value


@contextmanager
def quiet_decoder() -> Iterator[None]:
    """The MP3 decoder prints its remarks with C's stdio. Redirecting descriptor 2 would silence other threads too."""
    variable, usual, nowhere = _c_standard_error()
    variable.value = nowhere
    try:
        yield
    finally:
        variable.value = usual


def convert_with_ffmpeg(source: BinaryIO, name: str, folder: str, start: float, seconds: float | None) -> str:
    """Write a stretch of the recording into `folder` as FLAC, and return its path."""
    if not shutil.which("ffmpeg"):
        raise AudioError(
            f"{name}: is damaged, or needs ffmpeg (m4a, webm, video). Install ffmpeg, or convert it to WAV."
        )
    path = getattr(source, "name", None)
    if not isinstance(path, str):
        source.seek(0)
        with open(path := f"{folder}/source", "wb") as copy:
            shutil.copyfileobj(source, copy)
    guards = ["-nostdin", "-v", "error", "-xerror", "-protocol_whitelist", "file", "-format_whitelist", _FFMPEG_FORMATS]
    stretch = (["-ss", f"{start:f}"] if start else []) + (["-t", f"{seconds:f}"] if seconds else [])
    output = ["-vn", "-c:a", "flac", "-compression_level", "0", f"{folder}/audio.flac"]
    result = subprocess.run(
        ["ffmpeg", *guards, *stretch, "-i", f"file:{path}", *output], capture_output=True, check=False
    )
    if result.returncode:
        raise AudioError(f"{name}: is not audio in a known format, or is damaged. Record, copy or convert it again.")
    return output[-1]
