"""A fixed opponent that looks a few plies ahead, and what it shares with the others."""

import numpy as np
from numpy.random import Generator

from playmesh.errors import InputError
from playmesh.rules.base import CHANCE, OVER, Array, Game, States, Strategy
from playmesh.rules.moves import sample

POSITIONS_AT_ONCE = 64
WON = 1e6  # beyond any heuristic


def in_parts(strategy: Strategy) -> Strategy:
    def choose(states: States, rng: Generator) -> Array:
        starts = range(0, len(states), POSITIONS_AT_ONCE)
        return np.concatenate([strategy(states[at : at + POSITIONS_AT_ONCE], rng) for at in starts])

    return choose


def best_actions(worth: Array, legal: Array, rng: Generator) -> Array:
    """`worth` has a number for each true element of `legal`. Ties are broken at random."""
    table = np.full(legal.shape, -np.inf)
    table[legal] = worth
    return sample(table == table.max(axis=1, keepdims=True), rng)


def minimax(game: Game, depth: int, by_scores: bool) -> Strategy:
    if not (isinstance(depth, int) and depth >= 1) or game.shape.seats != 2 or game.hidden:
        raise InputError(f"{game.name}: Minimax needs two seats, nothing hidden, and 1 or more plies")

    def for_seat_0(states: States, left: int) -> Array:
        status = game.status(states)
        if (status.mover == CHANCE).any():
            raise InputError(f"{game.name}: Minimax cannot play a game with chance")
        worth, over = np.zeros(len(states)), status.mover == OVER
        if by_scores:
            worth += game.scores(states) @ [1, -1]
        # A win is worth more the sooner it comes.
        worth[over] += (WON + left) * (game.values(states.compress(over)) @ [0.5, -0.5])
        if left and not over.all():
            owners, actions = np.nonzero(status.legal)
            sign = 1 - 2 * status.mover.astype(float)
            below = sign[owners] * for_seat_0(game.step(states.take(owners), actions), left - 1)
            worth[~over] = sign[~over] * np.maximum.reduceat(
                below, np.flatnonzero(np.diff(owners, prepend=-1))
            )
        return worth

    def choose(states: States, rng: Generator) -> Array:
        status = game.status(states)
        owners, actions = np.nonzero(status.legal)
        worth = for_seat_0(game.step(states.take(owners), actions), depth - 1)
        return best_actions(worth * (1 - 2 * status.mover[owners]), status.legal, rng)

    return in_parts(choose)
