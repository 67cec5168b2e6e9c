"""Notices and progress, both on standard error. A terminal gets a bar, and a log file or a pipe gets plain lines."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec

log = logging.getLogger("deepspeech2")

FIRST_LINE_SECONDS = 10.0  # Work that ends sooner prints no progress.
SECONDS_BETWEEN_LINES = 30.0


class _CurrentStandardError(logging.Handler):
    """Looks the stream up each time, because a progress bar replaces it to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno == logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def show_notices() -> None:
    """Print the package's notices on standard error, as the commands do."""
    if not log.handlers:
        log.addHandler(_CurrentStandardError())
        log.setLevel(logging.INFO)
        log.propagate = False


def in_words(seconds: float) -> str:
    """A length of time as people say it: "40 s", "12 min" or "2 h 5 min"."""
    if seconds < 90:
        return f"{max(round(seconds), 1 if seconds else 0)} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def clock(seconds: float) -> str:
    """A place in a recording as players show it: "2:03" or "1:02:03"."""
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


@dataclass
class Task:
    """A piece of work under way. `total` and `completed` are in any one unit; `total` is None if it is unknown."""

    description: str
    total: float | None
    completed: float
    status: str = ""

    def __post_init__(self) -> None:
        self.started = self._last_advance = time.monotonic()
        self._completed_at_start = self.completed
        self._advances = 0
        self._seconds_per_unit: float | None = None

    def advance(self, amount: float) -> None:
        """Results often come a batch at a time, so the pace is that of whole batches: those before the latest wait."""
        now, done = time.monotonic(), self.completed - self._completed_at_start
        seconds = self._last_advance - self.started
        if done > 0 and now - self._last_advance >= seconds / self._advances / 2:  # Half of the usual wait, or more.
            self._seconds_per_unit = seconds / done
        self.completed += amount
        self._last_advance = now
        self._advances += 1

    @property
    def share(self) -> float | None:
        """How much is done, from 0 to 1."""
        return min(self.completed / self.total, 1.0) if self.total else None

    @property
    def seconds_left(self) -> float | None:
        """At the pace so far. Work that was done before a resume does not count towards that."""
        if not self.total or self._seconds_per_unit is None:
            return None
        return self._seconds_per_unit * max(self.total - self.completed, 0)

    def __str__(self) -> str:
        parts = [f"{self.completed:,.0f} done" if self.share is None else f"{self.share:.0%}", self.status]
        if left := self.seconds_left:
            parts.append(f"about {in_words(left)} left")
        return f"{self.description}: {', '.join(filter(None, parts))}"


Watcher = Callable[[Task], None]
_watchers: list[Watcher] = []


@contextmanager
def watching_progress(watcher: Watcher) -> Iterator[None]:
    """Within the block, `watcher` is told whenever any task advances."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


@contextmanager
def progress_bar(description: str, total: float | None = None, completed: float = 0) -> Iterator[Callable[..., None]]:
    """Yield `advance(amount=1, status=None)`."""
    task = Task(description, total, completed)
    with ExitStack() as stack:
        # The small runtime does without rich, which would add 12 MB.
        has_bar = sys.stderr.isatty() and log.isEnabledFor(logging.INFO) and find_spec("rich")
        show = stack.enter_context(_bar(task)) if has_bar else _lines(task)

        def advance(amount: float = 1, status: str | None = None) -> None:
            task.advance(amount)
            task.status = task.status if status is None else status
            for watcher in (show, *_watchers):
                watcher(task)

        yield advance


def _lines(task: Task) -> Watcher:
    next_line = task.started + FIRST_LINE_SECONDS

    def show(task: Task) -> None:
        nonlocal next_line
        if (now := time.monotonic()) >= next_line:
            next_line = now + SECONDS_BETWEEN_LINES
            log.info("%s", task)

    return show


_open_bars: list = []  # Rich shows one display at a time, so a task within a task joins the outer one's.


@contextmanager
def _bar(task: Task) -> Iterator[Watcher]:
    from rich import progress
    from rich.console import Console

    with ExitStack() as stack:
        if not _open_bars:
            display = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(bar_width=16),
                progress.TaskProgressColumn(),
                progress.TextColumn("{task.fields[status]}", markup=False),
                progress.TimeRemainingColumn(),
                console=Console(stderr=True, soft_wrap=True),
                transient=True,
                redirect_stdout=sys.stdout.isatty(),
                refresh_per_second=4,
            )
            _open_bars.append(stack.enter_context(display))
            stack.callback(_open_bars.clear)
        bar = _open_bars[0]
        row = bar.add_task(task.description, total=task.total, completed=int(task.completed), status="")
        stack.callback(bar.remove_task, row)
        yield lambda task: bar.update(row, completed=task.completed, status=task.status)
