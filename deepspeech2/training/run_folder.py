"""The run folder: its lock, config, metrics and checkpoints. Imports no Paddle."""

import contextlib
import fcntl
import json
import os
import re
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from deepspeech2.config import Config, dump_config
from deepspeech2.config.loader import with_absolute_paths
from deepspeech2.errors import DeepSpeech2Error, InputError
from deepspeech2.files import read_versioned_json, remove_folder, remove_partials, write_json, write_text

CHECKPOINT_FORMAT_VERSION = 1
PROGRESS_FILE = "progress.json"
_CONFIG_HEADER = "# The resolved settings of this deepspeech2 run.\n"
_OUR_NAMES = ("config.yaml", "metrics.jsonl", "report.html", "best", "latest", "checkpoints", "model.json")


@dataclass
class Progress:
    """Where a run stands. With the seed, this fixes everything that comes next."""

    step: int = 0
    updates: int = 0
    pass_index: int = 0
    batch_index: int = 0
    skipped_in_pass: int = 0
    bad_steps_in_a_row: int = 0
    best_score: list[float] | None = None  # Dev error, then what breaks ties.
    best_step: int | None = None
    passes_since_best: int = 0
    metric_rows: int = 0
    data_digest: str = ""

    @classmethod
    def read(cls, checkpoint: Path) -> "Progress":
        record = read_versioned_json(checkpoint / PROGRESS_FILE, CHECKPOINT_FORMAT_VERSION)
        return cls(**{field.name: record[field.name] for field in fields(cls) if field.name in record})

    def write(self, checkpoint: Path, versions: dict[str, str]) -> None:
        record = {"format_version": CHECKPOINT_FORMAT_VERSION, **asdict(self), "versions": versions}
        write_json(checkpoint / PROGRESS_FILE, record)


class RunFolder:
    """Opening one writes nothing; `begin` does, once every check has passed."""

    def __init__(self, path: str) -> None:
        if "://" in path:
            raise InputError(f"{path}: `train` writes to a local folder. Use `deepspeech2 cloud submit` for a store.")
        self.path = Path(path)
        self.rows: list[dict[str, Any]] = []
        self._lock: int | None = None
        existing = next(folder for folder in (self.path, *self.path.absolute().parents) if folder.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise InputError(f"{existing}: is not a folder that you can write to. Choose another --output_model_dir.")
        if self.path.exists():
            self._refuse_other_work()
            self._take_lock()

    def _refuse_other_work(self) -> None:
        config = self.path / "config.yaml"
        ours = config.is_file() and config.read_bytes().startswith(_CONFIG_HEADER.encode())
        taken = [name for name in (("best", "latest") if ours else _OUR_NAMES) if (self.path / name).exists()]
        if taken and not self.checkpoints():
            raise InputError(
                f"{self.path}: holds {taken[0]} but no checkpoint to resume, and training would overwrite it. Choose "
                "a new --output_model_dir; --init_model_path starts from a model."
            )

    def _take_lock(self) -> None:
        self._lock = os.open(self.path / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Unlike flock, not inherited by data workers.
        except (BlockingIOError, PermissionError):
            raise InputError(f"{self.path}: another `train` is using it. Wait, or choose another folder.") from None
        except OSError:
            pass  # Some network file systems have no locks.

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        folders = (folder for folder in self.path.glob("checkpoints/step-*") if re.fullmatch(r"step-\d+", folder.name))
        return sorted(folders, key=lambda folder: int(folder.name[5:]), reverse=True)

    def checkpoint_path(self, step: int) -> Path:
        return self.path / "checkpoints" / f"step-{step:09d}"

    def begin(self, config: Config, progress: Progress) -> None:
        """Metrics written after the checkpoint are dropped, since those steps will run again."""
        self.path.mkdir(parents=True, exist_ok=True)
        if self._lock is None:
            self._take_lock()
        remove_partials(self.path)
        remove_partials(self.path / "checkpoints")
        stored = with_absolute_paths(config.updated("training", max_steps=None))
        write_text(self.path / "config.yaml", _CONFIG_HEADER + dump_config(stored))
        with contextlib.suppress(FileNotFoundError, ValueError):
            for line in (self.path / "metrics.jsonl").read_text().splitlines()[: progress.metric_rows]:
                self.rows.append(json.loads(line))
        write_text(self.path / "metrics.jsonl", "".join(json.dumps(row) + "\n" for row in self.rows))

    def record(self, row: dict[str, Any]) -> None:
        self.rows.append(row)
        try:
            with open(self.path / "metrics.jsonl", "a") as stream:
                stream.write(json.dumps(row, allow_nan=False) + "\n")
        except OSError as error:
            raise DeepSpeech2Error(
                f"{self.path / 'metrics.jsonl'}: cannot be written ({error.strerror}). Free some space and run the "
                "same command again; it resumes from the last checkpoint."
            ) from error

    def prune(self, newest_step: int, keep: int) -> None:
        for folder in [folder for folder in self.checkpoints() if int(folder.name[5:]) <= newest_step][keep:]:
            remove_folder(folder)
