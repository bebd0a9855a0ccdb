"""Connect Four, on bitboards. A column has seven bits, from the bottom up; the spare one ends every line."""

from dataclasses import replace

import numpy as np

from playmesh.api import (
    OVER,
    Array,
    CompiledGame,
    Drawing,
    Mark,
    Minimax,
    WithDrawing,
    count_bits,
    highest_bit,
)

NOBODY = -1
COLUMNS, ROWS, STRIDE = 7, 6, 7
CELLS, COLUMN = COLUMNS * ROWS, 2**ROWS - 1
BOTTOM = sum(1 << STRIDE * column for column in range(COLUMNS))
BOARD: int = BOTTOM * COLUMN
STEPS = (1, STRIDE - 1, STRIDE, STRIDE + 1)  # along each direction of a line
_FOURS = (sum(1 << cell + n * step for n in range(4)) for step in STEPS for cell in range(COLUMNS * STRIDE))
LINES = np.array([line for line in _FOURS if line & BOARD == line])  # all 69
CELLS_OF = np.array([[bits >> cell & 1 for cell in range(ROWS)] for bits in range(COLUMN + 1)], np.uint8)
COLOURS = {"Red": "#d8352a", "Yellow": "#f6c915"}
DEFAULTS = {
    "search.worlds": 1,
    "search.simulations": 24,
    "selfplay.games": 12_288,
    "selfplay.opening_moves": 16,
    "selfplay.cache_mb": 32,
    "trainer.replay_ratio": 4,
    "trainer.window": 1_000_000,
    "trainer.batch": 1024,
    "trainer.td_lambda": 0.8,
    "arena.opponents": "auto",
}


def threats(stones: int, taken: int) -> int:
    """The empty cells that would complete four."""
    cells = 0
    for step in STEPS:
        before, after = stones << step & stones << 2 * step, stones >> step & stones >> 2 * step
        cells |= before & (stones << 3 * step | stones >> step) | after & (
            stones >> 3 * step | stones << step
        )
    return cells & BOARD & ~taken


class ConnectFour(CompiledGame, WithDrawing, defaults=DEFAULTS, opponents={"minimax": Minimax(4)}):
    players, actions, longest, board_shape = 2, COLUMNS, CELLS, (5, COLUMNS, ROWS)
    symmetries = (range(COLUMNS - 1, -1, -1),)

    own: int  # the stones of the seat whose turn it is
    other: int
    seat: np.int8
    winner: np.int8

    def __init__(self) -> None:
        self.own, self.other, self.seat, self.winner = 0, 0, np.int8(0), np.int8(NOBODY)

    def mover(self) -> int:
        return OVER if self.winner != NOBODY or self.own | self.other == BOARD else int(self.seat)

    def legal(self) -> Array:
        free = ~(self.own | self.other) >> ROWS - 1 & BOTTOM
        columns = np.empty(count_bits(free), np.int64)
        for at in range(len(columns)):
            columns[at], free = highest_bit(free & -free) // STRIDE, free & free - 1
        return columns

    def play(self, action: int) -> None:
        taken = self.own | self.other
        cell = taken + BOTTOM & COLUMN << STRIDE * action
        if cell & threats(self.own, taken):
            self.winner = self.seat
        self.own, self.other, self.seat = self.other, self.own | cell, 1 - self.seat

    def features(self) -> Array:
        """Five planes: each side's stones, the playable cells, and the cells where each side would win.

        Then each side's hold on every open line (1 for two stones, 2 for three), and the mover's seat.
        """
        own, other, taken = self.own, self.other, self.own | self.other
        row = np.empty(5 * CELLS + 2 * len(LINES) + 1, np.uint8)
        for plane, bits in enumerate(
            (own, other, taken + BOTTOM, threats(own, taken), threats(other, taken))
        ):
            for column in range(COLUMNS):
                cells, stones = (
                    row[CELLS * plane + ROWS * column :],
                    CELLS_OF[bits >> STRIDE * column & COLUMN],
                )
                for cell in range(ROWS):
                    cells[cell] = stones[cell]
        for side, (ours, theirs) in enumerate(((own, other), (other, own))):
            holds = row[5 * CELLS + side * len(LINES) :]
            for line in range(len(LINES)):
                holds[line] = max(count_bits(ours & LINES[line]) - 1, 0) * (theirs & LINES[line] == 0)
        row[-1] = self.seat
        return row

    def scores(self) -> tuple[float, float]:
        first = 0.5 if self.winner == NOBODY else 1.0 - float(self.winner)
        return first, 1 - first

    def transform(self, symmetry: int) -> None:
        own, other, self.own, self.other = self.own, self.other, 0, 0
        for column in range(COLUMNS):
            self.own = self.own << STRIDE | own >> STRIDE * column & COLUMN
            self.other = self.other << STRIDE | other >> STRIDE * column & COLUMN

    def action_name(self, action: int) -> str:
        return str(action + 1)

    def picture(self) -> str:
        crosses, noughts = (self.other, self.own) if self.seat else (self.own, self.other)
        rows = (range(row, COLUMNS * STRIDE, STRIDE) for row in reversed(range(ROWS)))
        marks = ([".XO"[(crosses >> bit & 1) + 2 * (noughts >> bit & 1)] for bit in row] for row in rows)
        return "\n".join("  " + " ".join(line) for line in ("1234567", *marks))

    def drawing(self, seat: int) -> Drawing:
        """A whole column is one cell, whose centre is above the board."""
        stones = (self.other, self.own) if self.seat else (self.own, self.other)
        marks = [Mark(-0.6, -0.6, f"M0 0h{COLUMNS + 0.2}v{ROWS + 0.2}H0z", fill="#1d55b5")]
        for column in range(COLUMNS):
            name = self.action_name(column)
            marks.append(Mark(column, -1.1, f"M-.5-.5h1v{ROWS + 1.2}h-1z", fill="none", cell=name))
            marks.append(Mark(column, ROWS - 0.1, text=name, size=0.3))
            for row in range(ROWS):
                hole = Mark(column, ROWS - 1 - row, Mark.DISC, size=0.82, fill="#0c2a60", cell=name)
                for bits, (side, colour) in zip(stones, COLOURS.items(), strict=True):
                    if bits >> STRIDE * column + row & 1:
                        hole = replace(hole, fill=colour, label=side)
                marks.append(hole)
        return Drawing((-0.6, -1.6, COLUMNS + 0.2, ROWS + 1.8), marks, COLOURS)
