"""Keeps a copy of a run folder in a store, and brings it back.

The copy looks like the folder itself, plus a listing with checksums. Only listed files are ever brought back, and
a file is listed only when everything beside it has arrived, so a kill at any moment leaves a whole run.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from deepspeech2.cloud.index import decode_listing, encode_listing
from deepspeech2.cloud.store import PARTIAL_SUFFIX, MissingFile, Store, StoreError
from deepspeech2.files import sha256_of
from deepspeech2.progress import log

LISTING_FILE = ".checksums.json"
CHECKPOINTS = "checkpoints"
# The trainer's sign that best/ and latest/ lag behind the newest checkpoint. A resumed run that finds it mends them.
LAG_MARK = ".publishing"

# Name to the checksums that it may have: two while it is being replaced, and none if it was copied up by hand.
Listing = dict[str, list[str]]


class DamagedFile(StoreError):
    """A stored file does not have its checksum."""


def _is_private(name: str) -> bool:
    return any(part.startswith(".") for part in name.split("/"))


def read_listing(store: Store) -> Listing:
    if (content := store.read(LISTING_FILE)) is not None:
        return decode_listing(content, store.address(LISTING_FILE))
    is_run = store.stamp("config.yaml") is not None
    return {name: [] for name in store.names() if not _is_private(name)} if is_run else {}


def download(store: Store, listing: Listing, folder: Path, wanted: Callable[[str], bool]) -> None:
    for name in filter(wanted, listing):
        store.get(name, folder / name)
        if listing[name] and sha256_of(folder / name) not in listing[name]:
            raise DamagedFile(f"{store.address(name)}: is damaged (its checksum differs). Restore it from a backup.")


def _checkpoint_of(name: str) -> str | None:
    parts = name.split("/")
    return "/".join(parts[:2]) if parts[0] == CHECKPOINTS and len(parts) > 2 else None


def _copy_folder(source: Path, target: Path, copy: Callable[[str, str], object]) -> None:
    """The trainer swaps and deletes whole folders. If it does so meanwhile, copy the new one, or none."""
    for _ in range(10):
        with suppress(FileNotFoundError, shutil.Error):
            before = source.stat()
            shutil.copytree(source, target, copy_function=copy, ignore=shutil.ignore_patterns(".*"))
            after = source.stat()
            if (before.st_ino, before.st_ctime_ns) == (after.st_ino, after.st_ctime_ns):
                return
        shutil.rmtree(target, ignore_errors=True)
        if source.parent.name == CHECKPOINTS and not source.exists():
            return
    raise StoreError(f"{source}: cannot be copied. Check its permissions, and the free space at {target.parent}.")


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def list_checkpoints(run: Path) -> list[Path]:
    return sorted(run.glob(f"{CHECKPOINTS}/step-*"))


def _copy_checkpoints(run: Path, target: Path, copy: Callable[[str, str], object]) -> None:
    while steps := list_checkpoints(run):
        for step in steps:
            if not (target / step.name).exists():
                _copy_folder(step, target / step.name, copy)
        if (target / steps[-1].name).exists():  # Otherwise a newer one has just replaced it.
            return


def snapshot(run: Path, target: Path, checkpoints: bool = True, link: bool = False) -> None:
    """A still copy of a run that may be training. Checkpoints go first, so the rest is at least as new as they are."""
    copy = _link if link else shutil.copy2
    if checkpoints:
        _copy_checkpoints(run, target / CHECKPOINTS, copy)
        if (run / LAG_MARK).exists():
            (target / LAG_MARK).touch()
    for entry in run.glob("[!.]*"):
        if not entry.is_dir():
            shutil.copy2(entry, target / entry.name)  # metrics.jsonl grows in place, so a link would not hold still.
        elif entry.name != CHECKPOINTS:
            _copy_folder(entry, target / entry.name, copy)


class Mirror:
    """There must be one writer for a store's folder: the chief's node."""

    def __init__(self, run: Path, store: Store) -> None:
        self._run, self._store = run, store
        self._listing: Listing = {}
        self._checksums: dict[tuple[str, int, int, int], str] = {}

    def restore(self) -> None:
        """Brings the stored run down, without any checkpoint that is damaged."""
        self._run.mkdir(parents=True, exist_ok=True)
        self._listing = read_listing(self._store)
        download(self._store, self._listing, self._run, lambda name: not _checkpoint_of(name))
        checkpoints = sorted(set(filter(None, map(_checkpoint_of, self._listing))))
        whole = [checkpoint for checkpoint in checkpoints if self._restore_checkpoint(checkpoint)]
        if checkpoints and not whole:
            raise StoreError(
                f"{self._store.address(CHECKPOINTS)}: every checkpoint is damaged. Restore one, or start a new run "
                "in another CLOUD_MODEL_DIR with --init_model_path."
            )

    def _restore_checkpoint(self, checkpoint: str) -> bool:
        try:
            download(self._store, self._listing, self._run, lambda name: _checkpoint_of(name) == checkpoint)
        except (DamagedFile, MissingFile):
            log.warning(f"{self._store.address(checkpoint)}: is damaged or incomplete, and is passed over.")
            shutil.rmtree(self._run / checkpoint, ignore_errors=True)
            self._listing = {name: sums for name, sums in self._listing.items() if _checkpoint_of(name) != checkpoint}
            return False
        return True

    def sync(self) -> None:
        with tempfile.TemporaryDirectory(dir=self._run.parent) as folder:
            snapshot(self._run, Path(folder), link=True)
            self._send(Path(folder))

    def _list(self, folder: Path) -> Listing:
        listing, checksums = {}, {}
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            name, facts = path.relative_to(folder).as_posix(), path.stat()
            key = (name, facts.st_ino, facts.st_size, facts.st_mtime_ns)
            checksums[key] = self._checksums.get(key) or sha256_of(path)
            listing[name] = [checksums[key]]
        self._checksums = checksums
        return listing

    def _send(self, folder: Path) -> None:
        old, new = self._listing, self._list(folder)
        if new == old:
            return
        self._publish({name: sums and sorted({*sums, *new.get(name, ())}) for name, sums in old.items()})
        for name in new:
            if new[name] != old.get(name):
                self._store.put(folder / name, name, new[name][0])
        self._publish(new)
        self._prune(old)

    def _publish(self, listing: Listing) -> None:
        self._store.write(LISTING_FILE, encode_listing(listing))
        self._listing = listing

    def _prune(self, old: Listing) -> None:
        """Only what was ours: a file that someone else put beside the run stays."""
        stale = [
            name
            for name in self._store.names()
            if name not in self._listing
            and (name in old or name.startswith(f"{CHECKPOINTS}/step-") or name.endswith(PARTIAL_SUFFIX))
        ]
        for name in stale:
            self._store.remove(name)
        for checkpoint in set(filter(None, map(_checkpoint_of, stale))):
            self._store.remove_empty_folder(checkpoint)
