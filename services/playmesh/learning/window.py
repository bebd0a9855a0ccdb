"""The replay window."""

import numpy as np
from numpy.random import Generator

from playmesh.games.base import Game
from playmesh.learning.encoded import Encoded
from playmesh.learning.examples import Examples


def holds_rows(game: Game) -> bool:
    """In place of states, which are otherwise the smaller."""
    return bool(game.start(1, np.random.default_rng(0)).dtype.hasobject)


def example_bytes(game: Game) -> int:
    state = Encoded(game).dtype if holds_rows(game) else game.start(1, np.random.default_rng(0)).dtype
    return int(state.itemsize + 2 * game.shape.actions + 4 * game.shape.seats + 2)


class ReplayWindow:
    """A ring that holds the newest `capacity` examples."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._ring: Examples | None = None
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, examples: Examples) -> None:
        if self._ring is None:
            self._ring = Examples(*(np.empty((self._capacity, *c.shape[1:]), c.dtype) for c in examples))
        count = min(len(examples.states), self._capacity)
        places = np.arange(self._added, self._added + count) % self._capacity
        for ring, column in zip(self._ring, examples, strict=True):
            ring[places] = column[len(column) - count :]
        self._added += count

    def draw(self, count: int, among_newest: int, rng: Generator) -> Examples:
        assert self._ring is not None
        ages = rng.integers(min(among_newest, len(self)), size=count)
        return self._ring.take((self._added - 1 - ages) % self._capacity)
