"""The board and the pieces of chess, for the browser."""

from playmesh.api import Array, Drawing, Mark
from playmesh.games.chess.board import KING

COLOURS, SQUARES = {"White": "#fbfbf6", "Black": "#2a2826"}, ("#b08a63", "#ecd9b9")
_BASE = "M-27 38v-5q0-6 6-6h42q6 0 6 6v5z"
# Each in a square of 100, from the pawn to the king.
PIECES = {
    "pawn": "M-22 38v-4q0-7 7-8 9-12 9-27h-7q-3-7 6-9a12.5 12.5 0 1 1 14 0q9 2 6 9h-7q0 15 9 27 7 1 7 8v4z",
    "knight": "M-18 27q1-12 11-19 6-5 6-12-5 5-12 6l-7 7q-9 1-11-8l14-22 5-5v-11l9 8q27 1 25 56z"
    f"M-14-15a2 2 0 1 0 4 0 2 2 0 1 0-4 0z{_BASE}",
    "bishop": "M-15 27 -9 13q-10-7-8-18 2-11 14-22a6 6 0 1 1 6 0q4 3 6 7L0-6l4 3 8-13q5 6 5 11 2 11-8 18"
    f"l6 14zM-9 13H9{_BASE}",
    "rook": f"M-18 27l4-38-8-7v-16h10v8h7v-8h10v8h7v-8h10v16l-8 7 4 38zM-14-11h28{_BASE}",
    "queen": "M-20 27-32-17a5 5 0 1 1 3-1L-17 4l1-30a5 5 0 1 1 3 0L-6 1-2-30a5 5 0 1 1 4 0L6 1l7-27"
    f"a5 5 0 1 1 3 0l1 30 12-22a5 5 0 1 1 3 1L20 27zM-22 18h44{_BASE}",
    "king": "M-19 27q-2-9-9-17-9-16 4-22 11-4 21 4v-14h-8v-6h8v-9h6v9h8v6h-8v14q10-8 21-4 13 6 4 22-7 8-9 17z"
    f"M0-6v24M-22 18h44{_BASE}",
}


def of(board: Array, seat: int, checked: int | None) -> Drawing:
    """`board` is as white sees it. That `seat` is at the bottom, and `checked` is a seat in check."""
    marks = []
    for square, piece in enumerate(board.tolist()):
        rank, file = divmod(square, 8)
        (x, y), name = (7 - file, rank) if seat else (file, 7 - rank), f"{'abcdefgh'[file]}{rank + 1}"
        is_checked = abs(piece) == KING and checked == (piece < 0)
        fill = "#e0604f" if is_checked else SQUARES[(rank + file) % 2]
        marks.append(Mark(x, y, Mark.SQUARE, fill=fill, cell=name))
        marks += [Mark(x, 7.72, text=name[0], size=0.26)] * (y == 7)
        marks += [Mark(-0.7, y, text=name[1], size=0.26)] * (x == 0)
        if piece:
            side, kind = [*COLOURS][piece < 0], [*PIECES][abs(piece) - 1]
            edge = "#111" if piece > 0 else "#9b948c"
            marks.append(Mark(x, y, PIECES[kind], "", 0.01, COLOURS[side], edge, name, f"{side} {kind}"))
    return Drawing((-0.9, -0.5, 8.4, 8.4), marks, COLOURS)
