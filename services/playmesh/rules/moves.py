"""Moves that need no player: forced ones, chance's and random ones."""

import numpy as np
from numpy.random import Generator

from playmesh.errors import InputError
from playmesh.rules.base import CHANCE, OVER, Array, Game, States, Status
from playmesh.rules.extensions import extensions_of
from playmesh.rules.legal_moves import LegalMoves, WithAdvanceInPlace, WithLegalMoves, in_slots

TRIALS_AT_ONCE = 1024


def sample(weights: Array, rng: Generator) -> Array:
    """For each row, an index drawn in proportion to its weight."""
    return pick(weights, rng.random(len(weights)))


def pick(weights: Array, uniform: Array) -> Array:
    """The same, by a number from 0 to 1 for each row."""
    running = weights.cumsum(axis=1, dtype=np.float64)
    drawn: Array = (running <= uniform[:, None] * running[:, -1:]).sum(axis=1)
    return drawn


def legal_moves_of(game: Game, states: States) -> LegalMoves:
    return (
        game.legal_moves(states)
        if isinstance(game, WithLegalMoves)
        else _checked(game, game.status(states), len(states))
    )


def _checked(game: Game, status: Status, count: int) -> LegalMoves:
    """The kernels check no bounds, and a user's game may be wrong."""
    if [np.shape(part) for part in status] != [(count,), (count, game.shape.actions), (count,)]:
        raise InputError(f"the status of {game.name} does not fit its shape; run playmesh check-game")
    return LegalMoves.of(status)


def automatic_actions(game: Game, states: States, legal_moves: LegalMoves, rng: Generator) -> Array:
    """Chance's, where it is to move. Elsewhere the first move, which is right if it is forced."""
    actions = legal_moves.moves[:, 0].astype(np.int64)
    if (chance := legal_moves.mover == CHANCE).any():
        actions[chance] = sample(game.chances(states.compress(chance)), rng)
    return actions


def random_actions(
    game: Game, states: States, rng: Generator, legal_moves: LegalMoves | None = None
) -> Array:
    legal_moves = legal_moves or legal_moves_of(game, states)
    actions = in_slots(legal_moves.moves, sample(legal_moves.legal, rng) % legal_moves.moves.shape[1])
    if (chance := legal_moves.mover == CHANCE).any():
        actions[chance] = sample(game.chances(states.compress(chance)), rng)
    return actions


def advance(game: Game, states: States, actions: Array) -> tuple[States, LegalMoves]:
    """`step`, then play on through forced moves."""
    if isinstance(game, WithLegalMoves):
        return game.advance(states, actions)
    if own := extensions_of(game).advance:
        after, status = own.advance(states, actions)
        return after, _checked(game, status, len(after))
    return skip_forced(game, game.step(states, actions))


def advance_into(game: Game, states: States, chosen: Array, actions: Array, out: States) -> LegalMoves:
    """`advance` of the `chosen` states."""
    if isinstance(game, WithAdvanceInPlace):
        return game.advance_into(states, chosen, actions, out)
    after, legal_moves = advance(game, states.take(chosen), actions)
    out.put(np.arange(len(out)), after)  # assignment would copy records field by field, ten times slower
    return legal_moves


def skip_forced(game: Game, states: States) -> tuple[States, LegalMoves]:
    """Changes `states`."""
    legal_moves = first = legal_moves_of(game, states)
    forced = np.arange(len(states))
    for _ in range(game.longest):
        if not (is_forced := legal_moves.is_forced).any():
            break
        forced = forced[is_forced]
        states[forced] = game.step(states[forced], legal_moves.moves[is_forced, 0].astype(np.int64))
        legal_moves = legal_moves_of(game, states[forced])
    return states, first if legal_moves is first else legal_moves_of(game, states)


def endings(game: Game, states: States, moves: Array) -> Array:
    """bool [n, slots]: the `moves` after which the game is over."""
    if own := extensions_of(game).endings:
        return own.endings(states, moves)
    return endings_by_trial(game, states, moves)


def endings_by_trial(game: Game, states: States, moves: Array) -> Array:
    (owners, slots), ends = np.nonzero(moves >= 0), np.zeros(moves.shape, bool)
    for at in range(0, len(owners), TRIALS_AT_ONCE):
        part = owners[at : at + TRIALS_AT_ONCE], slots[at : at + TRIALS_AT_ONCE]
        after = game.step(states.take(part[0]), moves[part].astype(np.int64))
        ends[part] = legal_moves_of(game, after).mover == OVER
    return ends


def play_out(game: Game, states: States, rng: Generator) -> Array:
    """[n, seats]: the values after finishing each game at random."""
    values, games = drawn(game, states), np.arange(len(states))
    for _ in range(game.longest + 1):
        over = (legal_moves := legal_moves_of(game, states)).mover == OVER
        if over.any():
            values[games[over]] = game.values(states.compress(over))
        if over.all():
            break
        games, states = games[~over], states.compress(~over)
        states = game.step(states, random_actions(game, states, rng, legal_moves.take(np.flatnonzero(~over))))
    return values


def drawn(game: Game, states: States) -> Array:
    """[n, seats]: the values of games that stall."""
    seated = np.arange(game.shape.seats) < legal_moves_of(game, states).players[:, None]
    return np.asarray(getattr(game, "__draw__", 0) * seated, np.float32)


def final_scores(game: Game, states: States) -> Array:
    """[n, seats]. A game that is not over has stalled, and nobody scores."""
    scores, over = (
        np.zeros((len(states), game.shape.seats), np.float32),
        legal_moves_of(game, states).mover == OVER,
    )
    if over.any():
        scores[over] = game.scores(states.compress(over))
    return scores
