"""From questions about positions to answers, for `Player`, the commands, the engines and the agent."""

import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from playmesh.evaluation.questions import Question
from playmesh.games.base import Array, Game, States
from playmesh.games.extensions import Answer, Candidate
from playmesh.games.moves import pick, turns_of
from playmesh.games.turns import Turns
from playmesh.games.units import value_units
from playmesh.learning.methods import playing_plan
from playmesh.models.local import LocalEvaluator, finish
from playmesh.search import policies, tree
from playmesh.search.evaluator import Evaluator, softmax
from playmesh.search.forest import Budget, Findings, Forest, Growth
from playmesh.search.plan import MOST_LEAVES

COLDEST = 1e-3  # a lower temperature is 0


class Inquiry(NamedTuple):
    """A question about one state."""

    state: States
    question: Question
    asked_at: float  # on the monotonic clock
    number: int = 0  # in its call, so that one seed gives each position a draw of its own
    earlier: Growth | None = None  # a position from which `actions` lead here
    actions: Sequence[int] = ()


class Analyst:
    def __init__(
        self,
        game: Game,
        evaluator: Evaluator,
        rng: Generator,
        leaves: int = MOST_LEAVES,
        is_mixed: bool = False,
    ) -> None:
        """If `is_mixed`, it draws from the network's policy, and never searches: that would give it away."""
        self.game, self._rng, self._is_mixed = game, rng, is_mixed
        self._plan_for = functools.partial(playing_plan, game, leaves=leaves)
        self._new_forest = functools.partial(Forest, game, evaluator, rng, self._plan_for)
        self.forest = self._new_forest()

    @classmethod
    def local(cls, evaluator: LocalEvaluator, rng: Generator) -> Self:
        return cls(evaluator.game, evaluator.on_all_cores(), rng, is_mixed=evaluator.is_mixed)

    def start_afresh(self) -> None:
        """Drops every tree, and whatever a failure may have left half done."""
        self.forest = self._new_forest()

    async def begin(self, inquiries: Sequence[Inquiry], turns: Turns | None = None) -> list[Growth]:
        """They can be answered at once, by the bare network. Plant them in `forest` for a search."""
        budgets = [
            Budget(
                0 if self._is_mixed else question.simulations,
                asked_at + question.seconds,
                None if question.seed is None else np.random.default_rng([question.seed, number, 0]),
            )
            for _, question, asked_at, number, *_ in inquiries
        ]
        states = np.concatenate([inquiry.state for inquiry in inquiries], dtype=inquiries[0].state.dtype)
        return await self.forest.seeds(states, turns or turns_of(self.game, states), budgets)

    def answers(
        self, inquiries: Sequence[Inquiry], growths: Sequence[Growth], is_final: bool = True
    ) -> list[Answer]:
        """As far as their searches have got."""
        found, to_game = self.forest.findings(growths), value_units(self.game).to_game
        states = np.concatenate([growth.state for growth in growths], dtype=growths[0].state.dtype)
        names, moves = self.game.action_names(states), found.turns.moves.tolist()
        chosen, values = self._slots(inquiries, found), to_game(found.value).tolist()
        shares, counts = found.policy.tolist(), found.stats.visits.sum(axis=1).tolist()
        candidates = self._candidates(inquiries, growths, found, names)
        return [
            Answer(
                action=names[at][moves[at][chosen[at]]],
                policy={names[at][a]: p for a, p in zip(moves[at], shares[at], strict=True) if a >= 0},
                value=values[at][: found.turns.players[at]],
                version=growth.version,
                simulations=growth.budget.simulations
                if is_final and growth.budget.until == math.inf
                else counts[at],
                reused=growth.reused,
                proven=bool(found.proven[at]),
                candidates=candidates[at],
            )
            for at, growth in enumerate(growths)
        ]

    def _slots(self, inquiries: Sequence[Inquiry], found: Findings) -> Array:
        luck, rows = self._rng.random(len(inquiries)), []
        for at, (_, question, _, number, *_) in enumerate(inquiries):
            is_usual = question.temperature is None or (self._is_mixed and question.is_level)
            rows.append((float(self._is_mixed) if is_usual else question.temperature, question.random_moves))
            if question.seed is not None:
                luck[at] = np.random.default_rng([question.seed, number, 1]).random()
        (temperature, wild), legal = np.array(rows).T[:, :, None], found.turns.legal
        best = np.arange(legal.shape[1]) == found.policy.argmax(axis=1)[:, None]
        warm = softmax(policies.log(found.policy) / np.maximum(temperature, COLDEST), found.policy > 0)
        odds = np.where(temperature < COLDEST, best, warm)
        return pick((1 - wild) * odds + wild * legal / legal.sum(axis=1, keepdims=True), luck)

    def _candidates(
        self, inquiries: Sequence[Inquiry], growths: Sequence[Growth], found: Findings, names: list[list[str]]
    ) -> list[list[Candidate]]:
        listed: list[list[Candidate]] = [[] for _ in growths]
        (visits, values, proven), to_game = found.stats, value_units(self.game).to_game
        lined: list[tuple[Growth, int, Candidate]] = []
        for at, (inquiry, growth) in enumerate(zip(inquiries, growths, strict=True)):
            if not (count := min(inquiry.question.candidates, len(growth.prior))):
                continue
            for slot in np.argsort(-found.policy[at], kind="stable")[:count]:
                name, tries = names[at][action := found.turns.moves[at, slot]], int(visits[at, slot])
                value = to_game(values[at, slot, : found.turns.players[at]]).tolist() if tries else []
                listed[at].append(
                    Candidate(name, tries, float(growth.prior[slot]), value, bool(proven[at, slot]), [name])
                )
                if tries and not self.game.hidden:  # there, the later moves differ from world to world
                    lined.append((growth, action, listed[at][-1]))
        if lined:
            owners, actions, candidates = zip(*lined, strict=True)
            for candidate, line in zip(
                candidates, self.forest.lines(owners, np.array(actions, np.int64)), strict=True
            ):
                candidate.line[:] = line
        return listed

    # With a local evaluator

    def answer_all(self, states: States, question: Question) -> list[Answer]:
        """The positions are searched together, and share the question's time."""
        moves, began, answers = turns_of(self.game, states[:1]).moves.size, time.monotonic(), list[Answer]()
        size = self._plan_for(question.simulations).positions_at_once(
            tree.node_bytes(states.itemsize, moves, self.game.shape.seats)
        )
        size = size if question.seconds == math.inf else len(states)
        for first in range(0, len(states), size):
            part = range(first, min(first + size, len(states)))
            inquiries = [Inquiry(states[at : at + 1], question, began, at) for at in part]
            answers += self._answer_together(inquiries)
        return answers

    def _answer_together(self, inquiries: list[Inquiry]) -> list[Answer]:
        self.start_afresh()
        growths, answers = finish(self.begin(inquiries)), dict[Growth, Answer]()
        asked = dict(zip(growths, inquiries, strict=True))
        if not growths[0].budget.simulations:
            return self.answers(inquiries, growths)
        for growth in growths:
            self.forest.plant(growth)
        while self.forest.growing:
            if done := finish(self.forest.step()):
                answers |= zip(done, self.answers([asked[growth] for growth in done], done), strict=True)
                for growth in done:
                    self.forest.release(growth)
        return [answers[growth] for growth in growths]

    def think(
        self,
        inquiry: Inquiry,
        interval: float = math.inf,
        is_stopped: Callable[[], bool] = lambda: False,
        among: Sequence[int] = (),
    ) -> Iterator[tuple[Growth, Answer]]:
        """Searches one position, perhaps `among` a few actions. Answers at each `interval`, and last.

        The tree is kept for the game's next move.
        """
        turns = turns_of(self.game, inquiry.state)
        turns = turns._replace(moves=np.array([sorted({*among})], np.int16)) if among else turns
        (growth,), due = finish(self.begin([inquiry], turns)), inquiry.asked_at + interval
        if is_planted := growth.budget.simulations > 0:
            self.forest.plant(growth, None if among else inquiry.earlier, inquiry.actions)
            while not (finish(self.forest.step()) or is_stopped()):
                if time.monotonic() >= due:
                    yield growth, self.answers([inquiry], [growth], False)[0]
                    due = time.monotonic() + interval
        (answer,) = self.answers([inquiry], [growth], not is_stopped())
        if is_planted:
            self.forest.release(growth, keep=not among)
        yield growth, answer
