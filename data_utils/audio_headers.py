"""Faults that libsndfile and ffmpeg pass over in silence: files cut short, and headers that hide samples."""

import io
import re
import struct
from typing import Any, BinaryIO

HEAD_BYTES = 4096
# Recorders that write to a pipe cannot go back to fill in the length, and leave about 2 or 4 GB there.
_PLACEHOLDER_BYTES = range(0x7FFF0000, 0x1_0000_0000)
_LONGEST_OGG_PAGE = 65_307
_MATROSKA_SEGMENT = re.compile(rb"\x18\x53\x80\x67\x01(.{7})", re.DOTALL)
_XING = re.compile(rb"(?:Xing|Info)\0\0\0(.)", re.DOTALL)
_SMALLEST_MP3_FRAME = 24


class PatchedStream:
    """A seekable view of `prefix`, followed by `stream` from `start` on. It hides the file's name, too."""

    def __init__(self, stream: BinaryIO, prefix: bytes = b"", start: int = 0) -> None:
        self._stream, self._prefix, self._shift = stream, prefix, start - len(prefix)
        self._size = stream.seek(0, io.SEEK_END) - self._shift
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int) -> bytes:
        data = self._prefix[self._position : self._position + size]
        if len(data) < size and self._position + len(data) < self._size:
            data += _read_at(self._stream, self._position + len(data) + self._shift, size - len(data))
        self._position += len(data)
        return data


def _read_at(stream: BinaryIO, position: int, size: int) -> bytes:
    stream.seek(position)
    return stream.read(size)


def repair_wav(stream: BinaryIO, head: bytes) -> PatchedStream | None:
    """A recorder that was stopped leaves a length of 0 before its samples."""
    start = head.find(b"data\0\0\0\0") + 8
    if head[:4] != b"RIFF" or start < 8 or head.find(b"data") + 8 != start or head[start : start + 4] in (b"", b"LIST"):
        return None
    unknown = b"\xff" * 4
    return PatchedStream(stream, b"RIFF" + unknown + head[8 : start - 4] + unknown, start)


def repair_mp3(stream: BinaryIO, head: bytes) -> PatchedStream | None:
    """libsndfile stops at the length that it expects, so claim a generous one where the true length is unknown.

    That is so with no Xing frame, where it guesses from the first bit rate, and for files joined with `cat`.
    """
    start, head = _after_mp3_tags(stream, head)
    if len(head) < 64 or not _is_mp3_frame(head):
        return None
    generous = struct.pack(">I", min(stream.seek(0, io.SEEK_END) // _SMALLEST_MP3_FRAME, 1 << 30))
    if not (xing := _XING.search(head[:48])):
        return PatchedStream(stream, _xing_frame(head, generous), start)
    if xing[1][0] & 3 == 3:  # It counts both frames and bytes.
        (stated_bytes,) = struct.unpack_from(">I", head, xing.end() + 4)
        beyond = _read_at(stream, start + stated_bytes, 256)
        beyond = beyond[128:] if beyond[:3] == b"TAG" else beyond
        if beyond[:3] == b"ID3" or _is_mp3_frame(beyond):
            return PatchedStream(stream, head[: xing.end()] + generous, start + xing.end() + 4)
    return None


def length_is_a_guess(sound: Any, stream: BinaryIO, head: bytes) -> bool:
    if not sound.subtype.startswith("MPEG"):
        return False
    return not _XING.search(_after_mp3_tags(stream, head)[1][:48])


def _after_mp3_tags(stream: BinaryIO, head: bytes) -> tuple[int, bytes]:
    """Where the ID3 tags and their padding end, and the bytes there."""
    start = 0
    while head[:3] == b"ID3" and len(head) >= 10:
        start += 10 + sum((byte & 0x7F) << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0), strict=True))
        padded = _read_at(stream, start, 2 * HEAD_BYTES)
        head = padded.lstrip(b"\0")
        start += len(padded) - len(head)
    return start, head


def _is_mp3_frame(data: bytes) -> bool:
    """Sync bits, a known MPEG version, layer III and a known sample rate."""
    return len(data) > 3 and data[0] == 0xFF and data[1] & 0xFE in (0xFA, 0xF2, 0xE2) and data[2] & 0x0C != 0x0C


def _xing_frame(first_frame: bytes, frame_count: bytes) -> bytes:
    """A silent frame like the first one, at bit rate number 9 (128 kbit/s in MPEG-1, else 80), with no checksum."""
    version, rate_index, mono = first_frame[1] >> 3 & 3, first_frame[2] >> 2 & 3, first_frame[3] >> 6 == 3
    sample_rate = (44_100, 48_000, 32_000)[rate_index] // {3: 1, 2: 2, 0: 4}[version]
    size = (144 * 128_000 if version == 3 else 72 * 80_000) // sample_rate
    side_information = (17 if mono else 32) if version == 3 else (9 if mono else 17)
    header = bytes([0xFF, first_frame[1] | 1, 0x90 | rate_index << 2, first_frame[3]])
    return (header + bytes(side_information) + b"Xing\0\0\0\1" + frame_count).ljust(size, b"\0")


def _last_ogg_page(stream: BinaryIO) -> bytes:
    tail = _read_at(stream, max(0, stream.seek(0, io.SEEK_END) - _LONGEST_OGG_PAGE), _LONGEST_OGG_PAGE)
    return tail[max(0, tail.rfind(b"OggS\0")) :]


def is_chained_ogg(stream: BinaryIO, head: bytes) -> bool:
    """Several Ogg streams in a row, of which libsndfile reads only the first."""
    return head[:4] == b"OggS" and _last_ogg_page(stream)[14:18] != head[14:18]


def container_is_cut_short(stream: BinaryIO, head: bytes) -> bool:
    """For Ogg, Matroska, AU, RF64 and Wave64. Voice notes lack Ogg's end mark, so whole pages are enough."""
    size = stream.seek(0, io.SEEK_END)
    if head[:4] == b"OggS":
        page = _last_ogg_page(stream)
        return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
    promised = 0
    if head[:4] == b"\x1a\x45\xdf\xa3" and (segment := _MATROSKA_SEGMENT.search(head[:128])):
        promised = 0 if segment[1] == b"\xff" * 7 else int.from_bytes(segment[1], "big")
    elif head[:4] == b".snd":
        promised = int.from_bytes(head[8:12], "big")
    elif head[:4] == b"RF64" or head[:6] == b"riff.\x91":
        promised = int.from_bytes(head[20:28] if head[:4] == b"RF64" else head[16:24], "little")
    return size < 0.99 * promised and promised not in _PLACEHOLDER_BYTES and promised < 1 << 62


def header_promises_more(sound: Any, head: bytes) -> bool:
    """For WAV and AIFF, where libsndfile only notes it in its log, and for SPHERE."""
    if sizes := re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", sound.extra_info):
        promised, present = map(int, sizes.groups())
        return present < 0.99 * promised and promised not in _PLACEHOLDER_BYTES
    count = re.search(rb"sample_count -i (\d+)", head) if sound.format == "NIST" else None
    return bool(count and sound.frames < 0.99 * int(count[1]))
