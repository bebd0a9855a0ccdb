"""Reads out ladders: chases in which every move of the hunter is an atari.

The hunter never plays where its stone has just been captured, so no ko is fought. Sets of points are
bitboards, as in `bitboards`.
"""

from typing import NamedTuple

from playmesh.games.go.bitboards import beside, group_of, lowest, short_of_liberties, with_two_beside

MOST_MOVES = 600  # tried for one group; after that, it counts as free


class Position(NamedTuple):
    hunted: int  # all the stones of the prey's colour
    hunters: int
    empty: int
    stride: int


def working_moves(position: Position, prey: int, every: bool) -> int:
    """The moves that catch a group, if it has two liberties; or that free it from atari. All, or just one."""
    left = int(MOST_MOVES)  # for a literal, Numba would compile a second `_read`, which it cannot cache
    return _read(position, prey, prey & 0, left, prey & 0 if every else position.empty)[0]


def _read(position: Position, prey: int, banned: int, left: int, enough: int) -> tuple[int, int]:
    """Stops at a working move that is among `enough`. Also returns how many moves are `left` to try."""
    hunted, hunters, empty, stride = position
    liberties, found = beside(prey, stride) & empty, prey & 0
    hunts = has_captures = liberties.bit_count() == 2
    first, moves = _ataris(liberties, empty, stride) if hunts else (liberties, liberties)
    moves &= ~banned
    while moves and (left > 0 or not hunts):
        move = first if moves & first else lowest(moves)
        moves, left, works = moves ^ move, left - 1, False
        if hunts:
            taken = _captured(move, hunted & ~prey, empty ^ move, stride)
            after = Position(hunted ^ taken, hunters | move, empty ^ move | taken, stride)
            if group_of(move, after.hunters, after.empty, stride, 0)[1]:
                escapes, left = _read(after, prey, prey & 0, left, after.empty)
                works = not escapes
        else:
            taken = _captured(move, hunters, empty ^ move, stride)
            after = Position(hunted | move, hunters ^ taken, empty ^ move | taken, stride)
            longer, free = group_of(prey | move & liberties, after.hunted, after.empty, stride, 2)
            works = free.bit_count() > 2
            if free.bit_count() == 2:
                ataris, left = _read(after, longer, taken, left, after.empty)
                works = not ataris
        found |= move if works else move & 0
        if found & enough:
            break
        if not has_captures:  # which are looked for only now, since running away mostly settles it
            open_ = hunters & beside(empty, stride)  # two of these side by side never share a liberty
            safe = open_ & (with_two_beside(empty, stride) | beside(open_, stride))
            around = beside(prey, stride) & hunters & ~_spread(safe, hunters, stride)
            moves, has_captures = short_of_liberties(around, hunters, empty, stride, 1)[1] & ~liberties, True
    return found, left


def _ataris(liberties: int, empty: int, stride: int) -> tuple[int, int]:
    """The one to try first, and all that may work. The prey must not be left room for three liberties."""
    one, other = lowest(liberties), liberties ^ lowest(liberties)
    room = (beside(one, stride) & (empty ^ other)).bit_count()
    others_room = (beside(other, stride) & (empty ^ one)).bit_count()
    hopeful = (one if others_room < 3 else one & 0) | (other if room < 3 else one & 0)
    return one if room > others_room else other, hopeful


def _spread(some: int, stones: int, stride: int) -> int:
    """One step through their groups, which spares most of the loops that would trace them."""
    return some | beside(some, stride) & stones


def _captured(move: int, stones: int, empty: int, stride: int) -> int:
    doubtful = beside(move, stride) & stones & ~_spread(stones & beside(empty, stride), stones, stride)
    return short_of_liberties(doubtful, stones, empty, stride, 0)[0]
