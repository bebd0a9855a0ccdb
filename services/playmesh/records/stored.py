"""Finished games as facts, and their replay."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from playmesh.errors import InputError
from playmesh.records import notation
from playmesh.rules.base import OVER, Array, Game, States
from playmesh.rules.extensions import Played
from playmesh.rules.legal_moves import NO_ACTION, LegalMoves

NOBODY = -1
IMPORTED = "imported-"  # begins the id of such a game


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

    def versions(self) -> list[list[int]]:
        """For each game, the first and the last that played; or none, if no move was searched."""
        parts = np.split(self.version, self.searched.sum(axis=1).cumsum()[:-1])
        return [
            [int(part[0]), int(part[-1])] if len(part) and not self.are_imported else [] for part in parts
        ]

    def one(self, index: int) -> "Records":
        first, last = (int(self.searched[:count].sum()) for count in (index, index + 1))
        of_decisions = ("moves", "policy", "value", "weight", "version")
        parts = {
            name: slice(first, last) if name in of_decisions else slice(index, index + 1)
            for name in self._fields
        }
        return Records(*(getattr(self, name)[part] for name, part in parts.items()))

    @property
    def are_imported(self) -> bool:
        """Others played them. Their policy is the move that was made, and their scores may be a verdict."""
        return bool(self.ids) and self.ids[0].startswith(IMPORTED)


def replay(game: Game, records: Records) -> Iterator[tuple[Array, States, LegalMoves]]:
    """For each turn and the end: the games that reach it, their states and turns. Checks every action."""
    try:
        states = game.from_setups([json.loads(setup) for setup in records.setups])
    except (ValueError, RecursionError) as error:
        raise InputError(f"a stored setup is not JSON: {error}") from None
    games = np.arange(len(states))
    for turn in np.pad(records.actions, ((0, 0), (0, 1)), constant_values=NO_ACTION).T:
        going = (actions := turn[games]) != NO_ACTION
        states, legal_moves = notation.going_on(game, states, going)
        legal = (legal_moves.moves == actions[:, None]).any(axis=1)
        # A game that stalled is stored unfinished, with no points.
        is_cut_short = (
            (legal_moves.mover != OVER) & records.scores[games].any(axis=1) & (records.resigned[games] < 0)
        )
        is_cut_short &= not records.are_imported
        for at in np.flatnonzero(going & ~legal):  # as in a record, or a book's opening
            legal[at] = notation.is_accepted(game, states[at : at + 1], int(actions[at]))
        if len(wrong := games[np.where(going, ~legal, is_cut_short)]):
            raise InputError(f"game {records.ids[wrong[0]]} breaks the rules")
        yield games, states, legal_moves
        if not going.any():
            return
        games, states = games[going], game.step(states.compress(going), actions[going])


def as_played(game: Game, records: Records) -> Iterator[Played]:
    names: list[list[str]] = [[] for _ in records.ids]
    lengths = (records.actions != NO_ACTION).sum(axis=1)
    for turn, (games, states, _) in enumerate(replay(game, records)):
        if not len(going := np.flatnonzero(lengths[games] > turn)):
            break
        found = notation.names_of(game, states.take(going), records.actions[games[going], turn])
        for index, name in zip(games[going], found, strict=True):
            names[index].append(name)
    for index, actions in enumerate(names):
        scores, resigned = (
            records.scores[index, : records.players[index]].tolist(),
            int(records.resigned[index]),
        )
        known = scores if any(scores) or not records.are_imported else None
        yield Played(json.loads(records.setups[index]), actions, known, None if resigned < 0 else resigned)
