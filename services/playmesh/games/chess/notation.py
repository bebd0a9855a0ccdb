"""FEN, moves in UCI's notation and the algebraic one, and a picture of the board."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from playmesh.api import Array, InputError
from playmesh.games.chess.board import (
    ANY,
    FLIP,
    KING,
    NOWHERE,
    PAWN,
    ROOK,
    TARGETS,
    THEIR_PAWN,
    UNDERPROMOTIONS,
    attackers,
    bitboards,
)

START = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1"
LETTERS = ".PNBRQKkqrbnp"  # by piece; black's are negative
FEN = re.compile(
    r"([1-8pnbrqkPNBRQK/]+) ([wb]) (-|(?=\S)K?Q?k?q?) (-|[a-h][36])(?: ([0-9]{1,4})(?: [0-9]{1,5})?)?"
)
MOVE = re.compile(r"([PNBRQK])?([a-h])?([1-8])?[-x:]?([a-h])([1-8])[=(/]?([NBRQnbrq])?\)?")
CASTLING = {"OO": "Ke1g1", "OOO": "Ke1c1"}
CASTLERS = {"K": (4, 7, 1), "Q": (4, 0, 1), "k": (60, 63, -1), "q": (60, 56, -1)}  # king, rook and sign


class Position(NamedTuple):
    """From the mover's side."""

    board: Array
    seat: int
    castling: int
    passant: int
    clock: int


def from_side(board: Array, seat: int) -> Array:
    """From white's to that seat's, or back."""
    return -board[np.arange(64) ^ FLIP] if seat else board


def read(setup: Mapping[str, Any]) -> Position:
    if list(setup) != ["fen"] or not isinstance(setup["fen"], str):
        raise InputError('a setup of chess is {"fen": "..."}')
    if not (fields := FEN.fullmatch(" ".join(setup["fen"].split()))):
        raise InputError(f"{setup['fen']!r:.100} is not a FEN, such as {START}")
    ranks = [re.sub("[1-8]", lambda digit: "." * int(digit[0]), rank) for rank in fields[1].split("/")]
    if [*map(len, ranks)] != [8] * 8 or re.search("[1-8]{2}", fields[1]):
        raise InputError("a FEN needs 8 ranks of 8 squares")
    numbers = np.array([LETTERS.index(letter) for rank in ranks[::-1] for letter in rank], np.int8)
    board, seat = np.where(numbers > KING, numbers - len(LETTERS), numbers), int(fields[2] == "b")
    if any((board == sign * KING).sum() != 1 or (sign * board > 0).sum() > 16 for sign in (1, -1)):
        raise InputError("each side needs one king, and at most 16 pieces")
    if (abs(board.reshape(8, 8)[[0, 7]]) == PAWN).any():
        raise InputError("a pawn cannot stand on the first or the last rank")
    castling = 0
    for bit, (letter, (king, rook, sign)) in enumerate(CASTLERS.items()):
        if letter in fields[3] and (board[king], board[rook]) != (sign * KING, sign * ROOK):
            raise InputError(
                f"the right to castle, {letter}, needs the king and the rook on their first squares"
            )
        castling |= (letter in fields[3]) << (bit ^ 2 * seat)
    board, passant = from_side(board, seat), NOWHERE
    kinds, own = bitboards(board)
    if attackers(kinds, int(board.argmin()), kinds[ANY], THEIR_PAWN) & own:
        raise InputError("the side that is not to move is in check")
    if fields[4] != "-":
        passant = (ord(fields[4][0]) - ord("a") + 8 * (int(fields[4][1]) - 1)) ^ FLIP * seat
        if passant // 8 != 5 or board[passant - 8 : passant + 9 : 8].tolist() != [-PAWN, 0, 0]:
            raise InputError(f"no pawn has just passed {fields[4]}")
    return Position(board, seat, castling, passant, int(fields[5] or 0))


def move_code(text: str) -> int:
    """Four bits each, and 0 if it is not said: the target's file and rank, the origin's, the piece, and what
    it becomes. A last bit says that the ranks count from the mover's side. -1 if it is no move.
    """
    text = text.strip().rstrip("+#!?")
    castling = CASTLING.get(text.upper().replace("0", "O").replace("-", ""))
    if not (found := MOVE.fullmatch(castling or text)):
        return -1
    piece, file, rank, to_file, to_rank, promotion = found.groups("")
    if not (piece or (file and rank)):
        piece, file = "P", file or to_file
    parts = [" abcdefgh".index(to_file), int(to_rank), " abcdefgh".index(file), int(rank or 0)]
    parts += [LETTERS.index(piece), LETTERS.index(promotion.upper()), bool(castling)]
    return sum(part << 4 * place for place, part in enumerate(parts))


def move_name(board: Array, seat: int, action: int) -> str:
    plane, square = divmod(action, 64)
    to = int(TARGETS[square, plane])
    promotion = "q" if plane < UNDERPROMOTIONS else "nbr"[(plane - UNDERPROMOTIONS) % 3]
    squares = (f"{'abcdefgh'[at % 8]}{(at ^ FLIP * seat) // 8 + 1}" for at in (square, to))
    return "".join(squares) + (promotion if board[square] == PAWN and to >= 56 else "")


def picture(board: Array, seat: int) -> str:
    """With the mover at the bottom."""
    rows, order = from_side(board, seat).reshape(8, 8), -1 if seat else 1
    lines = [f"{rank + 1} " + " ".join(LETTERS[piece] for piece in rows[rank][::order]) for rank in range(8)]
    return "\n".join([*lines[::-order], "  " + " ".join("abcdefgh"[::order]), "White's pieces are capitals."])
