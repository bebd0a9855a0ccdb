"""Gives every caller's search a fair turn in each round. Bare moves wait for no round."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from grpc import StatusCode

from playmesh.player.analysis import Analyst, Forecast, SearchRequest
from playmesh.player.followed import FollowedGames
from playmesh.player.levels import Limits
from playmesh.rules.base import Game
from playmesh.rules.extensions import Answer
from playmesh.search.forest import SearchJob
from playmesh_client import RequestError

MAX_WAITING = 2048  # positions, and their playouts
MAX_VERSIONS = 8  # at once, beside the newest
ADMITTED_AT_ONCE = 256
BURST_SECONDS, BURST_PAUSES, BUSY_SHARE = 0.005, 8, 0.4
GRACE_SECONDS = 0.02  # for the round that a timed search is in when its time is up


@dataclass(eq=False)
class _Caller:
    key: bytes
    request: SearchRequest
    interval: float  # between answers
    due: float  # for the next
    news: asyncio.Event = field(default_factory=asyncio.Event)
    outcome: Answer | Exception | None = None  # only the latest, so that a slow reader costs nothing
    is_over: bool = False  # it has its last answer, or has gone

    def tell(self, outcome: Answer | Exception, is_final: bool = True) -> None:
        if not self.is_over:
            self.outcome, self.due, self.is_over = outcome, time.monotonic() + self.interval, is_final
            self.news.set()


class _Lane:
    """The callers who ask for one version. One task admits them, and another runs the rounds."""

    def __init__(self, analyst: Analyst, followed: FollowedGames, on_round: Callable[[int], None]) -> None:
        self._analyst, self._followed, self._on_round = analyst, followed, on_round
        self._arrived: list[_Caller] = []
        self._admitted: dict[SearchJob, _Caller] = {}
        self._searching: dict[SearchJob, _Caller] = {}
        self._tasks: dict[object, asyncio.Task[None]] = {}
        self._calls = 0  # that want a search

    @property
    def is_idle(self) -> bool:
        return all(task.done() for task in self._tasks.values())

    async def forecast(self, request: SearchRequest) -> Forecast:
        return await self._analyst.forecast(request)

    def add(self, callers: Sequence[_Caller]) -> None:
        """Those of one call."""
        if len(self._arrived) >= MAX_WAITING:  # with no inference service, callers come and go unseen
            self._arrived = [other for other in self._arrived if not other.is_over]
        self._arrived += callers
        self._calls += any(caller.request.limits.simulations for caller in callers)
        self._keep_running(self._admit)

    def _keep_running(self, work: Callable[[], Any]) -> None:
        if work not in self._tasks or self._tasks[work].done():
            self._tasks[work] = asyncio.create_task(work())

    async def _let_a_burst_in(self, calls: int) -> None:
        """If several have come since there were that many `calls`, waits a little for the rest.

        gRPC accepts one call in a turn of the event loop. With a batch between the turns, a burst would
        trickle in, and be searched in many small batches.
        """
        for _ in range(BURST_PAUSES if self._calls - calls > 1 else 0):
            calls, began, used = self._calls, time.monotonic(), time.process_time()
            await asyncio.sleep(BURST_SECONDS)
            # Calls that come at their own pace leave the process idle, and then waiting only wastes time.
            is_busy = time.process_time() - used > BUSY_SHARE * (time.monotonic() - began)
            if self._calls == calls or not is_busy or len(self._arrived) >= ADMITTED_AT_ONCE:
                return

    async def _admit(self) -> None:
        while self._arrived:
            calls = self._calls
            callers = [caller for caller in self._arrived[:ADMITTED_AT_ONCE] if not caller.is_over]
            del self._arrived[:ADMITTED_AT_ONCE]
            try:
                jobs = await self._analyst.begin([caller.request for caller in callers]) if callers else []
                now, bare = time.monotonic(), dict[SearchJob, _Caller]()
                for job, caller in zip(jobs, callers, strict=True):
                    is_searched = job.budget.simulations and job.budget.until > now
                    (self._admitted if is_searched else bare)[job] = caller
                    if is_searched and (seconds := job.budget.until - now + GRACE_SECONDS) < math.inf:
                        asyncio.get_running_loop().call_later(seconds, self._answer_late, job, caller)
                if bare:
                    self._on_round(len(bare))
                    self._answer([*bare], bare)
            except Exception as error:  # whatever it is, the callers must hear of it
                for caller in callers:
                    caller.tell(error)
            if self._admitted:
                self._keep_running(self._search)
            await self._let_a_burst_in(calls)

    def _answer_late(self, job: SearchJob, caller: _Caller) -> None:
        """The inference service is slow, or gone."""
        if not caller.is_over:
            self._answer([job], {job: caller})

    async def _search(self) -> None:
        while self._admitted or self._searching:
            admitted, self._admitted, calls = self._admitted, {}, self._calls
            self._searching |= admitted
            try:
                await self._round(admitted)
            except Exception as error:
                for caller in self._searching.values():
                    caller.tell(error)
                self._searching.clear()
                self._analyst.start_afresh()
            await asyncio.sleep(0)  # a round need not have waited for the network
            await self._let_a_burst_in(calls)

    async def _round(self, admitted: dict[SearchJob, _Caller]) -> None:
        forest, searching = self._analyst.forest, self._searching
        for job, caller in admitted.items():
            forest.plant(job, caller.request.earlier, caller.request.actions)
        for job in [job for job, caller in searching.items() if caller.is_over]:
            self._followed.remember(searching.pop(job).key, job)
            forest.release(job, keep=True)
        if not searching:
            return
        self._on_round(len(searching))
        if done := await forest.step():
            self._answer(done, searching)
        for job in done:
            del searching[job]
            forest.release(job, keep=True)
        now = time.monotonic()
        if due := [job for job, caller in searching.items() if caller.due <= now]:
            self._answer(due, searching, is_final=False)

    def _answer(
        self, jobs: Sequence[SearchJob], callers: dict[SearchJob, _Caller], is_final: bool = True
    ) -> None:
        answers = self._analyst.answers([callers[job].request for job in jobs], jobs, is_final)
        for job, answer in zip(jobs, answers, strict=True):
            self._followed.remember(callers[job].key, job)
            callers[job].tell(answer, is_final)


class Scheduler:
    def __init__(
        self, game: Game, analyst_for: Callable[[int | None], Analyst], on_round: Callable[[int], None]
    ) -> None:
        """`analyst_for` takes a version, or None for the newest. `on_round` hears how many share a batch."""
        self._analyst_for, self._on_round = analyst_for, on_round
        self._followed, self._lanes, self._waiting = FollowedGames(game), dict[int | None, _Lane](), 0

    def read(self, position: Any, limits: Limits, number: int = 0) -> tuple[bytes, SearchRequest]:
        return self._followed.read(position, limits, number)

    async def ask(self, read: Sequence[tuple[bytes, SearchRequest]], version: int | None) -> list[Answer]:
        with self._callers(read, version, math.inf) as callers:
            lane, answers = self._lane(version), [await _next_answer(caller) for caller in callers]
            return [
                (await lane.forecast(c.request)).added_to(a) for c, a in zip(callers, answers, strict=True)
            ]

    async def follow(
        self, read: tuple[bytes, SearchRequest], version: int | None, interval: float
    ) -> AsyncGenerator[Answer, None]:
        """Better and better answers, until the budget is spent."""
        with self._callers([read], version, interval) as (caller,):
            forecast = await self._lane(version).forecast(caller.request)
            while caller.news.is_set() or not caller.is_over:
                yield forecast.added_to(await _next_answer(caller))

    @contextlib.contextmanager
    def _callers(
        self, read: Sequence[tuple[bytes, SearchRequest]], version: int | None, interval: float
    ) -> Iterator[list[_Caller]]:
        if self._waiting + (size := sum(1 + request.limits.playouts for _, request in read)) > MAX_WAITING:
            raise RequestError(
                StatusCode.RESOURCE_EXHAUSTED, f"no more than {MAX_WAITING} positions and playouts can wait"
            )
        lane = self._lane(version)
        callers = [_Caller(key, request, interval, request.asked_at + interval) for key, request in read]
        self._waiting += size
        try:
            lane.add(callers)
            yield callers
        finally:
            self._waiting -= size
            for caller in callers:
                caller.is_over = True

    def _lane(self, version: int | None) -> _Lane:
        if version not in self._lanes:
            if version is not None and len(self._lanes.keys() - {None}) >= MAX_VERSIONS:
                idle = [other for other, lane in self._lanes.items() if other is not None and lane.is_idle]
                if not idle:
                    raise RequestError(
                        StatusCode.RESOURCE_EXHAUSTED, f"{MAX_VERSIONS} other versions are in use"
                    )
                del self._lanes[idle[0]]
            self._lanes[version] = _Lane(self._analyst_for(version), self._followed, self._on_round)
        return self._lanes[version]


async def _next_answer(caller: _Caller) -> Answer:
    await caller.news.wait()
    caller.news.clear()
    if isinstance(caller.outcome, Exception):
        raise caller.outcome
    assert caller.outcome
    return caller.outcome
