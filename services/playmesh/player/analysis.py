"""From questions about positions to answers, for `Player`, the commands, the engines and the agent."""

import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from playmesh.encoding.units import value_units
from playmesh.models.local import LocalEvaluator, finish
from playmesh.player.levels import Limits
from playmesh.rules import territory
from playmesh.rules.base import Array, Game, States
from playmesh.rules.extensions import Answer, Candidate
from playmesh.rules.legal_moves import LegalMoves
from playmesh.rules.moves import legal_moves_of, pick
from playmesh.search import policies, tree
from playmesh.search.evaluator import Evaluator
from playmesh.search.forest import Budget, Findings, Forest, SearchJob
from playmesh.search.plan import MOST_LEAVES, playing_plan
from playmesh.search.playouts import Playouts


class SearchRequest(NamedTuple):
    """A question about one state."""

    state: States
    limits: Limits
    asked_at: float  # on the monotonic clock
    number: int = 0  # in its call, so that one seed gives each position a draw of its own
    earlier: SearchJob | None = None  # a position from which `actions` lead here
    actions: Sequence[int] = ()


class Forecast(NamedTuple):
    """The part of an `Answer` that comes from playouts."""

    lead: list[float]
    ownership: dict[str, float]

    def added_to(self, answer: Answer) -> Answer:
        return replace(answer, lead=self.lead, ownership=self.ownership) if self.lead else answer


class Analyst:
    def __init__(
        self,
        game: Game,
        evaluator: Evaluator,
        rng: Generator,
        leaves: int = MOST_LEAVES,
        is_stochastic: bool = False,
    ) -> None:
        """If `is_stochastic`, it draws from the network's policy. A search would make it predictable."""
        self.game, self._rng, self._is_stochastic = game, rng, is_stochastic
        self.playouts = functools.partial(Playouts, game, evaluator)
        self._plan_for = functools.partial(playing_plan, game, leaves=leaves)
        self._new_forest = functools.partial(Forest, game, evaluator, rng, self._plan_for)
        self.forest = self._new_forest()

    @classmethod
    def local(cls, evaluator: LocalEvaluator, rng: Generator) -> Self:
        return cls(evaluator.game, evaluator.on_all_cores(), rng, is_stochastic=evaluator.is_stochastic)

    def start_afresh(self) -> None:
        """Drops every tree, and whatever a failure may have left half done."""
        self.forest = self._new_forest()

    async def begin(
        self, requests: Sequence[SearchRequest], legal_moves: LegalMoves | None = None
    ) -> list[SearchJob]:
        """They can be answered at once, by the bare network. Plant them in `forest` for a search."""
        budgets = [
            Budget(
                0 if self._is_stochastic else limits.simulations,
                asked_at + limits.seconds,
                None if limits.seed is None else np.random.default_rng([limits.seed, number, 0]),
            )
            for _, limits, asked_at, number, *_ in requests
        ]
        states = np.concatenate([request.state for request in requests], dtype=requests[0].state.dtype)
        return await self.forest.seeds(states, legal_moves or legal_moves_of(self.game, states), budgets)

    async def forecast(self, request: SearchRequest) -> Forecast:
        if not (limits := request.limits).playouts:
            return Forecast([], {})
        rng = self._rng if limits.seed is None else np.random.default_rng([limits.seed, request.number, 2])
        leads, ownership = await self.playouts(request.state, limits.playouts, rng).finish()
        cells = territory.cells(self.game) if ownership.size else []
        return Forecast(
            leads.mean(axis=0).tolist(), dict(zip(cells, ownership.mean(axis=0).tolist(), strict=True))
        )

    def answers(
        self, requests: Sequence[SearchRequest], jobs: Sequence[SearchJob], is_final: bool = True
    ) -> list[Answer]:
        """As far as their searches have got."""
        found, to_game = self.forest.findings(jobs), value_units(self.game).to_game
        states = np.concatenate([job.state for job in jobs], dtype=jobs[0].state.dtype)
        names, moves = self.game.action_names(states), found.legal_moves.moves.tolist()
        chosen, values = self._slots(requests, found), to_game(found.value).tolist()
        shares, counts = found.policy.tolist(), found.stats.visits.sum(axis=1).tolist()
        candidates = self._candidates(requests, jobs, found, names)
        return [
            Answer(
                action=names[at][moves[at][chosen[at]]],
                policy={names[at][a]: p for a, p in zip(moves[at], shares[at], strict=True) if a >= 0},
                value=values[at][: found.legal_moves.players[at]],
                version=job.version,
                simulations=job.budget.simulations
                if is_final and job.budget.until == math.inf
                else counts[at],
                reused=job.reused,
                proven=bool(found.proven[at]),
                candidates=candidates[at],
            )
            for at, job in enumerate(jobs)
        ]

    def _slots(self, requests: Sequence[SearchRequest], found: Findings) -> Array:
        luck, rows = self._rng.random(len(requests)), []
        for at, (_, limits, _, number, *_) in enumerate(requests):
            is_usual = limits.temperature is None or (self._is_stochastic and limits.is_level)
            rows.append((float(self._is_stochastic) if is_usual else limits.temperature, limits.random_moves))
            if limits.seed is not None:
                luck[at] = np.random.default_rng([limits.seed, number, 1]).random()
        (temperature, wild), legal = np.array(rows).T[:, :, None], found.legal_moves.legal
        odds = policies.tempered(found.policy, temperature)
        return pick((1 - wild) * odds + wild * legal / legal.sum(axis=1, keepdims=True), luck)

    def _candidates(
        self,
        requests: Sequence[SearchRequest],
        jobs: Sequence[SearchJob],
        found: Findings,
        names: list[list[str]],
    ) -> list[list[Candidate]]:
        listed: list[list[Candidate]] = [[] for _ in jobs]
        (visits, values, proven), to_game = found.stats, value_units(self.game).to_game
        lined: list[tuple[SearchJob, int, Candidate]] = []
        for at, (request, job) in enumerate(zip(requests, jobs, strict=True)):
            if not (count := min(request.limits.candidates, len(job.prior))):
                continue
            for slot in np.argsort(-found.policy[at], kind="stable")[:count]:
                name, tries = names[at][action := found.legal_moves.moves[at, slot]], int(visits[at, slot])
                value = to_game(values[at, slot, : found.legal_moves.players[at]]).tolist() if tries else []
                listed[at].append(
                    Candidate(name, tries, float(job.prior[slot]), value, bool(proven[at, slot]), [name])
                )
                if tries and not self.game.hidden:  # there, the later moves differ from world to world
                    lined.append((job, action, listed[at][-1]))
        if lined:
            owners, actions, candidates = zip(*lined, strict=True)
            for candidate, line in zip(
                candidates, self.forest.lines(owners, np.array(actions, np.int64)), strict=True
            ):
                candidate.line[:] = line
        return listed

    # With a local evaluator

    def answer_all(self, states: States, limits: Limits) -> list[Answer]:
        """The positions are searched together, and share the question's time."""
        moves, began, answers = (
            legal_moves_of(self.game, states[:1]).moves.size,
            time.monotonic(),
            list[Answer](),
        )
        size = self._plan_for(limits.simulations).positions_at_once(
            tree.node_bytes(states.itemsize, moves, self.game.shape.seats)
        )
        size = size if limits.seconds == math.inf else len(states)
        for first in range(0, len(states), size):
            part = range(first, min(first + size, len(states)))
            requests = [SearchRequest(states[at : at + 1], limits, began, at) for at in part]
            for request, answer in zip(requests, self._answer_together(requests), strict=True):
                answers.append(finish(self.forecast(request)).added_to(answer))
        return answers

    def _answer_together(self, requests: list[SearchRequest]) -> list[Answer]:
        self.start_afresh()
        jobs, answers = finish(self.begin(requests)), dict[SearchJob, Answer]()
        asked = dict(zip(jobs, requests, strict=True))
        if not jobs[0].budget.simulations:
            return self.answers(requests, jobs)
        for job in jobs:
            self.forest.plant(job)
        while self.forest.growing:
            if done := finish(self.forest.step()):
                answers |= zip(done, self.answers([asked[job] for job in done], done), strict=True)
                for job in done:
                    self.forest.release(job)
        return [answers[job] for job in jobs]

    def think(
        self,
        request: SearchRequest,
        interval: float = math.inf,
        is_stopped: Callable[[], bool] = lambda: False,
        among: Sequence[int] = (),
        bans: Array | None = None,
    ) -> Iterator[tuple[SearchJob, Answer]]:
        """Searches one position, perhaps `among` a few actions. Answers at each `interval`, and last.

        The tree is kept for the game's next move, unless it was restricted. `bans` are as in `NodePool`.
        """
        forecast, is_whole = finish(self.forecast(request)), not among and bans is None
        if request.limits.playouts:  # which come on top of the budget
            request = request._replace(asked_at=time.monotonic())
        self.forest.bans = bans
        legal_moves = legal_moves_of(self.game, request.state).among(among)
        (job,), due = finish(self.begin([request], legal_moves)), request.asked_at + interval
        if is_planted := job.budget.simulations > 0:
            self.forest.plant(job, request.earlier if is_whole else None, request.actions)
            while not (finish(self.forest.step()) or is_stopped()):
                if time.monotonic() >= due:
                    yield job, forecast.added_to(self.answers([request], [job], False)[0])
                    due = time.monotonic() + interval
        (answer,) = self.answers([request], [job], not is_stopped())
        if is_planted:
            self.forest.release(job, keep=is_whole)
        yield job, forecast.added_to(answer)
