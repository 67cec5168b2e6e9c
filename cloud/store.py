"""A folder on a shared disk, on S3 or behind sftp. A file takes its name only when it is whole and checked."""

import errno
import os
import posixpath
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import fsspec
import psutil

from deepspeech2.base.errors import DeepSpeech2Error, InputError
from deepspeech2.base.extras import needs_extra
from deepspeech2.base.files import sha256_of
from deepspeech2.base.progress import log
from deepspeech2.cloud.scratch import temporary_folder
from deepspeech2.cloud.store_errors import AccessDenied, MissingFile, Outage, StoreError

PARTIAL_SUFFIX = ".partial"
# Half of the time that nodes wait for each other by default, so that the others are still there afterwards.
LONGEST_OUTAGE_SECONDS = 300

_SPELLINGS = "Give a folder, s3://BUCKET/PATH or sftp://USER@HOST:PORT/PATH."
_S3_PART_BYTES = 8 << 20
_S3_PARTS_AT_ONCE = 4
_OUTAGE_PAUSE_SECONDS = 5
# Answers that waiting will not change.
_LASTING_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EINVAL)

Result = TypeVar("Result")


def wait_out_outage(action: Callable[..., Result], *arguments: Any) -> Result:
    """Call `action(*arguments)` again while it raises `Outage`, for up to `LONGEST_OUTAGE_SECONDS`."""
    deadline = None
    while True:
        try:
            return action(*arguments)
        except Outage as error:
            if deadline is None:
                log.warning(f"{error} Waiting for up to {LONGEST_OUTAGE_SECONDS} s for it to come back.")
                deadline = time.monotonic() + LONGEST_OUTAGE_SECONDS
            if time.monotonic() >= deadline:
                raise
            time.sleep(_OUTAGE_PAUSE_SECONDS)


def normalize_location(location: str) -> str:
    """A store's address as nodes and records hold it: absolute, and free of secrets."""
    scheme, separator, rest = location.partition("://")
    if not separator and re.match(r"[\w.-]+@[\w.-]+:|(?i:s3|sftp):", location):  # It would become a local folder.
        raise InputError(f"{location.partition(':')[0]}:...: is not a store. {_SPELLINGS}")
    if not separator or not re.fullmatch(r"[A-Za-z][\w+.:-]*", scheme):
        return os.path.abspath(os.path.expanduser(location))
    scheme, (authority, _, path) = scheme.lower(), rest.partition("/")
    if scheme == "file":
        return os.path.abspath(rest)
    # A password may hold a slash, so look beyond the first one. `host:22/a@b` is a port and a path.
    if re.match(r"[^/:]*:(?!\d*/).*@", rest) or (scheme == "s3" and "@" in authority):
        raise InputError(
            f"{scheme}://...: the address holds a password or key, which would show in scripts and logs. Remove it: "
            "sftp uses your SSH keys, and S3 uses AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or ~/.aws."
        )
    valid_authority = r"[\w.-]+" if scheme == "s3" else r"([^/]+@)?([\w.-]+|\[[\w:.]+\])(:\d{1,5})?"
    if scheme not in ("s3", "sftp") or not re.fullmatch(valid_authority, authority):
        raise InputError(f"{scheme}://{authority}: is not a store. {_SPELLINGS}")
    return f"{scheme}://{authority}{posixpath.normpath('/' + path.lstrip('/'))}".rstrip("/")


def is_folder(location: str) -> bool:
    """Whether a normalised location is on a disk, and not on S3 or behind sftp."""
    return location.startswith("/")


def open_store(location: str) -> "Store":
    """The store at a folder, `s3://` or `sftp://` address. It connects only when first used."""
    location = normalize_location(location)
    if is_folder(location):
        return FolderStore(location, location)
    scheme, _, rest = location.partition("://")
    if scheme == "s3":
        return S3Store(location, rest)
    # An sftp server starts relative paths at the user's home.
    return SftpStore(location, re.sub(r"^/~(?=/|$)", ".", "/" + rest.partition("/")[2]))


class Store:
    """Names are relative to the store's folder. Every failure raises a `StoreError` that names the file."""

    advice = ""

    def __init__(self, location: str, root: str) -> None:
        self.location = location
        self._root = root
        self._connection: Any = None

    def _connect(self) -> Any:
        raise NotImplementedError

    @property
    def _fs(self) -> Any:
        if self._connection is None:
            self._connection = self._connect()
        return self._connection

    def _path(self, name: str) -> str:
        return posixpath.join(self._root, name) if name else self._root

    def address(self, name: str) -> str:
        """A file's full address, for messages."""
        return f"{self.location}/{name}" if name else self.location

    @contextmanager
    def _doing(self, action: str, name: str) -> Iterator[None]:
        try:
            yield
        except DeepSpeech2Error:
            raise
        except ImportError as error:
            raise needs_extra(self.location.partition(":")[0], f"{self.location}:") from error
        except Exception as error:  # botocore and paramiko each have their own family of errors.
            kind = self._kind_of(error, action)
            if kind is not MissingFile:
                self._connection = None  # It may be dead; the next use makes a new one.
            reason = str(getattr(error, "strerror", None) or error).rstrip(". ") or "the connection was lost"
            advice = self._advice_on(error, action)
            raise kind(f"{self.address(name)}: cannot be {action} ({reason}). {advice}") from error

    def _kind_of(self, error: Exception, action: str) -> type[StoreError]:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            return MissingFile if action == "read" else StoreError
        if isinstance(error, PermissionError):
            return AccessDenied
        is_lasting = getattr(error, "errno", None) in _LASTING_ERRORS
        return StoreError if is_lasting or is_folder(self.location) else Outage

    def _advice_on(self, error: Exception, action: str) -> str:
        if action == "read" and getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return "This machine's disk is full: set TMPDIR, or cloud.scratch_dir."
        return self.advice

    def make_folder(self, name: str = "") -> None:
        with self._doing("created", name):
            self._fs.makedirs(self._path(name), exist_ok=True)

    def stamp(self, name: str) -> str | None:
        """Text that changes whenever the file is rewritten; None if there is no such file."""
        with suppress(MissingFile), self._doing("read", name):
            info = self._fs.info(self._path(name))
            return " ".join(str(info[key]) for key in ("size", "ETag", "mtime", "created") if key in info)
        return None

    def names(self, folder: str = "", deep: bool = True) -> list[str]:
        """Every file below a folder. fsspec's own `find` would pass a dead connection off as an empty folder."""
        entries, found = [], []
        with suppress(MissingFile), self._doing("read", folder):
            entries = self._fs.ls(self._path(folder), detail=True)
        for entry in entries:
            if entry["name"].rstrip("/") != self._path(folder):
                name = posixpath.join(folder, posixpath.basename(entry["name"].rstrip("/")))
                found += self.names(name) if deep and entry["type"] == "directory" else [name]
        return sorted(found)

    def get(self, name: str, target: Path) -> None:
        """Download a file. Raises `MissingFile` if there is none."""
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._doing("read", name):
            self._download(self._path(name), str(target))

    def _download(self, path: str, target: str) -> None:
        self._fs.get_file(path, target)

    def read(self, name: str) -> bytes | None:
        """A small file, or None if there is none."""
        with suppress(MissingFile), temporary_folder() as folder:
            self.get(name, folder / "file")
            return (folder / "file").read_bytes()
        return None

    def sha256(self, name: str) -> str:
        """The checksum of the bytes that the store gives back."""
        with temporary_folder() as folder:
            self.get(name, folder / "file")
            return sha256_of(folder / "file")

    def put(self, source: Path, name: str, sha256: str) -> None:
        """Upload `source`, and read it back to compare it with `sha256`."""
        folder, base = posixpath.split(name)
        self.make_folder(folder)
        partial = posixpath.join(folder, f".{base}.{socket.gethostname()}.{os.getpid()}{PARTIAL_SUFFIX}")
        try:
            with self._doing("written", name):
                self._upload(str(source), self._path(partial))
                self._check_arrival(partial, name, sha256)
                self._fs.mv(self._path(partial), self._path(name))
        except BaseException:
            with suppress(StoreError):
                self.remove(partial)
            raise

    def _upload(self, source: str, path: str) -> None:
        self._fs.put_file(source, path)

    def _check_arrival(self, stored_name: str, name: str, sha256: str) -> None:
        try:
            arrived = self.sha256(stored_name)
        except StoreError as error:
            raise type(error)(str(error).replace(stored_name, name)) from error
        if arrived != sha256:
            self.remove(stored_name)
            raise StoreError(
                f"{self.address(name)}: arrived damaged (its checksum differs), and was removed. Check the store's "
                "disks and the network, then run the command again."
            )

    def write(self, name: str, content: bytes) -> None:
        """Store a small file."""
        with temporary_folder() as folder:
            source = folder / "file"
            source.write_bytes(content)
            self.put(source, name, sha256_of(source))

    def remove(self, name: str) -> None:
        """Delete a file, if it is there."""
        with self._doing("removed", name), suppress(FileNotFoundError):
            self._fs.rm_file(self._path(name))

    def remove_empty_folder(self, name: str) -> None:
        with suppress(OSError):
            self._fs.rmdir(self._path(name))

    def remove_abandoned_partials(self, folder: str) -> None:
        """Delete what killed uploads from this machine left. Another upload may be running beside this one."""
        pattern = rf"(.*/)?\..+\.{re.escape(socket.gethostname())}\.(\d+){re.escape(PARTIAL_SUFFIX)}"
        for name in self.names(folder, deep=False):
            if (match := re.fullmatch(pattern, name)) and not psutil.pid_exists(int(match[2])):
                self.remove(name)

    def check_writable(self) -> None:
        """Write, read and delete a small file, making the folder if needed."""
        probe = f".write-test-{os.getpid()}"
        try:
            self.write(probe, b"deepspeech2\n")
        except StoreError as error:
            raise StoreError(str(error).replace(f"/{probe}", "")) from error
        self.remove(probe)


class FolderStore(Store):
    advice = "Check the path, its permissions and the free space."

    def _connect(self) -> Any:
        return fsspec.filesystem("file")

    def _upload(self, source: str, path: str) -> None:
        super()._upload(source, path)
        with open(path, "rb") as written:
            os.fsync(written.fileno())

    def sha256(self, name: str) -> str:
        with self._doing("read", name):
            return sha256_of(self._path(name))


class SftpStore(Store):
    advice = "Check that the server is up, that it accepts your SSH key, and the folder's permissions and free space."

    def _connect(self) -> Any:
        from deepspeech2.cloud.sftp import connect

        address = urlsplit("sftp://" + self.location.split("/")[2])
        return connect(address.hostname or "", address.port, address.username)


class S3Store(Store):
    advice = "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL, and that the store is up."

    def _connect(self) -> Any:
        settings: dict[str, Any] = {"retries": {"mode": "standard", "max_attempts": 2}}
        # Several S3-compatible stores reject botocore's own checksums, and `put` checks every file anyway.
        for name in ("request_checksum_calculation", "response_checksum_validation"):
            settings[name] = os.environ.get(f"AWS_{name.upper()}", "when_required").lower()
        # A cached listing would hide what other machines write.
        return fsspec.filesystem("s3", use_listings_cache=False, skip_instance_cache=True, config_kwargs=settings)

    def _kind_of(self, error: Exception, action: str) -> type[StoreError]:
        from botocore.exceptions import CredentialRetrievalError, NoCredentialsError, PartialCredentialsError

        lacks_keys = isinstance(error, NoCredentialsError | PartialCredentialsError | CredentialRetrievalError)
        return StoreError if lacks_keys else super()._kind_of(error, action)

    def _advice_on(self, error: Exception, action: str) -> str:
        if not isinstance(error, PermissionError):
            return super()._advice_on(error, action)
        rights = (
            "Check that your key has s3:ListBucket on the bucket, and s3:GetObject, s3:PutObject and s3:DeleteObject."
        )
        code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
        if code == "AccessDenied":
            return rights
        return f"{self.advice} {rights}" if code == "403" else self.advice  # The answer to a HEAD gives no reason.

    def make_folder(self, name: str = "") -> None:
        """S3 has no folders, and `put` makes a missing bucket."""

    def remove_empty_folder(self, name: str) -> None:
        """It went with its last key."""

    def remove_abandoned_partials(self, folder: str) -> None:
        """An object appears whole or not at all."""

    def _download(self, path: str, target: str) -> None:
        self._fs.get_file(path, target, max_concurrency=1)  # Streams, where parallel parts would sit in memory.

    def _upload(self, source: str, path: str) -> None:
        part_bytes = max(_S3_PART_BYTES, os.path.getsize(source) // 9000)  # S3 takes at most 10,000 parts.
        self._fs.put_file(source, path, chunksize=part_bytes, max_concurrency=_S3_PARTS_AT_ONCE)

    def put(self, source: Path, name: str, sha256: str) -> None:
        with self._doing("written", name):
            try:
                self._upload(str(source), self._path(name))
            except FileNotFoundError:
                with suppress(FileExistsError):  # Another job has made it since.
                    self._make_bucket()
                self._upload(str(source), self._path(name))
            self._check_arrival(name, name, sha256)

    def _make_bucket(self) -> None:
        region = self._fs.s3.meta.region_name
        # Amazon wants every region named, except its first, which it refuses by name.
        self._fs.mkdir(
            self._root.partition("/")[0], region_name=None if region in ("us-east-1", "aws-global") else region
        )
