"""What the network sees of a Go position, from the mover's side. docs/go.md lists it.

Sets of points are bitboards, as in `bitboards`.
"""

from typing import Any

import numpy as np

from playmesh.api import Array
from playmesh.games.go import ladders
from playmesh.games.go.bitboards import beside, group_of, lowest, point_of, reached_from, with_three_beside
from playmesh.games.go.board import BLACK, WHITE

Position = Any  # an instance of `game.Go`, which imports this module

# Planes that come in pairs have the mover's first.
STONES, LIBERTIES, AREA, BANNED, AFTER, THEIR_ATARI, LAST = 0, 2, 8, 10, 11, 13, 14
CAUGHT, RESCUES, CATCHES = 16, 18, 19
PLANES, NUMBERS = 20, 8
FEW = 3  # liberties; a group with more is safe for now


def of(state: Position) -> Array:
    points, size, row = state.points, state.size, np.zeros(PLANES * state.points + NUMBERS, np.float32)
    own, theirs, in_atari, weak = _mark_stones(state, row)
    empty = state.board & ~(own | theirs)
    own_reach, their_reach = reached_from(own, empty, size + 1), reached_from(theirs, empty, size + 1)
    _mark(row, AREA, own_reach & ~their_reach, size)
    _mark(row, AREA + 1, their_reach & ~own_reach, size)
    _mark_moves(state, row, own, theirs, in_atari)
    _mark_ladders(state, row, own, theirs, weak)
    for age, move in enumerate((state.last, state.before_last)):
        if move < points:
            row[(LAST + age) * points + move] = 1
    komi = state.komi if state.colour == WHITE else -state.komi
    lead = komi + (own | own_reach).bit_count() - (theirs | their_reach).bit_count()
    numbers = row[PLANES * points :]
    halves = np.rint(2 * komi)  # as in self-play
    numbers[0], numbers[1] = min(max(halves / 16, 0), 15), min(max(-halves / 16, 0), 15)
    numbers[2], numbers[3] = min(max(lead / size, 0), 2), min(max(-lead / size, 0), 2)
    numbers[4], numbers[5] = lead > 0, state.passes
    numbers[6], numbers[7] = state.passes and lead > 0, min(state.turn / points, 2)
    return row


def _mark(row: Array, plane: int, points: int, size: int) -> None:
    while points:
        row[plane * size * size + point_of(lowest(points), size)] = 1
        points ^= lowest(points)


def _mark_stones(state: Position, row: Array) -> tuple[int, int, int, int]:
    """Returns the mover's stones, the opponent's, and those of both with one liberty, and with up to two."""
    size, own = state.size, state.board & 0
    theirs = in_atari = weak = own
    for line in range(size - 1, -1, -1):
        own_bits = their_bits = atari_bits = weak_bits = 0
        for column in range(size):  # with no branches, since they would be guessed wrongly
            point = line * size + column
            is_own = int(state.stones[point] == state.colour)
            is_theirs = int(state.stones[point] == BLACK + WHITE - state.colour)
            free, is_stone = int(state.liberties[state.group[point]]), is_own | is_theirs
            row[(STONES + is_theirs) * state.points + point] = is_stone
            plane = LIBERTIES + 2 * (min(max(free, 1), FEW) - 1) + is_theirs
            row[plane * state.points + point] = is_stone & (free <= FEW)
            own_bits, their_bits = own_bits | is_own << column, their_bits | is_theirs << column
            atari_bits |= (is_stone & (free == 1)) << column
            weak_bits |= (is_stone & (free <= 2)) << column
        own, theirs = own << size + 1 | own_bits, theirs << size + 1 | their_bits
        in_atari, weak = in_atari << size + 1 | atari_bits, weak << size + 1 | weak_bits
    return own, theirs, in_atari, weak


def _mark_moves(state: Position, row: Array, own: int, theirs: int, in_atari: int) -> None:
    points, stride, empty = state.points, state.size + 1, state.board & ~(own | theirs)
    left, roomy = empty, with_three_beside(empty, stride)
    while left:
        move, free = lowest(left), FEW
        point, left = point_of(move, state.size), left ^ move
        if not move & roomy:
            free = _liberties_after(move, own, theirs & in_atari, empty, stride)
            row[THEIR_ATARI * points + point] = (
                _liberties_after(move, theirs, own & in_atari, empty, stride) <= 1
            )
        is_banned = free == 0 or state.repeats(point)
        row[(BANNED if is_banned else AFTER + min(free, FEW - 1) - 1) * points + point] = (
            is_banned or free < FEW
        )


def _liberties_after(move: int, friends: int, prey: int, empty: int, stride: int) -> int:
    """Of a stone played there; exact below FEW. Of the stones that it captures, only its neighbours count."""
    liberties = group_of(move, friends, empty ^ move, stride, FEW - 1)[1]
    return (liberties | beside(move, stride) & prey).bit_count()


def _mark_ladders(state: Position, row: Array, own: int, theirs: int, weak: int) -> None:
    stride, empty = state.size + 1, state.board & ~(own | theirs)
    while weak:
        is_theirs = bool(lowest(weak) & theirs)
        hunted, hunters = (theirs, own) if is_theirs else (own, theirs)
        prey, liberties = group_of(lowest(weak), hunted, empty, stride, 2)
        hunts, position = liberties.bit_count() == 2, ladders.Position(hunted, hunters, empty, stride)
        is_movers = hunts == is_theirs
        moves = ladders.working_moves(position, prey, every=is_movers)
        if is_movers:
            _mark(row, CATCHES if hunts else RESCUES, moves, state.size)
        if hunts == bool(moves):  # a chase works, or no escape does
            _mark(row, CAUGHT + is_theirs, prey, state.size)
        weak &= ~prey
