"""Unpacking tar and zip archives: plain files only, and only inside the target folder."""

import hashlib
import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from deepspeech2.errors import InputError
from deepspeech2.files import atomic_folder
from deepspeech2.progress import log

_ARCHIVE_NAME = re.compile(r"(.+)\.(zip|tar|tgz|tbz2|txz|tar\.(gz|bz2|xz))", re.IGNORECASE)
_STAMP = ".unpacked"
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, OSError, EOFError, zlib.error, lzma.LZMAError)


def is_archive(path: Path) -> bool:
    return path.is_file() and _ARCHIVE_NAME.fullmatch(path.name) is not None


def unpack(archive: Path, parent: Path) -> Path:
    """The folder under `parent` that holds the archive's files. An unchanged archive is unpacked only once."""
    origin = hashlib.sha256(bytes(archive.resolve())).hexdigest()[:8]  # Two archives may share a name.
    target = parent / origin / _ARCHIVE_NAME.sub(r"\1", archive.name)
    stamp = f"{archive.stat().st_size} {archive.stat().st_mtime_ns}"
    if (target / _STAMP).is_file() and (target / _STAMP).read_text() == stamp:
        return target
    log.info(f"Unpacking {archive} into {target}")
    with atomic_folder(target) as folder:
        try:
            for name, content in _zip_files(archive) if archive.suffix.lower() == ".zip" else _tar_files(archive):
                _store(content, folder / _safe_name(archive, name))
        except _DAMAGE as error:
            if getattr(error, "errno", None):  # The disk's fault; gzip and bzip2 give no number.
                raise
            raise InputError(
                f"{archive}: is cut short, damaged or no archive. Delete it and fetch it again."
            ) from error
        (folder / _STAMP).write_text(stamp)
    return target


def _safe_name(archive: Path, name: str) -> PurePosixPath:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise InputError(f"{archive}: its member {name!r} points outside the archive. Pack it with relative names.")
    return path


def _store(content: IO[bytes], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with content, open(path, "wb") as copy:
        shutil.copyfileobj(content, copy)


def _zip_files(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(archive) as members:
        for member in members.infolist():
            if not member.is_dir():
                yield member.filename, members.open(member)


def _tar_files(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(archive) as members:
        for member in members:
            if (member.isfile() or member.islnk()) and (content := members.extractfile(member)):
                yield member.name, content
        # tarfile stops before the compressor's checksum, which only the last read verifies.
        while members.fileobj.read(1 << 20):
            pass
