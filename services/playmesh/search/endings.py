"""Moves that end the game, which the search must see however unlikely the network thinks them."""

from typing import NamedTuple

import numpy as np

from playmesh.rules import moves
from playmesh.rules.base import Array, Game, States
from playmesh.rules.legal_moves import LegalMoves
from playmesh.search.evaluator import Prediction
from playmesh.search.tree import SURE

# By which an ending must beat the network's value of its position, to be tried first.
LEAST_GAIN = 0.05


class Endings(NamedTuple):
    """The mover's best way to end the game at once, for each state that has one."""

    owner: Array  # int [k]: the state's index
    slot: Array  # int [k]
    after: States  # [k]
    value: Array  # float32 [k]: for the mover

    def take(self, chosen: Array) -> "Endings":
        return Endings(*(column.compress(chosen) for column in self))

    def wins(self) -> "Endings":
        return self.take(self.value >= SURE)


def best(game: Game, states: States, legal_moves: LegalMoves, among: Array) -> Endings | None:
    """`among` indexes the states to look at, in each of which a seat is to move."""
    if (
        not len(among)
        or not (ends := moves.endings(game, states.take(among), legal_moves.moves[among])).any()
    ):
        return None
    owners, slots = np.nonzero(ends)
    owners = among[owners]
    after = game.step(states.take(owners), legal_moves.moves[owners, slots].astype(np.int64))
    own = game.values(after)[np.arange(len(owners)), legal_moves.mover[owners]]
    order = np.lexsort((-own, owners))
    first = order[np.flatnonzero(np.diff(owners[order], prepend=-1))]
    return Endings(owners[first], slots[first], after.take(first), own[first])


def favour(found: Endings, rows: Array, asked: Array, prediction: Prediction) -> None:
    """Gives an ending half of the prior or more, if it is better than the network expects.

    `rows` are those of `found` in the prediction, and in the moves that were `asked` about.
    """
    better = found.value > prediction.values[rows, 0] + LEAST_GAIN
    rows = rows[better]
    logits = np.where(asked[rows] >= 0, prediction.logits[rows], -np.inf)
    prediction.logits[rows, found.slot[better]] = np.logaddexp.reduce(logits, axis=1)
