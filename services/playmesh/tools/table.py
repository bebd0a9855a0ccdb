"""The options by which `eval` and `play` choose another table of Blob than the run's."""

from typing import NamedTuple

from numpy.random import Generator

from playmesh.errors import InputError
from playmesh.games.base import Game, States
from playmesh.games.blob.game import Blob


class Table(NamedTuple):
    players: int | None = None
    cards: int | None = None
    match: bool = False

    def contests(self, game: Game, count: int, rng: Generator) -> States:
        if isinstance(game, Blob):
            return game.deal_contests(count, *self, rng)
        if self != Table():
            raise InputError("--players, --cards and --match are for Blob")
        return game.contests(count, rng)
