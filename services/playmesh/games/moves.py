"""Moves that need no player: forced ones, chance's and random ones."""

import numpy as np
from numpy.random import Generator

from playmesh.games.base import CHANCE, OVER, Array, Game, States, Status
from playmesh.games.extensions import WithAdvance, WithEndings
from playmesh.games.units import value_units

TRIAL_CELLS = 2**18  # states x actions at a time


def sample(weights: Array, rng: Generator) -> Array:
    """For each row, an index drawn in proportion to its weight."""
    return pick(weights, rng.random(len(weights)))


def pick(weights: Array, uniform: Array) -> Array:
    """The same, by a number from 0 to 1 for each row."""
    running = weights.cumsum(axis=1, dtype=np.float64)
    drawn: Array = (running <= uniform[:, None] * running[:, -1:]).sum(axis=1)
    return drawn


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
    for _ in range(game.longest):
        if not len(forced):
            break
        states[forced] = game.step(states[forced], status.legal[forced].argmax(axis=1))
        for column, changed in zip(status, game.status(states[forced]), strict=True):
            column[forced] = changed
        forced = forced[status.legal[forced].sum(axis=1) == 1]
    return states, status


def endings(game: Game, states: States) -> Array:
    """bool [n, actions]: the actions after which the game is over."""
    return game.endings(states) if isinstance(game, WithEndings) else endings_by_trial(game, states)


def endings_by_trial(game: Game, states: States) -> Array:
    owners, actions = np.nonzero(game.status(states).legal)
    ends, most = np.zeros((len(states), game.shape.actions), bool), TRIAL_CELLS // game.shape.actions
    for at in range(0, len(owners), most):
        part = owners[at : at + most], actions[at : at + most]
        ends[part] = game.status(game.step(states.take(part[0]), part[1])).mover == OVER
    return ends


def play_out(game: Game, states: States, rng: Generator) -> Array:
    """[n, seats]: the values after finishing each game at random."""
    values, games = drawn(game, states), np.arange(len(states))
    for _ in range(game.longest + 1):
        over = game.status(states).mover == OVER
        if over.any():
            values[games[over]] = game.values(states.compress(over))
        if over.all():
            break
        games, states = games[~over], states.compress(~over)
        states = game.step(states, random_actions(game, states, rng))
    return values


def drawn(game: Game, states: States) -> Array:
    """[n, seats]: the values of games that stall."""
    seated = np.arange(game.shape.seats) < game.status(states).players[:, None]
    return np.asarray(value_units(game).draw * seated, np.float32)


def final_scores(game: Game, states: States) -> Array:
    """[n, seats]. A game that is not over has stalled, and nobody scores."""
    scores, over = np.zeros((len(states), game.shape.seats), np.float32), game.status(states).mover == OVER
    if over.any():
        scores[over] = game.scores(states.compress(over))
    return scores
