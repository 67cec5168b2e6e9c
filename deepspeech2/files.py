"""Reading text as people save it, and writing files so that a crash leaves the old or the new one whole."""

import bz2
import codecs
import ctypes
import gzip
import hashlib
import io
import json
import lzma
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from deepspeech2.errors import DeepSpeech2Error, InputError

PathLike = str | os.PathLike[str]

MAX_LINE_CHARACTERS = 1_000_000

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh91AY": bz2.open}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SNIFF_BYTES = 4096


def _open_decompressed(path: PathLike) -> io.BufferedReader:
    try:
        stream = open(path, "rb")  # noqa: SIM115 - the caller closes it
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path and its permissions.") from error
    head = stream.peek(8)
    for magic, decompressor in _DECOMPRESSORS.items():
        if head.startswith(magic):
            stream.close()
            return io.BufferedReader(decompressor(path, "rb"))
    return stream


def _sniff_encoding(head: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    # UTF-16 without a mark: spaces, digits and line ends put their zero bytes on one side.
    even_zeros, odd_zeros = head[0::2].count(0), head[1::2].count(0)
    if max(even_zeros, odd_zeros) > len(head) / 20 and min(even_zeros, odd_zeros) < max(even_zeros, odd_zeros) / 4:
        return "utf-16-be" if even_zeros > odd_zeros else "utf-16-le"
    return "utf-8-sig"


def _check_line(path: PathLike, number: int, line: str) -> None:
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(
            f"{path}:{number}: the line is longer than {MAX_LINE_CHARACTERS:,} characters. Put one record on each line."
        )
    if "\0" in line:
        raise InputError(f"{path}:{number}: this is binary data, not text. Check that it is the right file.")
    if not line.isascii():
        try:
            line.encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"{path}:{number}: byte 0x{ord(line[error.start]) & 0xFF:02x} is not UTF-8; the file is in another "
                "encoding, such as Windows-1252, GBK or Shift-JIS. Save it as UTF-8 (iconv -f WINDOWS-1252 -t UTF-8)."
            ) from None


def read_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """Yield (line number, text without its line end), blank lines included, in bounded memory.

    Reads UTF-8, UTF-16 and UTF-32, with any line ends, plain or compressed with gzip, xz or bzip2.
    """
    number = 0
    with _open_decompressed(path) as binary:
        try:
            encoding = _sniff_encoding(binary.peek(_SNIFF_BYTES)[:_SNIFF_BYTES])
            with io.TextIOWrapper(binary, encoding, errors="surrogateescape") as text:
                while line := text.readline(MAX_LINE_CHARACTERS + 2):
                    number += 1
                    # Files joined with `cat` carry byte-order marks in the middle.
                    line = line.rstrip("\n").lstrip("\ufeff")
                    _check_line(path, number, line)
                    yield number, line
        except (UnicodeError, EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise InputError(
                f"{path}:{number + 1}: the file is damaged or cut short ({error}). Copy or save it again."
            ) from error


def read_text(path: PathLike) -> str:
    """A small text file, whole, with "\\n" line ends."""
    return "".join(line + "\n" for _, line in read_lines(path))


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON ({error.msg}). Correct that line.") from error
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply. Check that it is the right file.") from None


def read_versioned_json(path: PathLike, newest_version: int) -> dict[str, Any]:
    """A JSON object in one of our formats, refused when a later release wrote it."""
    record = read_json(path)
    version = record.get("format_version") if isinstance(record, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path}: has no format_version, so deepspeech2 did not write it. Check the path.")
    if version > newest_version:
        raise InputError(
            f"{path}: has format version {version}, and this release reads up to {newest_version}. Upgrade deepspeech2."
        )
    return dict(record)


def _partial_name(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.partial")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write_failure(path: PathLike, error: OSError) -> DeepSpeech2Error:
    return DeepSpeech2Error(
        f"{path}: cannot be written ({error.strerror or error}). Free some space, or choose a folder that you can "
        "write to. What was there before is unchanged."
    )


@contextmanager
def atomic_write(path: PathLike, mode: str = "w") -> Iterator[IO[Any]]:
    """Open a file ("w" for UTF-8 text, or "wb") that takes its name only when the block ends well."""
    # A file name that is not UTF-8 is written as \udcXX escapes, which JSON reads back as the same name.
    options: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
        with open(path, mode, **options) as device:  # A pipe or /dev/stdout must not be replaced.
            yield device
        return
    target = Path(os.path.realpath(path))
    partial = _partial_name(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial, mode, **options) as stream:
                yield stream
            _sync(partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise _write_failure(path, error) from error


def refuse_to_overwrite(output: PathLike | None, inputs: Iterable[PathLike | None]) -> None:
    if output is None or not os.path.exists(output):
        return
    if os.path.isdir(output):
        raise InputError(f"{output}: is a folder. Name the file to write.")
    if os.path.isfile(output) and any(
        path and os.path.exists(path) and os.path.samefile(output, path) for path in inputs
    ):
        raise InputError(f"{output}: is also an input, and would be lost. Choose another name for the output.")


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as stream:
        stream.write(text)


def write_json(path: PathLike, record: Any) -> None:
    write_text(path, json.dumps(record, ensure_ascii=False, indent=2) + "\n")


def _exchange(first: Path, second: Path) -> bool:
    """Swap two names in one step, where the system can."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    at_working_folder, rename_exchange = -100, 2
    return renameat2 is not None and (
        renameat2(at_working_folder, bytes(first), at_working_folder, bytes(second), rename_exchange) == 0
    )


@contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """Yield an empty folder that replaces `path` only when the block ends well."""
    target = Path(os.path.realpath(path))
    partial = _partial_name(target)
    try:
        partial.mkdir(parents=True)
        yield partial
        for file in partial.rglob("*"):
            if not file.is_symlink():
                _sync(file)
        if not target.exists():
            partial.rename(target)
        elif not _exchange(partial, target):
            previous = target.rename(_partial_name(target))
            partial.rename(target)
            previous.rename(partial)
        _sync(target.parent)
    except OSError as error:
        raise _write_failure(path, error) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def remove_folder(path: Path) -> None:
    """Delete a folder so that no reader ever finds half of it under its name."""
    shutil.rmtree(path.rename(_partial_name(path)), ignore_errors=True)


def remove_partials(folder: Path) -> None:
    """Delete what killed writers left in a folder. The caller must be its only writer."""
    for leftover in folder.glob(".*.partial"):
        if leftover.is_dir():
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            leftover.unlink()


def sha256_of(path: PathLike) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
