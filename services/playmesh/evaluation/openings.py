"""The starts on which players are compared."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from playmesh import plugins
from playmesh.errors import InputError
from playmesh.games.base import CHANCE, OVER, Game, States
from playmesh.games.extensions import WithOpenings
from playmesh.games.moves import random_actions
from playmesh.options import Declared


def draw(game: Game, count: int, rng: Generator, options: Mapping[str, Any] = {}) -> States:
    """[count, games from each]. `options` are the match's, which the game declares."""
    owner = f"a match of {game.name}"
    if not isinstance(game, WithOpenings):
        with Declared(owner, "", {}).given(options):
            return _varied(game, count, rng)[:, None]
    with plugins.blamed_on(owner), Declared.by(game.openings, owner, "", skip=2).given(options) as arguments:
        starts = game.openings(count, rng, **arguments)
    if np.ndim(starts) != 2 or len(starts) != count:
        raise InputError(f"{game.name}: openings() must give states of the shape [count, games in a match]")
    return starts


def for_games(game: Game, games: int, rng: Generator, options: Mapping[str, Any] = {}) -> States:
    """Enough for that many games, since each is played from every seat."""
    (one,) = draw(game, 1, rng, options)
    return draw(game, max(2, math.ceil(games / (len(one) * int(game.status(one).players[0])))), rng, options)


def _varied(game: Game, count: int, rng: Generator) -> States:
    """Unless chance varies them, games open with a few random moves; or all would go the same way."""
    starts = states = game.start(count, rng)
    rolls = 0
    for _ in range(0 if any(game.setups(starts)) else min(4, game.longest // 4)):
        rolls += int((game.status(states).mover == CHANCE).sum())
        if (game.status(states).mover == OVER).any():
            break
        after = game.step(states, random_actions(game, states, rng))
        states = np.where(game.status(after).mover == OVER, states, after)
    # One toss of a coin is not variety enough.
    return starts if rolls > count or (rolls and game.hidden) else states
