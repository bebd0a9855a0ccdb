"""What the two protocols share: the search with its kept tree, its strength, and the clock."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from playmesh.config.sources import Options
from playmesh.models.local import LocalEvaluator
from playmesh.models.source import Source
from playmesh.player import levels
from playmesh.player.analysis import Analyst
from playmesh.player.followed import FollowedGames
from playmesh.player.levels import Limits
from playmesh.player.warm_up import compile_analysis
from playmesh.records import notation
from playmesh.rules.extensions import Answer
from playmesh.rules.moves import legal_moves_of
from playmesh.search.plan import MAX_SIMULATIONS

OVERHEAD = 0.05  # seconds that a move may cost outside the search


def seconds_for(left: float, moves: float, increment: float = 0, overhead: float = OVERHEAD) -> float:
    """For one of the `moves` that `left` must last for. It keeps the overhead of several more in hand."""
    return max(min((left - min(moves, 20) * overhead) / moves + 0.8 * increment, left / 2 - overhead), 0)


class Thinker:
    def __init__(self, evaluator: LocalEvaluator, limit: Limits | None, seed: int | None) -> None:
        """A `limit` holds even where the clock would allow more."""
        self.game, self.version, self.limit = evaluator.game, evaluator.version, limit
        self._evaluator, self._analyst = evaluator, Analyst.local(evaluator, np.random.default_rng(seed))
        self._followed = FollowedGames(self.game)

    @classmethod
    def load(
        cls, options: Options, version: str, simulations: int | None, level: int | None, seed: int | None
    ) -> Self:
        limit = None if simulations is level is None else levels.checked(simulations, level=level)
        return cls(Source.of_command(options).open(version), limit, seed)

    def warm_up(self) -> None:
        compile_analysis(self.game, self._evaluator.is_stochastic)
        list(self.think({}, Limits(32, candidates=1)))

    def for_move(self, seconds: float = math.inf) -> Limits:
        usual = Limits() if seconds == math.inf else Limits(MAX_SIMULATIONS)
        return (self.limit or usual)._replace(seconds=seconds)

    def think(
        self,
        position: Mapping[str, Any],
        limits: Limits,
        asked_at: float | None = None,
        interval: float = math.inf,
        is_stopped: Callable[[], bool] = lambda: False,
        among: Sequence[str] = (),
    ) -> Iterator[Answer]:
        """An answer at each `interval`, and the last."""
        key, request = self._followed.read(position, limits)
        if limits.seconds < math.inf and legal_moves_of(self.game, request.state).is_forced[0]:
            limits = limits._replace(simulations=min(limits.simulations, 1))
        request = request._replace(limits=limits, asked_at=asked_at or request.asked_at)
        actions = [notation.action_named(self.game, request.state, name) for name in among]
        for job, answer in self._analyst.think(request, interval, is_stopped, actions):
            self._followed.remember(key, job)
            yield answer
