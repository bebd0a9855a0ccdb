"""A match that is played a few openings at a time, for as long as the arena can afford."""

import time
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from playmesh.evaluation import matches, tallies
from playmesh.evaluation.engines import Engine
from playmesh.evaluation.openings import Openings
from playmesh.games.base import Array, Game

FEWEST_OPENINGS = 4
MOST_GROWTH = 8  # times as many openings as the time before; a small batch overstates their cost


class Account:
    """The CPU seconds that one kind of match may use. It runs into debt, and then sits trials out."""

    def __init__(self) -> None:
        self.credit = 0.0
        self._seconds, self._openings = 0.0, 0  # of the last part

    def grant(self, seconds: float) -> None:
        self.credit = min(self.credit, 0) + seconds

    def affordable(self) -> float:
        """Openings."""
        if not self._openings:
            return FEWEST_OPENINGS if self.credit < np.inf else np.inf
        most = self._openings * min(
            self.credit / self._seconds, MOST_GROWTH if self.credit < np.inf else np.inf
        )
        return max(most, FEWEST_OPENINGS)

    def charge(self, seconds: float, openings: int) -> None:
        self.credit -= seconds
        self._seconds, self._openings = max(seconds, 1e-6), openings

    @property
    def is_spent(self) -> bool:
        """Too little is left to be worth another part."""
        return self.credit < self._seconds / 4


def clock(opponent: matches.Opponent | None = None) -> float:
    """CPU seconds, with an engine's."""
    return time.process_time() + (opponent.seconds if isinstance(opponent, Engine) else 0)


class Pairing:
    def __init__(
        self,
        game: Game,
        openings: Openings,
        player: matches.Chooser,
        opponent: matches.Opponent,
        shared: bool,
    ) -> None:
        self._game, self._openings, self._sides, self._shared = game, openings, (player, opponent), shared
        self.tallies = np.empty(0, tallies.TALLY)

    @property
    def is_over(self) -> bool:
        return len(self.tallies) == len(self._openings.keys)

    async def play(
        self,
        account: Account,
        rng: Generator,
        most_at_once: float = np.inf,
        is_enough: Callable[[Array], bool] = lambda _tallies: False,
    ) -> None:
        """One part at least."""
        while not self.is_over:
            done, began = len(self.tallies), clock(self._sides[1])
            size = int(min(account.affordable(), most_at_once, len(self._openings.keys)))
            part = self._openings.part(slice(done, done + size))
            found = await matches.play(self._game, part, *self._sides, rng, self._shared)
            self.tallies = np.concatenate([self.tallies, found])
            account.charge(clock(self._sides[1]) - began, len(found))
            if account.is_spent or is_enough(self.tallies):
                return
