"""Whether a game's seats compete, or share one result."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from playmesh.encoding.calibration import random_games
from playmesh.encoding.units import value_units
from playmesh.matches import openings, tables
from playmesh.rules.base import OVER, Array, Game, States

GAMES = 16


async def is_shared(game: Game, players: Sequence[tables.Chooser], rng: Generator) -> bool | None:
    """True of a game for one, and of a cooperative game: its seats' values are equal, and not always 0.

    Random play may fail in every game, or draw them all. Then the players' own games decide, if they can.
    """
    if game.shape.seats == 1:
        return True
    values = _values(game, random_games(game, GAMES, rng)[1])
    for player in () if _differ(values) else players:
        starts = openings.draw(game, GAMES, rng, shared=True)
        ends = await tables.ends_alone(game, starts, player, rng)
        values = np.concatenate([values, _values(game, ends.compress(game.status(ends).mover == OVER))])
    return False if _differ(values) else bool((abs(value_units(game).to_game(values)) > 1e-6).any()) or None


def _values(game: Game, ends: States) -> Array:
    """An empty seat has the first seat's."""
    if not len(ends):
        return np.empty((0, game.shape.seats))
    values = game.values(ends)
    return np.where(np.arange(game.shape.seats) < game.status(ends).players[:, None], values, values[:, :1])


def _differ(values: Array) -> bool:
    return bool((values != values[:, :1]).any())
