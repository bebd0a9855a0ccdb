"""Moves that need no player: forced ones, chance's and random ones."""

import numpy as np
from numpy.random import Generator

from playmesh.errors import InputError
from playmesh.games.base import CHANCE, OVER, Array, Game, States, Status
from playmesh.games.extensions import WithAdvance


def sample(weights: Array, rng: Generator) -> Array:
    """For each row, an index drawn in proportion to its weight."""
    running = weights.cumsum(axis=1, dtype=np.float64)
    drawn: Array = (running <= rng.random((len(weights), 1)) * running[:, -1:]).sum(axis=1)
    return drawn


def too_long(game: Game) -> InputError:
    return InputError(
        f"a game of {game.name} went past its `longest`, {game.longest}; run playmesh check-game"
    )


def random_actions(game: Game, states: States, rng: Generator) -> Array:
    status = game.status(states)
    actions = sample(status.legal, rng)
    if (chance := status.mover == CHANCE).any():
        actions[chance] = sample(game.chances(states.compress(chance)), rng)
    return actions


def advance(game: Game, states: States, actions: Array) -> tuple[States, Status]:
    """`step`, then play on through forced moves."""
    if isinstance(game, WithAdvance):
        return game.advance(states, actions)
    return skip_forced(game, game.step(states, actions))


def skip_forced(game: Game, states: States) -> tuple[States, Status]:
    """Changes `states`."""
    status = Status(*map(np.array, game.status(states)))  # copies, which are changed below
    forced = np.flatnonzero(status.legal.sum(axis=1) == 1)
    for _ in range(game.longest + 1):
        if not len(forced):
            return states, status
        states[forced] = game.step(states[forced], status.legal[forced].argmax(axis=1))
        for column, changed in zip(status, game.status(states[forced]), strict=True):
            column[forced] = changed
        forced = forced[status.legal[forced].sum(axis=1) == 1]
    raise too_long(game)


def play_out(game: Game, states: States, rng: Generator) -> States:
    """Finish each game at random."""
    ended, games = states.copy(), np.arange(len(states))
    for _ in range(game.longest + 1):
        status = game.status(states)
        over = status.mover == OVER
        ended.put(games[over], states.compress(over))
        if over.all():
            return ended
        games, states = games[~over], states.compress(~over)
        states = game.step(states, random_actions(game, states, rng))
    raise too_long(game)
