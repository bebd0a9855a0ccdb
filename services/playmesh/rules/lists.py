"""Writes active features and move features at the end of rows, as `Lists` describes."""

from typing import NamedTuple, Protocol, cast

import numpy as np
from numpy.random import Generator

from playmesh.jit import nogil_kernel
from playmesh.rules.base import ONE, Array, Game, Lists, Shape, States

SLOT_STEP = 4  # widths then repeat, and only requests of one width can share a call


class Active(NamedTuple):
    """The active features of n states."""

    features: Array  # int32 [n, at least the most that any has]: in each row, only the first `counts`
    counts: Array  # int32 [n]

    def padded(self) -> Array:
        """In order, after a -1 for each that a state lacks."""
        table = self.features[:, : self.counts.max(initial=1)]
        return np.sort(np.where(np.arange(table.shape[1]) < self.counts[:, None], table, -1), axis=1)


class _Listing(Protocol):
    def encode(self, states: States, moves: Array) -> Array: ...


def rows_for(game: Game, states: States, moves: Array) -> Array:
    """As `game.encode`. If the rows have lists, their slots are those of `moves`."""
    return cast(_Listing, game).encode(states, moves) if game.shape.lists else game.encode(states)


def slots_for(lists: Lists, moves: int, active: int) -> int:
    slots = max(moves, -(-active // max(lists.per_slot, 1)))
    return slots + -slots % SLOT_STEP


def row_bytes(shape: Shape, moves: float) -> int:
    """About how many, with so many legal moves."""
    return shape.features + (round(moves) * shape.lists.slot_bytes if shape.lists else 0)


def policy_width(shape: Shape, rows: Array) -> int:
    return (int(rows.shape[1]) - shape.features) // shape.lists.slot_bytes if shape.lists else shape.actions


def policy_columns(shape: Shape, moves: Array) -> Array:
    """For `moves`, which the rows were made with. An empty slot stays negative."""
    return np.where(moves < 0, moves, np.arange(moves.shape[1])) if shape.lists else moves


def written(lists: Lists, dense: Array, moves: Array, described: Array, active: Active) -> Array:
    """uint8: whole rows, from their `dense` bytes. `described` is int32 [n, slots, `per_move`]."""
    slots, start = slots_for(lists, moves.shape[1], int(active.counts.max(initial=0))), dense.shape[1]
    rows = np.zeros((len(dense), start + slots * lists.slot_bytes), np.uint8)
    rows[:, :start] = dense
    _write(rows, start, moves, described, *active, int(bool(lists.actions)), lists.per_slot, lists.digits)
    return rows


@nogil_kernel
def _write(
    rows: Array,
    start: int,
    moves: Array,
    described: Array,
    active: Array,
    counts: Array,
    named: int,
    per_slot: int,
    digits: int,
) -> None:
    per_move = described.shape[2]
    numbers = named + per_move + per_slot
    for index in range(len(rows)):
        count = 0
        while count < moves.shape[1] and moves[index, count] >= 0:
            count += 1
        # Unsigned indexes spare the check for one that counts from the end.
        row, step = np.uint64(index), np.uint64(numbers * digits)
        for digit in range(digits):
            first, shift = start + digit * numbers, 8 * digit
            for slot in range(np.uint64(count * named)):
                rows[row, np.uint64(first) + slot * step] = moves[row, slot] + 1 >> shift
            for place in range(per_move):
                at = np.uint64(first + named + place)
                for slot in range(np.uint64(count)):
                    rows[row, at + slot * step] = described[row, slot, np.uint64(place)] + 1 >> shift
            for place in range(per_slot):
                at = np.uint64(first + named + per_move + place)
                for listed in range(place, counts[index], per_slot):
                    rows[row, at] = active[row, np.uint64(listed)] + 1 >> shift
                    at += step


def read(shape: Shape, rows: Array) -> Array:
    """int32 [n, numbers in a slot, slots], as they are written. One that is too high becomes the highest."""
    assert shape.lists
    numbers = np.empty((len(rows), shape.lists.numbers, policy_width(shape, rows)), np.int32)
    _read(
        np.ascontiguousarray(rows), shape.features, np.array(shape.lists.limits), shape.lists.digits, numbers
    )
    return numbers


@nogil_kernel
def _read(rows: Array, start: int, limits: Array, digits: int, numbers: Array) -> None:
    count, step = np.uint64(len(limits)), np.uint64(len(limits) * digits)
    for row in range(np.uint64(len(rows))):
        for place in range(count):
            for slot in range(np.uint64(numbers.shape[2])):
                at = np.uint64(start) + slot * step + place
                number = np.int64(rows[row, at])
                number |= np.int64(rows[row, at + count]) << 8 if digits > 1 else 0
                number |= np.int64(rows[row, at + count + count]) << 16 if digits > 2 else 0
                numbers[row, place, slot] = min(number, limits[place])


@nogil_kernel
def first_outside(table: Array, counts: Array, limit: int) -> tuple[bool, int]:
    """Whether any of each row's first `counts` is negative or reaches the limit, and if so which."""
    for index in range(len(table)):
        highest = np.uint32(0)
        for at in range(np.uint64(counts[index])):
            highest = max(highest, np.uint32(table[index, at]))
        if highest >= limit:
            return True, int(np.int32(highest))
    return False, 0


def made_up_rows(shape: Shape, count: int, rng: Generator) -> Array:
    """For trying a network without the game's kernels, which may still be compiling."""
    dense = (ONE * rng.integers(3, size=(count, shape.features))).astype(np.uint8)
    if not (lists := shape.lists):
        return dense
    numbers = 1 + rng.integers(lists.limits, size=(count, 2 * SLOT_STEP, 1, lists.numbers))
    digits = numbers >> 8 * np.arange(lists.digits)[:, None]
    return np.hstack([dense, digits.astype(np.uint8).reshape(count, -1)])
