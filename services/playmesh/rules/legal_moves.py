"""The moves in a batch of states as short lists, so that their cost does not follow the action space."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from playmesh.jit import kernel, nogil_kernel
from playmesh.rules.base import Array, States, Status

NO_ACTION = -1


class LegalMoves(NamedTuple):
    """A move's column is its slot. Policies, visits and logits are by slot too."""

    mover: Array  # int8 [n]: a seat, CHANCE or OVER
    moves: Array  # int16 [n, slots]: ascending, then NO_ACTION; there is at least one slot
    players: Array  # int8 [n]

    @classmethod
    def of(cls, status: Status) -> Self:
        return cls(status.mover, _listed(np.asarray(status.legal, bool)), status.players)

    @property
    def legal(self) -> Array:
        """bool [n, slots]"""
        present: Array = self.moves >= 0
        return present

    @property
    def has_choice(self) -> Array:
        return np.asarray((self.moves[:, 1:2] >= 0).any(axis=1))

    @property
    def is_forced(self) -> Array:
        forced: Array = (self.moves[:, 0] >= 0) & ~self.has_choice
        return forced

    def take(self, indexes: Array) -> "LegalMoves":
        return LegalMoves(*(column.take(indexes, axis=0) for column in self))

    def among(self, actions: Sequence[int]) -> "LegalMoves":
        """Of one state: with those legal actions in place of its own, if any are given."""
        return self._replace(moves=np.array([sorted({*actions})], np.int16)) if actions else self

    def as_status(self, actions: int) -> Status:
        legal, (owners, slots) = np.zeros((len(self.mover), actions), bool), np.nonzero(self.legal)
        legal[owners, self.moves[owners, slots]] = True
        return Status(self.mover, legal, self.players)


class WithLegalMoves(ABC):
    """Lists for itself the moves that a player considers. Some legal ones may be missing."""

    @abstractmethod
    def legal_moves(self, states: States) -> LegalMoves: ...

    @abstractmethod
    def advance(self, states: States, actions: Array) -> tuple[States, LegalMoves]:
        """`step`, then play on while there is only one move."""


class WithAdvanceInPlace(ABC):
    """Spares the search two copies of each state."""

    @abstractmethod
    def advance_into(self, states: States, chosen: Array, actions: Array, out: States) -> LegalMoves:
        """`advance` of the `chosen` states."""


def in_slots(moves: Array, slots: Array) -> Array:
    """int64 [n]: each row's action in that slot."""
    return moves[np.arange(len(moves)), slots].astype(np.int64)


def widened(table: Array, slots: int, filling: int = 0) -> Array:
    """With at least that many along its last axis."""
    if table.shape[-1] >= slots:
        return table
    wider = np.full((*table.shape[:-1], slots), filling, table.dtype)
    wider[..., : table.shape[-1]] = table
    return wider


def trimmed(moves: Array) -> Array:
    """Without the slots that no row uses."""
    return np.ascontiguousarray(moves[:, : _widest(moves)])


def by_slot(table: Array, moves: Array) -> Array:
    """float32 [n, slots], from [n, actions]. An empty slot gets 0."""
    table = np.ascontiguousarray(table, np.float32).view()
    table.flags.writeable = False  # as the wire's are, or Numba would compile for both kinds
    return _by_slot(table, moves)


@kernel
def move_counts(moves: Array) -> Array:
    counts = np.zeros(len(moves), np.int32)
    for index in range(len(moves)):
        for slot in range(np.uint64(moves.shape[1])):
            counts[index] += moves[index, slot] >= 0
    return counts


@kernel
def _widest(moves: Array) -> int:
    widest = 1
    for index in range(len(moves)):
        while widest < moves.shape[1] and moves[index, widest] >= 0:
            widest += 1
    return widest


@nogil_kernel
def _by_slot(table: Array, moves: Array) -> Array:
    picked = np.empty(moves.shape, np.float32)
    for index in range(len(moves)):
        for slot in range(moves.shape[1]):
            picked[index, slot] = table[index, moves[index, slot]] if moves[index, slot] >= 0 else 0
    return picked


@nogil_kernel
def _listed(legal: Array) -> Array:
    widest = 1
    for index in range(len(legal)):
        count = 0
        for action in range(legal.shape[1]):
            count += legal[index, action]
        widest = max(widest, count)
    moves = np.full((len(legal), widest), NO_ACTION, np.int16)
    for index in range(len(legal)):
        count = 0
        for action in range(legal.shape[1]):
            if legal[index, action]:
                moves[index, count] = action
                count += 1
    return moves


@kernel
def _insert(row: Array, count: int, action: int) -> int:
    """Among the first `count` of `row`, in order. Returns their new number."""
    at = count
    while at and row[at - 1] > action:
        at -= 1
    if at and row[at - 1] == action:
        return count
    for later in range(count, at, -1):
        row[later] = row[later - 1]
    row[at] = action
    return count + 1


@kernel
def from_lists(actions: Array, counts: Array) -> Array:
    """`LegalMoves.moves`, from each state's `counts` of `actions`, in any order."""
    moves, at = np.full((len(counts), max(counts.max() if len(counts) else 1, 1)), NO_ACTION, np.int16), 0
    for index in range(len(counts)):
        count = 0
        for action in actions[at : at + counts[index]]:
            count = _insert(moves[index], count, action)
        at += counts[index]
    return moves


@kernel
def realigned(numbers: Array, moves: Array, wanted: Array) -> Array:
    """From the slots of `moves` to those of `wanted`, with 0 for a move that has no number."""
    found = np.zeros(wanted.shape, numbers.dtype)
    for index in range(len(moves)):
        at = 0
        for slot in range(wanted.shape[1]):
            while at < moves.shape[1] and 0 <= moves[index, at] < wanted[index, slot]:
                at += 1
            if at < moves.shape[1] and 0 <= moves[index, at] == wanted[index, slot]:
                found[index, slot] = numbers[index, at]
    return found
