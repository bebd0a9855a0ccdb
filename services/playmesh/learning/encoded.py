"""States as their rows, for the replay window of a game whose own states are Python objects."""

from typing import NoReturn

import numpy as np

from playmesh.rules.base import Array, Game, States


class Encoded(Game):
    """Stands in for the game in training, which only encodes states, and turns them."""

    def __init__(self, game: Game) -> None:
        self._game, self.shape, self.symmetries = game, game.shape, game.symmetries
        # As it is, then each image.
        self.dtype = np.dtype([("rows", np.uint8, (1 + len(game.symmetries), game.shape.features))])

    def of(self, states: States) -> States:
        encoded = np.empty(len(states), self.dtype)
        encoded["rows"][:, 0] = self._game.encode(states)
        for symmetry in range(len(self.symmetries)):
            encoded["rows"][:, 1 + symmetry] = self._game.encode(self._game.transform(states, symmetry))
        return encoded

    def encode(self, states: States) -> Array:
        return np.ascontiguousarray(states["rows"][:, 0])

    def transform(self, states: States, symmetry: int) -> States:
        """Only once."""
        images = states.repeat(1)
        images["rows"][:, 0] = states["rows"][:, 1 + symmetry]
        return images

    def _cannot_play(self, *_arguments: object) -> NoReturn:
        raise TypeError("encoded states cannot be played")

    start = status = step = scores = _cannot_play  # type: ignore[assignment]
