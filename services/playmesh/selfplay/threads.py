"""Runs the long stretches of a search on other threads, so that one process can use several cores."""

import asyncio
import functools
import itertools
import math
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from numpy.random import Generator as Rng

from playmesh.hardware.affinity import CpuAffinity
from playmesh.rules.base import Array, Game, States
from playmesh.rules.legal_moves import LegalMoves
from playmesh.search.evaluator import Evaluator, Prediction, for_policies
from playmesh.search.plan import Plan
from playmesh.search.search import Search, SearchResult

WORTH_A_THREAD_SECONDS = 0.001  # the way there and back costs about a tenth of that
BUSY_CORES = 0.7  # a process that uses less is waiting for the model, and threads would only add their cost
LONG_STEP_SECONDS = 10
# A search needs the interpreter's lock only to reach its next kernel, and by default may wait 5 ms for it.
SWITCH_SECONDS = 50e-6
NICENESS = 1  # the event loop, which sends and receives for them all, goes first

Outcome = TypeVar("Outcome")


class Threads:
    def __init__(self, count: int) -> None:
        self._count, self._numbers, self._own = count, itertools.count(), threading.local()
        self._pool = ThreadPoolExecutor(count, "search", self._sit_down)
        self._looked = time.monotonic(), time.process_time()
        self._under_way: dict[int, float] = {}  # when each thread began its step
        self.are_needed = False
        sys.setswitchinterval(SWITCH_SECONDS)

    def _sit_down(self) -> None:
        self._own.seat = CpuAffinity(next(self._numbers), self._count, NICENESS)

    def reconsider(self) -> None:
        """Call a few times a second."""
        (then, used), self._looked = self._looked, (time.monotonic(), time.process_time())
        self.are_needed = self._looked[1] - used > BUSY_CORES * (self._looked[0] - then)

    def is_stuck(self) -> bool:
        """The event loop goes on turning while a game's code hangs here."""
        return time.monotonic() > min(self._under_way.copy().values(), default=math.inf) + LONG_STEP_SECONDS

    async def run(self, work: Callable[[], Outcome]) -> Outcome:
        def seated() -> Outcome:
            self._own.seat.working()
            self._under_way[threading.get_ident()] = time.monotonic()
            try:
                return work()
            finally:
                del self._under_way[threading.get_ident()]

        return await asyncio.get_running_loop().run_in_executor(self._pool, seated)


class _Request(NamedTuple):
    evaluator: Evaluator
    rows: Array
    moves: Array

    def __await__(self) -> Generator["_Request", Prediction, Prediction]:
        return (yield self)


class _PassedOn:
    """An evaluator that hands each call to the event loop."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator

    async def __call__(self, rows: Array, moves: Array) -> Prediction:
        return await _Request(self._evaluator, rows, moves)

    async def policies(self, rows: Array, moves: Array) -> Prediction:
        return await _Request(for_policies(self._evaluator), rows, moves)


class ThreadedSearch(Search):
    """Its evaluator is still called on the event loop. The game must be `WithThreads`."""

    def __init__(self, game: Game, evaluator: Evaluator, rng: Rng, threads: Threads) -> None:
        super().__init__(game, _PassedOn(evaluator), rng)
        self._threads, self._usual_seconds = threads, 0.0

    async def run(self, states: States, plan: Plan, legal_moves: LegalMoves | None = None) -> SearchResult:
        search, prediction = super().run(states, plan, legal_moves), None
        while True:
            step = functools.partial(self._go_on, search, prediction)
            is_worth_it = self._threads.are_needed and self._usual_seconds > WORTH_A_THREAD_SECONDS
            reached = await self._threads.run(step) if is_worth_it else step()
            if isinstance(reached, SearchResult):
                return reached
            prediction = await reached.evaluator(reached.rows, reached.moves)

    def _go_on(
        self, search: Coroutine[Any, Any, SearchResult], prediction: Prediction | None
    ) -> _Request | SearchResult:
        began = time.perf_counter()
        try:
            reached: _Request | SearchResult = search.send(prediction)
        except StopIteration as end:
            reached = end.value
        self._usual_seconds += (time.perf_counter() - began - self._usual_seconds) / 8
        return reached
