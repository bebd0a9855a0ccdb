"""Jobs in forked processes, which inherit the game, the models and whatever a notebook has defined."""

import contextlib
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn, Self

import psutil

from playmesh import plugins
from playmesh.errors import InputError, PlaymeshError

# A job has its number, and a way to put a question to the parent.
Ask = Callable[[Any], Any]
Job = Callable[[int, Ask], Any]
QUESTION, RESULT, FAILURE = range(3)


class Workers:
    """Enter it before starting any thread or gRPC, since a fork keeps neither."""

    def __init__(self, job: Job, count: int) -> None:
        self._job, self._count = job, count
        self._lines: dict[int, Connection] = {}  # by process

    def __enter__(self) -> Self:
        _flush()
        for _ in range(self._count):
            ours, theirs = Pipe()
            # Ctrl-C is for the parent alone.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            if not (pid := os.fork()):
                for line in (ours, *self._lines.values()):
                    line.close()
                _work(self._job, theirs)
            self._lines[pid] = ours
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
        return self

    def results(self, jobs: int, answer: Ask) -> Iterator[tuple[int, Any]]:
        """Numbered, as they finish. `answer` is called on a thread for each worker."""
        numbers, finished = iter(range(jobs)), queue.Queue[tuple[int, Any] | Exception]()

        def feed(line: Connection) -> None:
            try:
                for number in numbers:
                    line.send(number)
                    while (said := line.recv())[0] == QUESTION:
                        line.send(answer(said[1]))
                    finished.put((number, said[1]) if said[0] == RESULT else said[1])
            except (EOFError, OSError):
                finished.put(PlaymeshError("a process of the match died; `playmesh check-game` may say why"))
            except Exception as error:
                finished.put(error)

        for line in self._lines.values():
            threading.Thread(target=feed, args=[line], name="worker", daemon=True).start()
        for _ in range(jobs):
            if isinstance(outcome := finished.get(), Exception):
                raise outcome
            yield outcome

    def __exit__(self, *_exception: object) -> None:
        for pid in self._lines:
            _kill_family(pid)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)


def _kill_family(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        for member in [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)]:
            with contextlib.suppress(psutil.Error):
                member.kill()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()


def _work(job: Job, line: Connection) -> NoReturn:
    def ask(question: Any) -> Any:
        line.send((QUESTION, question))
        return line.recv()

    try:
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # a notebook's need the parent's threads
        while True:
            number = line.recv()
            try:
                said = RESULT, job(number, ask)
            except PlaymeshError as error:
                said = FAILURE, (InputError if isinstance(error, InputError) else PlaymeshError)(str(error))
            except Exception as error:
                said = FAILURE, PlaymeshError(f"the match failed: {plugins.describe(error)}")
            _flush()
            line.send(said)
    finally:
        os._exit(0)
