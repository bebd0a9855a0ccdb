"""An engine's input, which a thread reads so that a search can be interrupted."""

import os
import queue
import sys
import threading
import time
from typing import NamedTuple

MAX_LINE_BYTES, MAX_LINES = 2**16, 256  # the rest of a longer line is dropped; lines that wait


class Line(NamedTuple):
    text: str
    arrived: float  # on the monotonic clock: the controller's own has run since


class Input:
    def __init__(self) -> None:
        self._lines: queue.Queue[Line | None] = queue.Queue(MAX_LINES)
        threading.Thread(target=self._read, name="input", daemon=True).start()

    def _read(self) -> None:
        # Python cannot exit while a thread is reading from sys.stdin itself.
        with open(os.dup(sys.stdin.fileno()), encoding="utf-8-sig", errors="replace") as stream:
            while rest := (text := stream.readline(MAX_LINE_BYTES)):
                while len(rest) == MAX_LINE_BYTES and not rest.endswith("\n"):
                    rest = stream.readline(MAX_LINE_BYTES)
                self._lines.put(Line(text, time.monotonic()))
        self._lines.put(None)

    @property
    def is_waiting(self) -> bool:
        return not self._lines.empty()

    def next(self) -> Line | None:
        """None at the end."""
        return self._lines.get()


def say(text: str) -> None:
    print(text, flush=True)
