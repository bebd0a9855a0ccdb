"""Reads out ladders: chases in which every move of the hunter is an atari.

The hunter never plays where its stone has just been captured, so no ko is fought.
"""

import numpy as np

from playmesh.api import Array
from playmesh.games.go.board import BLACK, EMPTY, WHITE

WIDEST = 6  # moves tried in one position
MOST_MOVES = 300  # tried in one reading; after that, or in a line too long, the stones count as free
# Rows of the scratch space. One array serves, since each that is passed to a function has a cost.
PREY, OTHER, REACHED, FOUND, BOARDS = 0, 1, 2, 3, 4
FLOODS = 3  # in the row FOUND, after the liberties


def scratch_for(size: int) -> Array:
    """Each row from BOARDS on is a board; then how many of its moves are left to try; and then those."""
    scratch = np.empty((BOARDS + 5 * size, size * size + 2 + WIDEST), np.int32)
    scratch[REACHED], scratch[FOUND, FLOODS] = 0, 0
    return scratch


def working_moves(stones: Array, neighbours: Array, prey: int, scratch: Array) -> Array:
    """The first moves that catch the group at `prey`, if it has two liberties; or that free it from atari."""
    left = len(stones)
    for point in range(left):
        scratch[BOARDS, point] = stones[point]
    free, size = _flood(scratch, BOARDS, neighbours, prey, PREY)
    _list_moves(scratch, BOARDS, neighbours, free, size)
    moves, count = scratch[BOARDS, left + 1 : left + 1 + scratch[BOARDS, left]].copy(), 0
    for move in moves:
        scratch[BOARDS, left], scratch[BOARDS, left + 1] = 1, move
        if _mover_wins(scratch, neighbours, prey, free == 2):
            moves[count] = move
            count += 1
    return moves[:count]


def _mover_wins(scratch: Array, neighbours: Array, prey: int, hunts: bool) -> bool:
    """Depth first, from the first board and its moves."""
    row, tried, left, colour = BOARDS, 0, len(neighbours) + 1, scratch[BOARDS, prey]
    while tried < MOST_MOVES and row + 1 < len(scratch):
        if scratch[row, left] == 0:  # this side has lost, so the move that led here wins
            if row < BOARDS + 2:
                return row > BOARDS
            row -= 2
            continue
        move, is_hunter = scratch[row, left + scratch[row, left]], hunts == ((row - BOARDS) % 2 == 0)
        scratch[row, left] -= 1
        tried += 1
        if is_hunter and row > BOARDS and scratch[row - 1, move] != EMPTY:
            continue
        if _play(scratch, row, neighbours, move, BLACK + WHITE - colour if is_hunter else colour):
            free, size = _flood(scratch, row + 1, neighbours, prey, PREY)
            if is_hunter or free > 1:
                row += 1
                _list_moves(scratch, row, neighbours, free, size)
    return not hunts


def _list_moves(scratch: Array, row: int, neighbours: Array, free: int, size: int) -> None:
    """For the prey that `_flood` has just found: the ataris on it, or its ways out of one."""
    left, count = len(neighbours) + 1, free if free < 3 else 0
    hunter = BLACK + WHITE - scratch[row, scratch[PREY, 0]]
    scratch[row, left + 1], scratch[row, left + 2] = scratch[FOUND, 0], scratch[FOUND, 1]
    for at in range(2 if free == 2 else 0):  # the hunter must take a liberty that has room beyond it
        if _room(scratch, row, neighbours, scratch[FOUND, at], scratch[FOUND, 1 - at]) > 2:
            scratch[row, left + 1], count = scratch[FOUND, at], count - 1
    for at in range(4 * size if free == 1 else 0):
        near = neighbours[scratch[PREY, at // 4], at % 4]
        if scratch[row, near] != hunter or count == WIDEST or _room(scratch, row, neighbours, near, -1) > 1:
            continue
        if _flood(scratch, row, neighbours, near, OTHER)[0] == 1:
            is_new = True
            for listed in range(count):
                is_new &= scratch[row, left + 1 + listed] != scratch[FOUND, 0]
            scratch[row, left + 1 + count] = scratch[FOUND, 0]
            count += is_new
    scratch[row, left] = count


def _play(scratch: Array, row: int, neighbours: Array, move: int, colour: int) -> bool:
    """Puts the board after a move in the next row. False for a suicide."""
    before, after = scratch[row], scratch[row + 1]
    for point in range(len(before)):
        after[point] = before[point]
    after[move] = colour
    for side in range(4):
        near = neighbours[move, side]
        if after[near] == BLACK + WHITE - colour and not _room(scratch, row + 1, neighbours, near, -1):
            free, size = _flood(scratch, row + 1, neighbours, near, OTHER)
            for at in range(0 if free else size):
                after[scratch[OTHER, at]] = EMPTY
    if _room(scratch, row + 1, neighbours, move, -1):
        return True
    return _flood(scratch, row + 1, neighbours, move, OTHER)[0] > 0


def _room(scratch: Array, row: int, neighbours: Array, point: int, but: int) -> int:
    """The empty points beside one."""
    count = 0
    for side in range(4):
        count += (scratch[row, neighbours[point, side]] == EMPTY) & (neighbours[point, side] != but)
    return count


def _flood(scratch: Array, row: int, neighbours: Array, first: int, into: int) -> tuple[int, int]:
    """Lists and counts a group's liberties and its stones. It stops at the third liberty."""
    scratch[FOUND, FLOODS] += 1
    mark, colour, done, size, free = scratch[FOUND, FLOODS], scratch[row, first], 0, 1, 0
    scratch[into, 0], scratch[REACHED, first] = first, mark
    while done < size and free < 3:
        stone = scratch[into, done]
        for side in range(4):  # with no branches, since they would be guessed wrongly half of the time
            near = neighbours[stone, side]
            is_new, scratch[REACHED, near] = scratch[REACHED, near] != mark, mark
            scratch[FOUND, min(free, 2)], scratch[into, size] = near, near
            free += is_new & (scratch[row, near] == EMPTY)
            size += is_new & (scratch[row, near] == colour)
        done += 1
    return free, size
