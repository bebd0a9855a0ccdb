"""What the two protocols share: the search with its kept tree, and its strength."""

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
from playmesh.rules.base import OVER, Array
from playmesh.rules.extensions import Answer
from playmesh.rules.moves import legal_moves_of
from playmesh.search.mates import MateSearch
from playmesh.search.plan import MAX_SIMULATIONS


class Thinker:
    def __init__(self, evaluator: LocalEvaluator, limit: Limits | None, seed: int | None) -> None:
        """A `limit` holds even where the clock would allow more."""
        self.game, self.version, self.limit = evaluator.game, evaluator.version, limit
        self._evaluator, self.analyst = evaluator, Analyst.local(evaluator, np.random.default_rng(seed))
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

    def for_move(self, seconds: float = math.inf, level: Limits | None = None) -> Limits:
        usual = Limits() if seconds == math.inf else Limits(MAX_SIMULATIONS)
        return (level or self.limit or usual)._replace(seconds=seconds)

    def result(self, position: Mapping[str, Any]) -> list[float]:
        """Each seat's value, if the game is over there; else nothing."""
        state = notation.unclaimed(
            self.game, notation.parse(self.game, *notation.parts_of(self.game, position))
        )
        return self.game.values(state)[0].tolist() if self.game.status(state).mover[0] == OVER else []

    def mate(
        self,
        position: Mapping[str, Any],
        moves: int,
        is_stopped: Callable[[int], bool],
        among: Sequence[str] = (),
    ) -> tuple[list[str] | None, int]:
        """As `MateSearch.line`, with the number of positions that it looked at."""
        game, state = self.game, self._followed.read(position, Limits())[1].state
        actions, search = (
            [notation.action_named(game, state, name) for name in among],
            MateSearch(game, is_stopped),
        )
        if (line := search.line(state, legal_moves_of(game, state).among(actions), moves)) is None:
            return None, search.nodes
        names = []
        for action in np.array(line, np.int64)[:, None]:
            names += notation.names_of(game, state, action)
            state = game.step(state, action)
        return names, search.nodes

    def think(
        self,
        position: Mapping[str, Any],
        limits: Limits,
        asked_at: float | None = None,
        interval: float = math.inf,
        is_stopped: Callable[[], bool] = lambda: False,
        among: Sequence[str] = (),
        bans: Array | None = None,
    ) -> Iterator[Answer]:
        """An answer at each `interval`, and the last."""
        key, request = self._followed.read(position, limits)
        if limits.seconds < math.inf and legal_moves_of(self.game, request.state).is_forced[0]:
            limits = limits._replace(simulations=min(limits.simulations, 1))
        request = request._replace(limits=limits, asked_at=asked_at or request.asked_at)
        actions = [notation.action_named(self.game, request.state, name) for name in among]
        for job, answer in self.analyst.think(request, interval, is_stopped, actions, bans):
            self._followed.remember(key, job)
            yield answer
