"""Turns Ctrl-C and SIGTERM into a request that the loop answers between steps."""

import signal
import threading
from typing import Any


class StopRequest:
    """A context manager. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.signal_number = 0
        self._interrupted = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        if number == signal.SIGINT and self._interrupted:
            raise KeyboardInterrupt
        self._interrupted |= number == signal.SIGINT
        self.signal_number = self.signal_number or number
