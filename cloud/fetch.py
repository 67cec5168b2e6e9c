"""Brings a run home from a store, whether or not its job is still training."""

import tempfile
from pathlib import Path

from deepspeech2.cloud.mirror import CHECKPOINTS, DamagedFile, download, read_listing, snapshot
from deepspeech2.cloud.store import MissingFile, Store, is_folder
from deepspeech2.errors import DeepSpeech2Error, InputError
from deepspeech2.files import atomic_folder, read_versioned_json, write_json

ORIGIN_FILE = ".fetched.json"
ORIGIN_FORMAT_VERSION = 1

_TRIES = 5


def _check_target(target: Path, store: Store) -> None:
    origin = target / ORIGIN_FILE
    if origin.exists() and read_versioned_json(origin, ORIGIN_FORMAT_VERSION).get("source") == store.location:
        return
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target}: holds something other than this run. Choose a new --output_dir.")


def _download_run(store: Store, parent: Path, checkpoints: bool) -> Path:
    """A running job may replace a file between the listing and its download; then its new listing is tried."""
    listing = read_listing(store)
    for _ in range(_TRIES):
        folder = Path(tempfile.mkdtemp(dir=parent))
        try:
            download(store, listing, folder, lambda name: checkpoints or not name.startswith(f"{CHECKPOINTS}/"))
            return folder
        except (DamagedFile, MissingFile):
            tried, listing = listing, read_listing(store)
            if listing == tried:
                raise
    raise DeepSpeech2Error(
        f"{store.location}: changes faster than it can be fetched. Try again when the job has ended."
    )


def fetch(store: Store, target: Path, checkpoints: bool = False) -> None:
    """Fetching again updates `target`, and leaves the files that its user added at the top."""
    if not (is_folder(store.location) and target.resolve() == Path(store.location).resolve()):
        _check_target(target, store)
    elif any(target.glob("*/model.json")):
        return
    target.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fetching-", dir=target if target.is_dir() else target.parent) as work:
        if is_folder(store.location):
            snapshot(Path(store.location), run := Path(work), checkpoints)
        else:
            run = _download_run(store, Path(work), checkpoints)
        if not any(run.glob("*/model.json")):
            raise DeepSpeech2Error(f"{store.location}: holds no model yet. See `deepspeech2 cloud status` and `logs`.")
        write_json(target / ORIGIN_FILE, {"format_version": ORIGIN_FORMAT_VERSION, "source": store.location})
        for entry in list(run.iterdir()):
            _move_into(target, entry)


def _move_into(target: Path, entry: Path) -> None:
    if entry.is_dir():
        with atomic_folder(target / entry.name) as folder:
            for part in list(entry.iterdir()):
                part.rename(folder / part.name)
    else:
        entry.replace(target / entry.name)
