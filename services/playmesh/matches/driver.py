"""The one driver of matches. `contest` shares the parts among cores; the arena plays what it can afford."""

import numpy as np
from numpy.random import Generator

from playmesh.matches import openings, tables
from playmesh.matches.openings import Openings
from playmesh.rules.base import Array, Game
from playmesh.stats import tallies


class Match:
    """Its openings may be played in parts, in any order and in any process."""

    def __init__(self, game: Game, starts: Openings, shared: bool) -> None:
        """If the result is `shared` by all seats, each side has a table to itself."""
        self.game, self.openings, self.shared = game, starts, shared
        self.size = len(starts.keys)  # in openings
        self._parts: dict[int, Array] = {}  # tallies, by their first opening

    @property
    def games(self) -> int:
        return self.size * openings.games_in_one(self.game, self.openings.starts, self.shared)

    async def play(
        self,
        part: Array,
        player: tables.Chooser,
        opponent: tables.Opponent,
        rng: Generator,
        recorder: tables.Recorder | None = None,
    ) -> Array:
        """The tallies of those openings, to `add` here or in the process that keeps the score."""
        return await tables.play(
            self.game, self.openings.part(part), player, opponent, rng, self.shared, recorder
        )

    def add(self, part: Array, found: Array) -> None:
        self._parts[int(part[0])] = found

    @property
    def tallies(self) -> Array:
        """So far, in the order of the openings."""
        return np.concatenate([np.empty(0, tallies.TALLY), *(self._parts[at] for at in sorted(self._parts))])

    @property
    def is_over(self) -> bool:
        return len(self.tallies) == self.size
