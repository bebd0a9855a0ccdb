"""What the two protocols share: the search with its kept tree, its strength, and the clock."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from playmesh.config.sources import Options
from playmesh.evaluation import questions
from playmesh.evaluation.analysis import Analyst
from playmesh.evaluation.followed import FollowedGames
from playmesh.evaluation.questions import Question
from playmesh.evaluation.warm_up import compile_analysis
from playmesh.games import notation
from playmesh.games.extensions import Answer
from playmesh.games.moves import turns_of
from playmesh.models.local import LocalEvaluator
from playmesh.models.source import Source
from playmesh.search.plan import MAX_SIMULATIONS

OVERHEAD = 0.05  # seconds that a move may cost outside the search


def seconds_for(left: float, moves: float, increment: float = 0, overhead: float = OVERHEAD) -> float:
    """For one of the `moves` that `left` must last for. It keeps the overhead of several more in hand."""
    return max(min((left - min(moves, 20) * overhead) / moves + 0.8 * increment, left / 2 - overhead), 0)


class Thinker:
    def __init__(self, evaluator: LocalEvaluator, limit: Question | None, seed: int | None) -> None:
        """A `limit` holds even where the clock would allow more."""
        self.game, self.version, self.limit = evaluator.game, evaluator.version, limit
        self._evaluator, self._analyst = evaluator, Analyst.local(evaluator, np.random.default_rng(seed))
        self._followed = FollowedGames(self.game)

    @classmethod
    def load(
        cls, options: Options, version: str, simulations: int | None, level: int | None, seed: int | None
    ) -> Self:
        limit = None if simulations is level is None else questions.checked(simulations, level=level)
        return cls(Source.of_command(options).open(version), limit, seed)

    def warm_up(self) -> None:
        compile_analysis(self.game, self._evaluator.is_mixed)
        list(self.think({}, Question(32, candidates=1)))

    def for_move(self, seconds: float = math.inf) -> Question:
        usual = Question() if seconds == math.inf else Question(MAX_SIMULATIONS)
        return (self.limit or usual)._replace(seconds=seconds)

    def think(
        self,
        position: Mapping[str, Any],
        question: Question,
        asked_at: float | None = None,
        interval: float = math.inf,
        is_stopped: Callable[[], bool] = lambda: False,
        among: Sequence[str] = (),
    ) -> Iterator[Answer]:
        """An answer at each `interval`, and the last."""
        key, inquiry = self._followed.read(position, question)
        if question.seconds < math.inf and turns_of(self.game, inquiry.state).is_forced[0]:
            question = question._replace(simulations=min(question.simulations, 1))
        inquiry = inquiry._replace(question=question, asked_at=asked_at or inquiry.asked_at)
        actions = [notation.action_named(self.game, inquiry.state, name) for name in among]
        for growth, answer in self._analyst.think(inquiry, interval, is_stopped, actions):
            self._followed.remember(key, growth)
            yield answer
