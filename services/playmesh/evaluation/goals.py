"""Whether a game's seats compete, or share one result."""

import numpy as np
from numpy.random import Generator

from playmesh.evaluation import matches, openings
from playmesh.games.base import OVER, Array, Game, States
from playmesh.games.calibration import random_games
from playmesh.games.units import value_units

GAMES = 16


async def is_shared(game: Game, player: matches.Chooser, rng: Generator) -> bool:
    """True of a game for one, and of a cooperative game: its seats' values are equal, and not always 0.

    Random players may fail in every game, or draw them all. Then the player's own games decide.
    """
    if game.shape.seats == 1:
        return True
    values = _values(game, random_games(game, GAMES, rng)[1])
    if not _differ(values):
        ends = await matches.ends_alone(game, openings.draw(game, GAMES, rng), player, rng)
        values = np.concatenate([values, _values(game, ends.compress(game.status(ends).mover == OVER))])
    return not _differ(values) and bool((abs(value_units(game).to_game(values)) > 1e-6).any())


def _values(game: Game, ends: States) -> Array:
    """An empty seat has the first seat's."""
    if not len(ends):
        return np.empty((0, game.shape.seats))
    values = game.values(ends)
    return np.where(np.arange(game.shape.seats) < game.status(ends).players[:, None], values, values[:, :1])


def _differ(values: Array) -> bool:
    return bool((values != values[:, :1]).any())
