"""Connect Four, on bitboards. A column has seven bits, from the bottom up; the spare one ends every line."""

import numpy as np

from playmesh.api import OVER, Array, CompiledGame, Minimax, count_bits, highest_bit

NOBODY = -1
COLUMNS, ROWS, STRIDE = 7, 6, 7
CELLS, COLUMN = COLUMNS * ROWS, 2**ROWS - 1
BOTTOM = sum(1 << STRIDE * column for column in range(COLUMNS))
BOARD: int = BOTTOM * COLUMN
STEPS = (1, STRIDE - 1, STRIDE, STRIDE + 1)  # along each direction of a line
_FOURS = (sum(1 << cell + n * step for n in range(4)) for step in STEPS for cell in range(COLUMNS * STRIDE))
LINES = np.array([line for line in _FOURS if line & BOARD == line])  # all 69
CELLS_OF = np.array([[bits >> cell & 1 for cell in range(ROWS)] for bits in range(COLUMN + 1)], np.uint8)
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


class ConnectFour(CompiledGame, defaults=DEFAULTS, opponents={"minimax": Minimax(4)}):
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
