"""fsspec's sftp, made to behave like `ssh`: it reads ~/.ssh, and refuses a host whose key is not known."""

import logging
import os
import posixpath
import shlex
import weakref
from contextlib import suppress
from typing import Any

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem

from deepspeech2.cloud.store_errors import StoreError

_TIMEOUT_SECONDS = 60
_WINDOW_BYTES = 8 << 20
_REQUEST_BYTES = 32 << 10
_SYSTEM_KNOWN_HOSTS = "/etc/ssh/ssh_known_hosts"


class _RefuseUnknownHost(paramiko.MissingHostKeyPolicy):
    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        raise StoreError(
            f"{hostname}: its host key ({key.fingerprint}) is not in ~/.ssh/known_hosts. Connect once with `ssh`, "
            "and accept the key if it is the right one."
        )


def _rows(path: str) -> list[list[str]]:
    if not os.path.isfile(path):
        return []
    with open(path, encoding="utf-8-sig", errors="replace") as lines:
        return [fields for fields in map(str.split, lines) if len(fields) > 2 and not fields[0].startswith("#")]


def _load_known_hosts(client: paramiko.SSHClient, paths: list[str]) -> None:
    """Line by line, because paramiko gives up on a whole file that has one `@cert-authority` line."""
    rows = [row for path in paths for row in _rows(os.path.expanduser(path))]
    revoked = {key for row in rows if row[0] == "@revoked" for key in row[3:4]}
    for row in rows:
        if not row[0].startswith("@") and row[2] not in revoked:
            with suppress(paramiko.SSHException, paramiko.hostkeys.InvalidHostKey, ValueError):
                entry = paramiko.hostkeys.HostKeyEntry.from_line(" ".join(row))
                for name in entry.hostnames if entry else ():
                    client.get_host_keys().add(name, entry.key.get_name(), entry.key)


class _CheckedFileSystem(SFTPFileSystem):
    cachable = False

    def _connect(self) -> None:
        self.client = paramiko.SSHClient()
        self.client.set_missing_host_key_policy(_RefuseUnknownHost())
        _load_known_hosts(self.client, self.ssh_kwargs.pop("known_hosts"))
        weakref.finalize(self, self.client.close)  # Or each reconnection would leave a thread and a socket.
        try:
            self.client.connect(self.host, **self.ssh_kwargs)
        except paramiko.SSHException as error:
            transport = self.client.get_transport()
            if transport and not transport.remote_version:  # Something answered, but no SSH server is behind it yet.
                raise ConnectionError(str(error)) from error
            raise
        self.ftp = self.client.open_sftp()
        self.ftp.get_channel().settimeout(_TIMEOUT_SECONDS)

    def makedirs(self, path: str, **_: Any) -> None:
        """Like `mkdir -p`. fsspec's own fails when another job makes one of the folders at the same moment."""
        if self.exists(path):
            return
        if (parent := posixpath.dirname(path)) not in ("", path):
            self.makedirs(parent)
        try:
            self.ftp.mkdir(path)
        except OSError:  # SFTP has no error of its own for "already there".
            if not self.exists(path):
                raise

    def get_file(self, rpath: str, lpath: str, **_: Any) -> None:
        """A window at a time: paramiko's own `get` can hold the whole file in memory."""
        with self.ftp.open(rpath, "rb") as source, open(lpath, "wb") as target:
            size = source.stat().st_size or 0
            for start in range(0, size, _WINDOW_BYTES):
                end = min(start + _WINDOW_BYTES, size)
                requests = [(at, min(_REQUEST_BYTES, end - at)) for at in range(start, end, _REQUEST_BYTES)]
                target.writelines(source.readv(requests))

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path  # Parsed as a URL, a path would end at its first # or ?.


def connect(host: str, port: int | None, user: str | None) -> SFTPFileSystem:
    """Log in as `ssh` would. A `port` or `user` of None comes from ~/.ssh/config, or is the default."""
    logging.getLogger("paramiko").addHandler(logging.NullHandler())  # Its errors reach the user as ours.
    config_path = os.path.expanduser("~/.ssh/config")
    config = paramiko.SSHConfig.from_path(config_path) if os.path.isfile(config_path) else paramiko.SSHConfig()
    settings = config.lookup(host)
    try:
        return _CheckedFileSystem(
            settings["hostname"],
            port=port or int(settings.get("port", 22)),
            username=user or settings.get("user"),
            key_filename=[path for path in settings.get("identityfile", ()) if os.path.isfile(path)] or None,
            known_hosts=[_SYSTEM_KNOWN_HOSTS, *shlex.split(settings.get("userknownhostsfile", "~/.ssh/known_hosts"))],
            timeout=_TIMEOUT_SECONDS,
        )
    except paramiko.BadHostKeyException as error:
        raise StoreError(
            f"{host}: its host key ({error.key.fingerprint}) differs from the one in ~/.ssh/known_hosts. If the "
            "server's key really has changed, remove the old one with `ssh-keygen -R`."
        ) from error
    except paramiko.SSHException as error:
        # paramiko reports only its last try, which is often a key read as the wrong type.
        raise StoreError(
            f"{host}: the SSH login failed ({str(error).rstrip('.')}). Check the user name, and that `ssh` logs in "
            "with a key from ~/.ssh or your agent, without a password."
        ) from error
