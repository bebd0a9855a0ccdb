"""States as their rows, for the replay window of a game whose own states are Python objects."""

import math
from typing import NoReturn

import numpy as np

from playmesh.rules.base import Array, Game, States
from playmesh.rules.legal_moves import NO_ACTION
from playmesh.rules.lists import row_bytes, rows_for, slots_for


class Encoded(Game):
    """Stands in for the game in training, which only encodes states, and turns them."""

    def __init__(self, game: Game) -> None:
        self._game, self.shape, self.symmetries = game, game.shape, game.symmetries
        # As it is, then each image. A row with lists is held as `bytes`, without its padding.
        views = 1 + len(game.symmetries)
        self.dtype = np.dtype(
            [
                ("rows", object, (views,))
                if game.shape.lists
                else ("rows", np.uint8, (views, game.shape.features))
            ]
        )

    def of(self, states: States, moves: Array) -> States:
        encoded = np.empty(len(states), self.dtype)
        encoded["rows"][:, 0] = self._held(states, moves)
        for symmetry, images in enumerate(self.symmetries):
            turned = np.array([*images, NO_ACTION], np.int16)[moves]
            encoded["rows"][:, 1 + symmetry] = self._held(self._game.transform(states, symmetry), turned)
        return encoded

    def _held(self, states: States, moves: Array) -> Array:
        rows = rows_for(self._game, states, moves)
        return rows.view(f"S{rows.shape[1]}")[:, 0].astype(object) if self.shape.lists else rows

    def encode(self, states: States, moves: Array | None = None) -> Array:
        if not (lists := self.shape.lists):
            return np.ascontiguousarray(states["rows"][:, 0])
        rows = states["rows"][:, 0]
        used = math.ceil((max(map(len, rows)) - self.shape.features) / lists.slot_bytes)
        slots = slots_for(lists, max(used, 1 if moves is None else moves.shape[1]), 0)
        return (
            np.asarray(rows.astype(f"S{row_bytes(self.shape, slots)}")).view(np.uint8).reshape(len(rows), -1)
        )

    def transform(self, states: States, symmetry: int) -> States:
        """Only once."""
        images = states.repeat(1)
        images["rows"][:, 0] = states["rows"][:, 1 + symmetry]
        return images

    def _cannot_play(self, *_arguments: object) -> NoReturn:
        raise TypeError("encoded states cannot be played")

    start = status = step = scores = _cannot_play  # type: ignore[assignment]
