"""The arena's CPU time: a match is played a few openings at a time, for as long as that lasts."""

import time
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from playmesh.matches import tables
from playmesh.matches.driver import Match
from playmesh.matches.engines import Engine
from playmesh.rules.base import Array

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


def clock(opponent: tables.Opponent | None = None) -> float:
    """CPU seconds, with an engine's."""
    return time.process_time() + (opponent.seconds if isinstance(opponent, Engine) else 0)


async def play_within(
    account: Account,
    match: Match,
    sides: tuple[tables.Chooser, tables.Opponent],
    rng: Generator,
    most_at_once: float = np.inf,
    is_enough: Callable[[Array], bool] = lambda _tallies: False,
) -> Array:
    """Goes on with the match, for one part at least. Returns all of its tallies."""
    while not match.is_over:
        done, began = len(match.tallies), clock(sides[1])
        part = np.arange(done, int(min(done + min(account.affordable(), most_at_once), match.size)))
        match.add(part, await match.play(part, *sides, rng))
        account.charge(clock(sides[1]) - began, len(part))
        if account.is_spent or is_enough(match.tallies):
            break
    return match.tallies
