"""Sets of points as bits, row by row from A1. A spare bit ends each row, so the stride is the size plus one.

They are `Wide`, so the empty set is written `points & 0`.
"""

from typing import Any, NamedTuple

import numpy as np

from playmesh.games.go.board import BLACK, WHITE

LANE = 2**20  # holds a line of the board
# A point's bit in each of three lanes. By its stone, plus 3 or 6 if it is vacated; and by its liberties.
KINDS = np.array([(k % 3 == BLACK) + (k % 3 == WHITE) * LANE + (k >= 3) * LANE**2 for k in range(9)])
NEEDS = np.array([(free == 1) + (free <= 2) * LANE + (free <= 3) * LANE**2 for free in range(19 * 19)])


class Stones(NamedTuple):
    """A position's points, from the mover's side."""

    own: int
    theirs: int
    empty: int
    in_atari: int  # stones of either colour
    weak: int  # with up to two liberties
    short: int  # with up to three
    vacated: int  # where one of the mover's has been captured


def stones_of(state: Any) -> Stones:
    size, stride = state.size, state.size + 1
    black = white = in_atari = weak = short = vacated = state.board & 0
    for line in range(size - 1, -1, -1):
        kinds = needs = 0  # each has three sets' part of this line, side by side
        for column in range(size - 1, -1, -1):  # with no branches, since they would be guessed wrongly
            point = line * size + column
            kinds = 2 * kinds + int(
                KINDS[np.uint8(state.stones[point] + 3 * (state.vacated[point] & state.colour))]
            )
            needs = 2 * needs + int(NEEDS[np.uint16(state.liberties[np.uint16(state.group[point])])])
        black, in_atari = black << stride | kinds % LANE, in_atari << stride | needs % LANE
        white, weak = white << stride | kinds // LANE % LANE, weak << stride | needs // LANE % LANE
        vacated, short = vacated << stride | kinds // LANE**2, short << stride | needs // LANE**2
    own, both = black if state.colour == BLACK else white, black | white
    return Stones(own, both ^ own, state.board ^ both, in_atari & both, weak & both, short & both, vacated)


def playable(state: Any, stones: Stones) -> int:
    """The mover's legal points."""
    air = stones.empty | stones.own & ~stones.in_atari | stones.theirs & stones.in_atari
    legal: int = stones.empty & beside(air, state.size + 1)
    doubtful = legal & stones.vacated  # only a position that had this stone can come back
    while doubtful:
        move = lowest(doubtful)
        doubtful ^= move
        legal ^= move if state.repeats(point_of(move, state.size)) else move & 0
    return legal


def lowest(points: int) -> int:
    return points & -points


def point_of(single: int, size: int) -> int:
    bit = single.bit_length() - 1
    return bit - bit // (size + 1)


def beside(points: int, stride: int) -> int:
    """Some are off the board."""
    return points << 1 | points >> 1 | points << stride | points >> stride


def with_two_beside(points: int, stride: int) -> int:
    """Wherever two or more of the neighbours are among `points`."""
    left, right, below, above = points << 1, points >> 1, points << stride, points >> stride
    return left & right | below & above | (left | right) & (below | above)


def with_three_beside(points: int, stride: int) -> int:
    left, right, below, above = points << 1, points >> 1, points << stride, points >> stride
    return left & right & (below | above) | below & above & (left | right)


def reached_from(stones: int, empty: int, stride: int) -> int:
    reached = beside(stones, stride) & empty
    while beside(reached, stride) & empty & ~reached:
        reached |= beside(reached, stride) & empty
    return reached


def group_of(part: int, stones: int, empty: int, stride: int, most: int) -> tuple[int, int]:
    """A group and its liberties. With more than `most` of those, only some of each."""
    while True:
        near = beside(part, stride)
        if not near & stones & ~part or (near & empty).bit_count() > most:
            return part, near & empty
        part |= near & stones


def short_of_liberties(among: int, stones: int, empty: int, stride: int, most: int) -> tuple[int, int]:
    """Of the groups with a stone `among` those, the ones that have at most so many; and their liberties."""
    groups = liberties = among & 0
    while among:
        group, free = group_of(lowest(among), stones, empty, stride, most)
        among &= ~group
        if free.bit_count() <= most:
            groups, liberties = groups | group, liberties | free
    return groups, liberties
