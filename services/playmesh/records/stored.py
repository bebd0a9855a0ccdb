"""Finished games as facts, and their replay."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from playmesh.errors import InputError
from playmesh.rules.base import OVER, Array, Game, States
from playmesh.rules.legal_moves import NO_ACTION, LegalMoves
from playmesh.rules.moves import legal_moves_of

NOBODY = -1


class Records(NamedTuple):
    """A batch of n games with d searched decisions, in order of game and then of turn."""

    ids: list[str]
    setups: list[str]  # JSON
    players: Array  # int [n]
    actions: Array  # int16 [n, turns]: NO_ACTION after the end
    scores: Array  # float32 [n, seats]
    searched: Array  # bool [n, turns]: False for forced moves and chance
    moves: Array  # int16 [d, slots]: ascending, then NO_ACTION
    policy: Array  # float16 [d, slots]
    value: Array  # float16 [d, seats]: the search's, by seat
    weight: Array  # float16 [d]: in training
    version: Array  # int32 [d]: of the model
    resigned: Array  # int8 [n]: a seat, or NOBODY


def replay(game: Game, records: Records) -> Iterator[tuple[Array, States, LegalMoves]]:
    """For each turn and the end: the games that reach it, their states and turns. Checks every action."""
    try:
        states = game.from_setups([json.loads(setup) for setup in records.setups])
    except (ValueError, RecursionError) as error:
        raise InputError(f"a stored setup is not JSON: {error}") from None
    games = np.arange(len(states))
    for turn in np.pad(records.actions, ((0, 0), (0, 1)), constant_values=NO_ACTION).T:
        legal_moves, actions = legal_moves_of(game, states), turn[games]
        going = actions != NO_ACTION
        legal = (legal_moves.moves == actions[:, None]).any(axis=1)
        # A game that stalled is stored unfinished, with no points.
        is_cut_short = (
            (legal_moves.mover != OVER) & records.scores[games].any(axis=1) & (records.resigned[games] < 0)
        )
        if len(wrong := games[np.where(going, ~legal, is_cut_short)]):
            raise InputError(f"game {records.ids[wrong[0]]} breaks the rules")
        yield games, states, legal_moves
        if not going.any():
            return
        games, states = games[going], game.step(states.compress(going), actions[going])
