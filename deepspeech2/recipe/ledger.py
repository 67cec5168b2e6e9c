"""RUN/recipe/ledger.json: what a run was asked to do after its training job, and how far it has come."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from deepspeech2.base.errors import AudioError, InputError
from deepspeech2.base.files import PathLike, short_digest, write_json
from deepspeech2.base.run_folder import RunFolder
from deepspeech2.base.text_files import read_versioned_json
from deepspeech2.bundle import ModelBundle
from deepspeech2.config.loader import validate
from deepspeech2.config.section import Section
from deepspeech2.data_utils.fingerprints import file_digest
from deepspeech2.recipe.finishing import DevRates
from deepspeech2.training.progress import Progress

LEDGER_FORMAT_VERSION = 1


class Round(Section):
    """One round on raw audio. It is under way until it has an `outcome`."""

    number: int  # From 1. Its folder is recipe/round-N.
    before: DevRates
    after: DevRates | None = None
    outcome: str | None = None  # "kept", "worse" or "nothing_sure".
    used_seconds: float | None = None  # Of speech, once it is labelled.
    speech_seconds: float = 0.0
    dropped: dict[str, int] = {}  # Clips, by a key of `REASONS`.
    unreadable: tuple[str, ...] = ()  # Errors.
    unfinished_recordings: int = 0  # That labelling had no time for.
    place: str = ""  # A digest of the paths that its labels and settings name.
    minutes: float | None = None  # For its training jobs.
    is_fresh: bool = False  # Whether its student starts from the encoder alone.


class Record(Section):
    format_version: int = LEDGER_FORMAT_VERSION
    raw: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    minutes: float | None = None
    seconds_spent: float = 0.0  # After the training job.
    longest_tuning_seconds: float = 0.0
    tuned: str = ""  # A digest of the weights and text that best/ was last tuned with.
    lesson: str = ""  # A digest of all that `rounds` learned from.
    rounds: tuple[Round, ...] = ()
    rounds_begun: int = 0  # For any lesson.


class Ledger:
    """`record` is stored whenever it changes. A run with nothing after its training job gets no file."""

    def __init__(self, run: RunFolder, record: Record) -> None:
        self._run, self.record, self._as_opened = run, record, record
        self.folder = run.path / "recipe"
        self._counting_since: float | None = None

    @classmethod
    def open(cls, run: RunFolder) -> "Ledger":
        ledger = cls(run, Record())
        if not (file := ledger._file).is_file():
            return ledger
        return cls(run, validate(Record, read_versioned_json(file, LEDGER_FORMAT_VERSION), lambda _: str(file)))

    @property
    def has_raw(self) -> bool:
        return bool(self.record.raw)

    @property
    def text(self) -> tuple[str, ...]:
        return self.record.text

    def ask(self, raw: Sequence[PathLike], text: Sequence[PathLike], minutes: float | None) -> None:
        """Take up what a command gives. What it leaves out stays as it was. Nothing is stored yet."""
        given = {"raw": tuple(map(os.path.abspath, raw)), "text": tuple(map(os.path.abspath, text)), "minutes": minutes}
        self.record = self.record.model_copy(update={key: value for key, value in given.items() if value})

    @contextmanager
    def kept_unless_refused(self) -> Iterator[None]:
        """Around the training job: a kill must not forget what was asked, and a refusal must leave no trace."""
        is_news = self.record != self._as_opened and (self.has_raw or bool(self.text) or self._file.exists())
        made = [folder for folder in (self.folder.absolute(), *self.folder.absolute().parents) if not folder.exists()]
        if is_news:
            self.update()
        try:
            yield
        except InputError:
            if is_news and not made:
                self.record = self._as_opened
                self.update()
            elif is_news:
                with suppress(OSError):
                    self._file.unlink()
                    if self._run.path.absolute() in made:
                        self._run.lock.unlink(missing_ok=True)
                    for folder in made:
                        folder.rmdir()
            raise

    def update(self, **values: Any) -> None:
        """Change keys of the record, and store it with the time spent so far."""
        if self._counting_since is not None:
            seconds, self._counting_since = time.monotonic() - self._counting_since, time.monotonic()
            values.setdefault("seconds_spent", self.record.seconds_spent + seconds)
        self.record = self.record.model_copy(update=values)
        write_json(self._file, self.record.model_dump(mode="json"))

    def note_round(self, round_: Round) -> None:
        """Add a round, or replace the one of its number."""
        others = tuple(other for other in self.record.rounds if other.number != round_.number)
        self.update(rounds=(*others, round_), rounds_begun=max(self.record.rounds_begun, round_.number))

    def needs_tuning(self, best: ModelBundle) -> bool:
        """Whether these weights lack tuned settings, or there is text that they were not tuned with."""
        return self.record.tuned != self._tuning_digest(best) and (bool(self.text) or not best.provenance.tuned)

    def note_tuned(self, best: ModelBundle) -> None:
        self.update(tuned=self._tuning_digest(best))

    @contextmanager
    def counting_time(self) -> Iterator[None]:
        """The block's wall time counts against the run's minutes."""
        self._counting_since, before = time.monotonic(), self.record
        try:
            yield
        finally:
            if self.record != before:
                self.update()
            self._counting_since = None

    def timed(self, finish: Callable[[Path, float], DevRates], model: Path, stop_at: float) -> DevRates:
        """Call `finish`, and note how long it took, so that later rounds leave that much time for it."""
        started = time.monotonic()
        rates = finish(model, stop_at)
        self.update(longest_tuning_seconds=max(time.monotonic() - started, self.record.longest_tuning_seconds))
        return rates

    @property
    def seconds_left(self) -> float:
        """Of the run's minutes, over all its starts. Infinite with no limit."""
        if self.record.minutes is None:
            return math.inf
        job = Progress.read(list(self._run.checkpoints().values())[-1]).seconds_spent
        uncounted = 0 if self._counting_since is None else time.monotonic() - self._counting_since
        return 60 * self.record.minutes - job - self.record.seconds_spent - uncounted

    def deadline(self, share: float) -> float:
        """The `time.monotonic()` at which so much of the time that is left is gone."""
        return time.monotonic() + share * self.seconds_left

    @property
    def _file(self) -> Path:
        return self.folder / "ledger.json"

    def _tuning_digest(self, best: ModelBundle) -> str:
        return digest_of([best.name.rpartition("@")[2]], self.text)


def digest_of(facts: Iterable[object], files: Iterable[str]) -> str:
    """Of `facts`, and of what `files` hold, whatever their names and order."""
    contents = []
    for path in files:
        with suppress(AudioError):
            contents.append(file_digest(path))
    return short_digest(ascii([*facts, *sorted(contents)]))
