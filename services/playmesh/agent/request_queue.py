"""Searches concurrent callers' positions together."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from grpc import StatusCode

from playmesh.evaluation.player import AsyncPlayer
from playmesh.games.base import Game, States
from playmesh.games.extensions import Answer
from playmesh.games.moves import turns_of
from playmesh.learning.methods import LEAVES, playing_plan
from playmesh.search import tree
from playmesh.search.evaluator import Evaluator
from playmesh_client import RequestError

MAX_WAITING = 2048
MAX_SEARCHES = 16  # at once
# With few searches per budget, callers pile up into batches, and long searches cannot crowd out short ones.
SEARCHES_PER_BUDGET = 2


class _Question(NamedTuple):
    state: States
    simulations: int
    deadline: float
    answer: "asyncio.Future[Answer]"


class RequestQueue:
    def __init__(
        self,
        game: Game,
        evaluator_until: Callable[[float], Evaluator],
        on_search: Callable[[int], None],
        leaves: int = LEAVES,
        is_mixed: bool = False,
    ) -> None:
        """`evaluator_until` gives an evaluator with that deadline. `on_search` hears each batch's size."""
        self._game, self._evaluator_until, self._on_search = game, evaluator_until, on_search
        self._leaves, start = leaves, game.start(1, np.random.default_rng(0))
        self._node_bytes = tree.node_bytes(start.itemsize, turns_of(game, start).moves.size, game.shape.seats)
        self._waiting: list[_Question] = []  # oldest first
        self._running: dict[asyncio.Task[None], int] = {}  # each search's budget
        self._rng, self.is_mixed = np.random.default_rng(), is_mixed

    async def ask(self, state: States, simulations: int, deadline: float) -> Answer:
        if len(self._waiting) >= MAX_WAITING:
            self._start_searches()
        if len(self._waiting) >= MAX_WAITING:
            raise RequestError(StatusCode.RESOURCE_EXHAUSTED, f"{MAX_WAITING} positions are already waiting")
        loop = asyncio.get_running_loop()
        self._waiting.append(question := _Question(state, simulations, deadline, loop.create_future()))
        loop.call_soon(self._start_searches)
        return await question.answer

    def _start_searches(self) -> None:
        self._waiting = [question for question in self._waiting if not question.answer.done()]
        while len(self._running) < MAX_SEARCHES:
            busy = Counter(self._running.values())
            first = next((q for q in self._waiting if busy[q.simulations] < SEARCHES_PER_BUDGET), None)
            if first is None:
                return
            same = [question for question in self._waiting if question.simulations == first.simulations]
            group = same[: playing_plan(self._game, first.simulations).positions_at_once(self._node_bytes)]
            taken = {question.answer for question in group}
            self._waiting = [question for question in self._waiting if question.answer not in taken]
            self._start(group)

    def _start(self, group: list[_Question]) -> None:
        task = asyncio.create_task(self._search(group))
        self._running[task] = group[0].simulations
        unanswered = {question.answer for question in group}

        def stop_if_unwanted(answer: "asyncio.Future[Answer]") -> None:
            unanswered.discard(answer)
            if not unanswered:
                task.cancel()

        def make_room(_task: object) -> None:
            del self._running[task]
            self._start_searches()

        for answer in unanswered:
            answer.add_done_callback(stop_if_unwanted)
        task.add_done_callback(make_room)

    async def _search(self, group: list[_Question]) -> None:
        self._on_search(len(group))
        # The search is of use until the last of its callers gives up.
        evaluator = self._evaluator_until(max(question.deadline for question in group))
        states = np.concatenate([question.state for question in group])
        try:
            answers = await AsyncPlayer(
                self._game, evaluator, self._rng, self._leaves, self.is_mixed
            ).answers(states, group[0].simulations)
        except Exception as error:  # whatever it is, the callers must hear of it
            for question in group:
                if not question.answer.done():
                    question.answer.set_exception(error)
            return
        for question, answer in zip(group, answers, strict=True):
            if not question.answer.done():
                question.answer.set_result(answer)

    async def ask_for_time(
        self, state: States, seconds: float, most: int, deadline: float
    ) -> tuple[Answer, int]:
        """Search with ever larger budgets, and return the last that finished in time, with its size.

        Budgets are powers of four, so that callers with different times can still share searches.
        """
        now = time.monotonic()
        end = min(now + seconds, now + 0.8 * (deadline - now))  # the answer still has to travel
        best, simulations = (await self.ask(state, 0, deadline), 0), min(64, most)
        try:
            async with asyncio.timeout(end - time.monotonic()):
                while simulations > best[1]:
                    best = await self.ask(state, simulations, end), simulations
                    simulations = min(4 * simulations, most)
        except TimeoutError:
            pass
        except RequestError as error:
            if error.code not in (StatusCode.DEADLINE_EXCEEDED, StatusCode.RESOURCE_EXHAUSTED):
                raise
        return best
