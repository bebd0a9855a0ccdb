"""The threads that work beside the stepping thread."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Self

from playmesh.launch import disk, heartbeat

IDLE_SECONDS = 0.05
TASK_SHARE = 0.03  # of the time, for each chore


class PeriodicTask:
    """Work that comes round every so often, or less often if it would take over TASK_SHARE of the time."""

    def __init__(self, seconds: float, work: Callable[[], None], longest: float = 120) -> None:
        self._seconds, self._work, self._longest = seconds, work, longest
        self._due = time.monotonic() + seconds

    def do_if_due(self) -> None:
        if (began := time.monotonic()) >= self._due:
            cpu = time.thread_time()  # waiting for the disk or the device takes nothing from training
            self._work()
            self._due = began + max(
                self._seconds, min((time.thread_time() - cpu) / TASK_SHARE, self._longest)
            )


class BackgroundThreads:
    """A thread for each named turn, which takes it again and again, and rides out a full disk."""

    def __init__(self, turns: Mapping[str, tuple[Callable[[], None], disk.Outage]]) -> None:
        self._done, self._failures = threading.Event(), list[Exception]()
        self._turned: set[str] = set()  # since the last sign of life
        self._threads = [
            threading.Thread(target=self._repeat, args=(name, *work), name=name, daemon=True)
            for name, work in turns.items()
        ]

    def _repeat(self, name: str, turn: Callable[[], None], outage: disk.Outage) -> None:
        try:
            while not self._done.is_set():
                if not outage.attempt(turn):
                    self._done.wait(disk.RETRY_SECONDS)
                self._turned.add(name)
        except Exception as error:
            self._failures.append(error)

    def check(self) -> None:
        """Raises what a helper raised. The service shows signs of life only while all of its threads move."""
        if self._failures:
            raise self._failures[0]
        if len(self._turned) == len(self._threads):
            self._turned.clear()
            heartbeat.beat()

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, failure: object, *_exception: object) -> None:
        self._done.set()
        for thread in self._threads:
            thread.join()
        if not failure:
            self.check()
