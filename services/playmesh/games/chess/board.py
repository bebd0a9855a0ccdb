"""The chess board as its mover sees it: playing up the board, with positive pieces. a1 is 0, and h1 is 7."""

from collections.abc import Sequence

import numpy as np

from playmesh.api import Array, count_bits, highest_bit, lowest_bit

ANY, PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING = range(7)
NOWHERE, FLIP = -1, 56  # a square's number, xor FLIP, is the other side's for it

# An action is 64 x its plane + the square moved from. The planes are AlphaZero's: seven distances along each
# line; the knight's jumps; and a pawn's three steps, each with promotion to a knight, a bishop or a rook.
LINES = ((1, 0), (0, 1), (-1, 0), (0, -1), (1, -1), (1, 1), (-1, -1), (-1, 1))  # ranks, files; straight first
NORTH, EAST, SOUTH, WEST, NORTH_WEST, NORTH_EAST = range(6)
PAWN_LINES = (NORTH, NORTH_WEST, NORTH_EAST)
JUMPS, UNDERPROMOTIONS, PLANES = 56, 64, 73
_STEPS = [
    *((far * ranks, far * files) for ranks, files in LINES for far in range(1, 8)),
    *((ranks, files) for ranks in (-2, -1, 1, 2) for files in (-2, -1, 1, 2) if abs(ranks) != abs(files)),
    *(LINES[line] for line in PAWN_LINES for _ in range(3)),
]
TARGETS = np.array(
    [
        [
            at + 8 * up + right if 0 <= at // 8 + up < 8 and 0 <= at % 8 + right < 8 else NOWHERE
            for up, right in _STEPS
        ]
        for at in range(64)
    ],
    np.int8,
)  # [square, plane]


# Bitboards: a set of squares is an int64, with a bit for each.
BIT = np.int64(1)  # NumPy's, so that h8 is the sign whether the rules are compiled or not
FILE_A, DARK = 0x0101010101010101, 0x55AA55AA55AA55AA


def _set_of(squares: Array) -> np.int64:
    return np.int64(np.bitwise_or.reduce(BIT << squares[squares >= 0].astype(np.int64)))


def _sets(planes: Sequence[int]) -> list[np.int64]:
    """For each square, where these planes lead."""
    return [_set_of(targets) for targets in TARGETS[:, planes]]


# [line, square], and an empty one that serves as both 64 and -1
RAYS = np.array([[*_sets(range(7 * line, 7 * line + 7)), 0] for line in range(8)])
_PLANES = (
    (42, 49),  # in place of an empty square's: what their pawn attacks
    (7 * NORTH_WEST, 7 * NORTH_EAST),
    range(JUMPS, UNDERPROMOTIONS),
    range(28, JUMPS),
    range(28),
    range(JUMPS),
    range(0, JUMPS, 7),
)
THEIR_PAWN, REACH = 0, np.array([_sets(planes) for planes in _PLANES])  # [kind, square], on an empty board
ACTIONS = np.zeros((64, 65), np.int16)  # [from, to]
ACTIONS[np.arange(64)[:, None], TARGETS[:, :UNDERPROMOTIONS]] = (
    np.arange(64 * UNDERPROMOTIONS).reshape(-1, 64).T
)
# [from, to]: the whole ray that leads there; and the part of it that lies between the two
_HITS = (RAYS[:, :64, None] >> np.arange(64) & 1).astype(bool)
TOWARDS = (_HITS * RAYS[:, :64, None]).sum(axis=0)
BETWEEN = TOWARDS & TOWARDS.T


def ray(line: int, square: int, occupied: np.int64) -> np.int64:
    """Up to the first piece, and with it."""
    blockers = RAYS[line, square] & occupied
    return np.int64(
        RAYS[line, square] ^ RAYS[line, lowest_bit(blockers) if line & 2 == 0 else highest_bit(blockers)]
    )


def slides(first: int, square: int, occupied: np.int64) -> np.int64:
    """Along the four lines from `first` on."""
    forwards = ray(first, square, occupied) | ray(first + 1, square, occupied)
    return forwards | ray(first + 2, square, occupied) | ray(first + 3, square, occupied)


def attacks_from(kind: int, square: int, occupied: np.int64) -> np.int64:
    if not BISHOP <= kind <= QUEEN:
        return np.int64(REACH[kind, square])
    straight = slides(NORTH, square, occupied) if kind != BISHOP else np.int64(0)
    return straight | slides(NORTH_WEST, square, occupied) if kind != ROOK else straight


def attackers(kinds: Array, square: int, occupied: np.int64, pawn: int) -> np.int64:
    """Of both sides. Among pawns, those that a `pawn` on the square would attack."""
    found = (
        REACH[pawn, square] & kinds[PAWN]
        | REACH[KNIGHT, square] & kinds[KNIGHT]
        | REACH[KING, square] & kinds[KING]
    )
    found |= slides(NORTH, square, occupied) & (kinds[ROOK] | kinds[QUEEN])
    return np.int64(found | slides(NORTH_WEST, square, occupied) & (kinds[BISHOP] | kinds[QUEEN]))


def shields(kinds: Array, king: int, snipers: np.int64) -> np.int64:
    """The pieces that stand alone between a king and one of the `snipers`."""
    found, lined_up = np.int64(0), REACH[ROOK, king] & (kinds[ROOK] | kinds[QUEEN])
    snipers &= lined_up | REACH[BISHOP, king] & (kinds[BISHOP] | kinds[QUEEN])
    while snipers:
        square = lowest_bit(snipers)
        between = BETWEEN[king, square] & kinds[ANY]
        found |= between if count_bits(between) == 1 else 0
        snipers ^= BIT << square
    return found


def flipped(squares: np.int64) -> np.int64:
    """As the other side sees them. It compiles to one instruction."""
    squares = squares >> 8 & 0x00FF00FF00FF00FF | (squares & 0x00FF00FF00FF00FF) << 8
    squares = squares >> 16 & 0x0000FFFF0000FFFF | (squares & 0x0000FFFF0000FFFF) << 16
    return squares >> 32 & 0xFFFFFFFF | squares << 32


def bitboards(board: Array) -> tuple[Array, np.int64]:
    """By kind, for both sides, with every piece under ANY; and the mover's pieces."""
    kinds = [_set_of(np.flatnonzero(abs(board) == kind if kind else board)) for kind in range(KING + 1)]
    return np.array(kinds), _set_of(np.flatnonzero(board > 0))


def cannot_mate(kinds: Array) -> bool:
    """Neither side: there is a lone knight, or only bishops on squares of one colour."""
    if kinds[PAWN] | kinds[ROOK] | kinds[QUEEN]:
        return False
    if kinds[KNIGHT]:
        return count_bits(kinds[KNIGHT] | kinds[BISHOP]) == 1
    return not (kinds[BISHOP] & DARK and kinds[BISHOP] & ~DARK)
