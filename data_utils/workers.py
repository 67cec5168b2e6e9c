"""An ordered, parallel map with bounded prefetch. Results do not depend on the number of workers."""

import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from typing import Any, Generic, TypeVar

from threadpoolctl import threadpool_limits

from deepspeech2.errors import DeepSpeech2Error
from deepspeech2.launch import exit_with_parent

Item = TypeVar("Item")
Result = TypeVar("Result")

_PREFETCH_PER_WORKER = 4
_worker_function: Callable[[Any], Any]


def _start_worker(function: Callable[[Any], Any], parent: int) -> None:
    global _worker_function
    _worker_function = function
    # Signals reach the whole process group, and the parent still needs its workers while it saves.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threadpool_limits(1)
    exit_with_parent(parent)


def _run_chunk(items: list[Any]) -> list[Any]:
    return [_worker_function(item) for item in items]


class WorkerPool(Generic[Item, Result]):
    """A context manager. With no workers, `function` runs in this process."""

    def __init__(self, function: Callable[[Item], Result], workers: int) -> None:
        self._function = function
        self._workers = workers
        self._executor: Executor | None = None
        self._run: Callable[[list[Item]], list[Result]] = _run_chunk

    def __enter__(self) -> "WorkerPool[Item, Result]":
        if self._workers and sys.platform == "linux":
            # Forking starts at once, shares open files, and does not run the user's script again.
            context, others = multiprocessing.get_context("fork"), set(multiprocessing.active_children())
            self._executor = ProcessPoolExecutor(self._workers, context, _start_worker, (self._function, os.getpid()))
            self._executor.submit(_run_chunk, []).result()
            self._processes = set(multiprocessing.active_children()) - others
        elif self._workers:
            self._executor = ThreadPoolExecutor(self._workers)  # Forking is unsafe on macOS.
            self._run = lambda chunk: list(map(self._function, chunk))
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def map(self, items: Iterable[Item], chunk_size: int = 1) -> Iterator[Result]:
        if self._executor is None:
            yield from map(self._function, items)
            return
        remaining = iter(items)
        pending: deque[Future[list[Result]]] = deque()
        try:
            while True:
                while len(pending) < self._workers * _PREFETCH_PER_WORKER and (
                    chunk := list(islice(remaining, chunk_size))
                ):
                    pending.append(self._executor.submit(self._run, chunk))
                if not pending:
                    return
                yield from pending.popleft().result()
        except BrokenProcessPool as error:
            for process in self._processes:
                process.kill()  # They ignore the executor's SIGTERM.
            raise DeepSpeech2Error(
                "A data worker was killed, most likely for lack of memory. Lower --num_proc_data."
            ) from error


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, chunk_size: int = 16
) -> Iterator[Result]:
    """For a single sweep over a corpus, where one worker would only add overhead."""
    with WorkerPool(function, workers if workers > 1 else 0) as pool:
        yield from pool.map(items, chunk_size)
