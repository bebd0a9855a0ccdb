"""Numbered jobs, shared between the caller and fresh processes. A fork would inherit other threads' locks."""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, Pipe
from typing import Any, Self

from playmesh import plugins
from playmesh.errors import InputError, PlaymeshError
from playmesh.matches.tether import Tethered

# A job has its number, and in a worker a way to put a question to the parent.
Ask = Callable[[Any], Any]
Job = Callable[[int, Ask | None], Any]
QUESTION, RESULT, FAILURE = range(3)
DELAY_SECONDS = 0.5  # a worker takes a second or two to start, which short work is done without


class Workers:
    """The caller does jobs too, and so all of them if no worker can be set up.

    That is so where they need something that only the caller has, as what a notebook has defined.
    """

    def __init__(self, count: int, set_up: Callable[[], Job], answer: Ask) -> None:
        """A worker calls a pickled copy of `set_up`. Its questions are answered on a thread."""
        self._count, self._set_up, self._answer = count, set_up, answer
        self._processes: list[Tethered] = []
        self._ended, self._starting = threading.Event(), threading.Lock()
        self._finished = queue.Queue[tuple[int, Any] | Exception]()

    def __enter__(self) -> Self:
        return self

    def results(self, jobs: int, job: Job) -> Iterator[tuple[int, Any]]:
        """Numbered, as they finish."""
        numbers = iter(range(jobs))
        for _ in range(self._count):
            threading.Thread(target=self._feed, args=[numbers], name="worker", daemon=True).start()
        for _ in range(jobs):
            if self._finished.empty() and (number := next(numbers, None)) is not None:
                yield number, job(number, None)
            elif isinstance(outcome := self._finished.get(), Exception):
                raise outcome
            else:
                yield outcome

    def _start(self) -> Connection | None:
        if self._ended.wait(DELAY_SECONDS):
            return None
        ours, theirs = Pipe()
        with contextlib.suppress(EOFError, OSError):
            with theirs, self._starting:
                if self._ended.is_set():
                    return None
                path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
                command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
                environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, **path}
                self._processes.append(
                    Tethered(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], env=environment)
                )
            ours.send_bytes(pickle.dumps(self._set_up))
            ours.recv()
            return ours
        return None

    def _feed(self, numbers: Iterator[int]) -> None:
        try:
            if not (line := self._start()):
                return
            for number in numbers:
                line.send(number)
                while (said := line.recv())[0] == QUESTION:
                    line.send(self._answer(said[1]))
                self._finished.put((number, said[1]) if said[0] == RESULT else said[1])
        except (EOFError, OSError):
            self._finished.put(
                PlaymeshError("a process of the match died; `playmesh check-game` may say why")
            )
        except Exception as error:
            self._finished.put(error)

    def __exit__(self, *_exception: object) -> None:
        with self._starting:
            self._ended.set()
        for process in self._processes:
            process.end()


def _work(line: Connection) -> None:
    def ask(question: Any) -> Any:
        line.send((QUESTION, question))
        return line.recv()

    job: Job = line.recv()()
    line.send(None)
    while True:
        number = line.recv()
        try:
            said = RESULT, job(number, ask)
        except PlaymeshError as error:
            said = FAILURE, (InputError if isinstance(error, InputError) else PlaymeshError)(str(error))
        except Exception as error:
            said = FAILURE, PlaymeshError(f"the match failed: {plugins.describe(error)}")
        sys.stdout.flush()
        line.send(said)


if __name__ == "__main__":
    with contextlib.suppress(Exception):  # it could not be set up, or its parent has no more jobs
        _work(Connection(int(sys.argv[1])))
