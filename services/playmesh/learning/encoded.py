"""States as their rows, for the replay window of a game whose own states are Python objects."""

from typing import NoReturn

import numpy as np

from playmesh.games.base import Array, Game, States, Status


class Encoded(Game):
    """Stands in for the game in training, which only looks at states, and turns them."""

    def __init__(self, game: Game) -> None:
        self._game, self.shape, self.symmetries = game, game.shape, game.symmetries
        rows = (
            "rows",
            np.uint8,
            (1 + len(game.symmetries), game.shape.features),
        )  # as it is, then each image
        legal = ("legal", np.bool_, (game.shape.actions,))
        self.dtype = np.dtype([rows, legal, ("mover", np.int8), ("players", np.int8)])

    def of(self, states: States, status: Status) -> States:
        encoded = np.empty(len(states), self.dtype)
        encoded["mover"], encoded["legal"], encoded["players"] = status
        encoded["rows"][:, 0] = self._game.encode(states)
        for symmetry in range(len(self.symmetries)):
            encoded["rows"][:, 1 + symmetry] = self._game.encode(self._game.transform(states, symmetry))
        return encoded

    def status(self, states: States) -> Status:
        return Status(states["mover"], states["legal"], states["players"])

    def encode(self, states: States) -> Array:
        return np.ascontiguousarray(states["rows"][:, 0])

    def transform(self, states: States, symmetry: int) -> States:
        """Only once."""
        images = states.repeat(1)
        images["rows"][:, 0] = states["rows"][:, 1 + symmetry]
        images["legal"] = states["legal"].take(np.argsort(self.symmetries[symmetry]), axis=1)
        return images

    def _cannot_play(self, *_arguments: object) -> NoReturn:
        raise TypeError("encoded states cannot be played")

    start = step = scores = _cannot_play  # type: ignore[assignment]
