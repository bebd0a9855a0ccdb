"""What the network sees of a Go position, from the mover's side.

Sets of points are bitboards, as in `bitboards`.
"""

from typing import Any

import numpy as np

from playmesh.api import Array
from playmesh.games.go import ladders
from playmesh.games.go.bitboards import (
    Stones,
    beside,
    group_of,
    lowest,
    playable,
    reached_from,
    stones_of,
    with_three_beside,
    with_two_beside,
)
from playmesh.games.go.board import WHITE

Position = Any  # an instance of `game.Go`, which imports this module

PLANES, NUMBERS = 20, 8
LAST = 14  # the plane of the last move
FEW = 3  # liberties; a group with more is safe for now


def of(state: Position) -> Array:
    points, size, row = state.points, state.size, np.empty(PLANES * state.points + NUMBERS, np.float32)
    own, theirs, empty, in_atari, weak, short, _ = stones = stones_of(state)
    own_reach, their_reach = reached_from(own, empty, size + 1), reached_from(theirs, empty, size + 1)
    legal = playable(state, stones)
    leaves_one, leaves_two = _short_after(stones, legal, size + 1)
    caught, rescues, catches = _ladders(stones, size + 1)
    planes = (
        own, theirs,
        own & in_atari, theirs & in_atari,
        own & (weak ^ in_atari), theirs & (weak ^ in_atari),
        own & (short ^ weak), theirs & (short ^ weak),
        own_reach & ~their_reach, their_reach & ~own_reach,
        empty ^ legal, leaves_one, leaves_two, _their_self_ataris(stones, size + 1),
        own & 0, own & 0,  # the last two moves
        own & caught, theirs & caught, rescues, catches,
    )  # fmt: skip
    for plane in range(PLANES):
        _unpack(planes[plane], row, plane * points, size)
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


def _unpack(points: int, row: Array, start: int, size: int) -> None:
    for line in range(size):
        bits = np.int32(int(points & 2**size - 1))
        for column in range(size):  # an unsigned index lets this be vectorised
            row[np.uint64(start + line * size) + np.uint64(column)] = np.float32(
                1 if bits & np.int32(1 << column) else 0
            )
        points >>= size + 1


def _short_after(stones: Stones, legal: int, stride: int) -> tuple[int, int]:
    """The moves that leave their group one liberty, and two."""
    own, theirs, empty, in_atari, _, short, _ = stones
    air = empty | theirs & in_atari
    tight = legal & ~(with_three_beside(air, stride) | beside(own & ~short, stride))
    joins = tight & beside(own & ~in_atari, stride)  # only there must a group be traced
    one, two = (tight ^ joins) & ~with_two_beside(air, stride), (tight ^ joins) & with_two_beside(air, stride)
    while joins:
        move = lowest(joins)
        free = _liberties_after(move, own, theirs & in_atari, empty, stride)
        joins ^= move
        one, two = one | (move if free == 1 else move & 0), two | (move if free == 2 else move & 0)
    return one, two


def _their_self_ataris(stones: Stones, stride: int) -> int:
    own, theirs, empty, in_atari, weak, _, _ = stones
    found = empty & ~(with_two_beside(empty | own & in_atari, stride) | beside(theirs & ~weak, stride))
    joins = found & beside(theirs & ~in_atari, stride)
    while joins:
        move = lowest(joins)
        joins ^= move
        found ^= move if _liberties_after(move, theirs, own & in_atari, empty, stride) > 1 else move & 0
    return found


def _liberties_after(move: int, friends: int, prey: int, empty: int, stride: int) -> int:
    """Of a stone played there; exact below FEW. Of the stones that it captures, only its neighbours count."""
    liberties = group_of(move, friends, empty ^ move, stride, FEW - 1)[1]
    return (liberties | beside(move, stride) & prey).bit_count()


def _ladders(stones: Stones, stride: int) -> tuple[int, int, int]:
    """The stones that one catches; the moves that rescue the mover's, and that catch the opponent's."""
    own, theirs, empty, _, weak, _, _ = stones
    caught = rescues = catches = own & 0
    while weak:
        is_theirs = bool(lowest(weak) & theirs)
        hunted, hunters = (theirs, own) if is_theirs else (own, theirs)
        prey, liberties = group_of(lowest(weak), hunted, empty, stride, 2)
        hunts, position = liberties.bit_count() == 2, ladders.Position(hunted, hunters, empty, stride)
        moves = ladders.working_moves(position, prey, every=hunts == is_theirs)
        if hunts and is_theirs:
            catches |= moves
        elif not hunts and not is_theirs:
            rescues |= moves
        if hunts == bool(moves):  # a chase works, or no escape does
            caught |= prey
        weak &= ~prey
    return caught, rescues, catches
