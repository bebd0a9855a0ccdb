"""When a seat gives up a lost game. Some games are played out, to learn how lost is lost enough."""

from collections import deque
from typing import Any

import numpy as np

from playmesh.rules.base import Array

PLAYED_OUT = 0.2  # of the games
# Of the games that would be resigned, the share that the resigner would not have lost. The threshold is
# fitted to a sample, so it aims well below the 5% that is promised.
FALSE_SHARE = 0.035
HIGHEST = -0.6  # the value above which nobody resigns
REMEMBERED, FEWEST, REFIT_AFTER = 600, 40, 10  # games
STEPS = np.linspace(HIGHEST, -1, 41)


class Resignation:
    """For two seats. A seat resigns once the search has put its value under `threshold` twice running."""

    def __init__(self, stops: bool) -> None:
        """If it never `stops`, the bare network finishes a decided game, which then still has an end."""
        self.stops, self.threshold = stops, -np.inf
        self.resigned = self.checked = self.wrong = 0  # games since they were last counted
        self._games: deque[tuple[Array, int]] = deque(maxlen=REMEMBERED)
        self._unfitted = 0

    def learn(self, despair: Array, loser: int) -> None:
        """From a game that was played out: `despair_of` each turn, and its loser, or -1 for a draw."""
        # For each threshold, the seat that would have been first to resign, or -1.
        below = despair[:, :, None] < np.append(STEPS, self.threshold)
        first = np.where(below.any(axis=0), below.argmax(axis=0), len(despair))
        resigners = np.where(first.min(axis=0) < len(despair), first.argmin(axis=0), -1)
        self.checked += int(resigners[-1] >= 0)
        self.wrong += int(resigners[-1] not in (-1, loser))
        self._games.append((resigners[:-1], loser))
        self._unfitted += 1
        if self._unfitted >= REFIT_AFTER:
            self._refit()

    def state(self) -> list[Any]:
        games = [[resigners.tolist(), loser] for resigners, loser in self._games]
        return [float(self.threshold), self._unfitted, games]

    def restore(self, state: list[Any]) -> None:
        self.threshold, self._unfitted, games = state
        self._games.extend((np.array(resigners), loser) for resigners, loser in games)

    def _refit(self) -> None:
        resigners, losers = map(np.array, zip(*self._games, strict=True))
        count, wrong = (
            (resigners >= 0).sum(axis=0),
            ((resigners >= 0) & (resigners != losers[:, None])).sum(axis=0),
        )
        safe = STEPS[(count >= FEWEST) & (wrong + 1 <= FALSE_SHARE * count)]
        self.threshold, self._unfitted = safe.max(initial=-np.inf), 0


def despair_of(values: Array, before: Array) -> Array:
    """[..., seats]: the better of a seat's values at two searches running, so that one slip ends no game."""
    higher: Array = np.maximum(values, before)
    return higher
