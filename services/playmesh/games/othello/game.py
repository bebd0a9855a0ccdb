"""Othello, on bitboards. Cells are numbered row by row from a1 at the top left, and seat 0 is black."""

import numpy as np

from playmesh.api import (
    OVER,
    Array,
    CompiledGame,
    Drawing,
    Mark,
    Minimax,
    WithActiveFeatures,
    WithDrawing,
    WithMoveFeatures,
    count_bits,
    lowest_bit,
)
from playmesh.games.othello import patterns

PASS = 64
BIT = np.int64(1)  # NumPy's, so that the last cell is the sign whether the rules are compiled or not
INNER = 0x7E7E7E7E7E7E7E7E  # all but the outer columns
# Each line through a cell: the step along it, and the cells that can be flipped along it without wrapping.
LINES = ((1, INNER), (8, -1), (7, INNER), (9, INNER))
_CELLS = np.arange(64).reshape(8, 8)
# Where each cell goes, in the seven ways to turn and flip the board.
IMAGES = np.array([np.rot90(grid, turns).ravel() for grid in (_CELLS, _CELLS.T) for turns in range(4)][1:])
CORNERS = 0x81 | BIT << 56 | BIT << 63
# Where each group of active features begins, and each of move features.
PATTERNS, MOVES, MOBILITY, FRONTIER, DISCS, FEATURE_COUNT = np.cumsum(
    [0, patterns.COUNT, 64, 2 * 32, 2 * 32, 65]
).tolist()
SQUARE, REPLIES, FLIPPED, GIVEN, OPENED, MOVE_FEATURE_COUNT = np.cumsum(
    [0, 65, 32, 8 * 8, 4 * 4, 9 * 16]
).tolist()
COLOURS = {"Black": "#161616", "White": "#f7f7f2"}
DEFAULTS = {
    "search.simulations": 16,
    "selfplay.games": 4096,
    "selfplay.opening_moves": 8,
    "trainer.decay_after_steps": 4000,
    "trainer.window_share": 0.25,
    "trainer.td_lambda": 0.9,
    "network.options.width": 32,
    "arena.opponents": "auto",
}


def shifted(bits: np.int64, by: int) -> np.int64:
    return bits << by if by > 0 else bits >> -by & ~(-BIT << 64 + by)  # with no copies of the sign


def run(start: np.int64, through: np.int64, by: int) -> np.int64:
    """The unbroken cells of `through` that follow a cell of `start`."""
    cells = shifted(start, by) & through
    for _ in range(5):
        cells |= shifted(cells, by) & through
    return cells


def moves_of(own: np.int64, other: np.int64) -> np.int64:
    moves = np.int64(0)
    for step, flippable in LINES:
        for by in (step, -step):
            moves |= shifted(run(own, other & flippable, by), by)
    return moves & ~(own | other)


def flips(own: np.int64, other: np.int64, cell: int) -> np.int64:
    flipped = np.int64(0)
    for step, flippable in LINES:
        for by in (step, -step):
            discs = run(BIT << cell, other & flippable, by)
            flipped |= discs if shifted(discs, by) & own else 0
    return flipped


def neighbours(cells: np.int64) -> np.int64:
    beside = shifted(cells, 1) & ~0x0101010101010101 | shifted(cells, -1) & 0x7F7F7F7F7F7F7F7F
    return beside | shifted(cells | beside, 8) | shifted(cells | beside, -8)


def cells_of(bits: np.int64) -> Array:
    cells = np.empty(count_bits(bits), np.int64)
    for at in range(len(cells)):
        cells[at] = lowest_bit(bits)
        bits ^= BIT << cells[at]
    return cells


class Othello(
    CompiledGame,
    WithActiveFeatures,
    WithMoveFeatures,
    WithDrawing,
    defaults=DEFAULTS,
    opponents={"minimax": Minimax(3, by_scores=True)},
):
    players, actions, longest, board_shape = 2, 65, 120, (4, 8, 8)
    feature_count, move_feature_count = FEATURE_COUNT, MOVE_FEATURE_COUNT
    symmetries = tuple([*cells, PASS] for cells in IMAGES.tolist())

    own: np.int64  # the discs of the seat whose turn it is
    other: np.int64
    moves: np.int64  # that seat's
    seat: int

    def __init__(self) -> None:
        self.own, self.other, self.seat = BIT << 28 | BIT << 35, BIT << 27 | BIT << 36, 0
        self.moves = moves_of(self.own, self.other)

    def mover(self) -> int:
        return self.seat if self.moves or moves_of(self.other, self.own) else OVER

    def legal(self) -> Array:
        return cells_of(self.moves) if self.moves else np.full(1, PASS)

    def play(self, action: int) -> None:
        if action != PASS:
            flipped = flips(self.own, self.other, action)
            self.own, self.other = self.own | flipped | BIT << action, self.other ^ flipped
        self.own, self.other, self.seat = self.other, self.own, 1 - self.seat
        self.moves = moves_of(self.own, self.other)

    def active_features(self) -> Array:
        """The patterns; each side's numbers of moves, and of discs beside an empty cell; and the moves."""
        found, taken = np.empty(patterns.PLACES + 5 + count_bits(self.moves), np.int32), self.own | self.other
        patterns.read(self.own, self.other, found)
        counts, exposed = found[patterns.PLACES :], neighbours(~taken)
        counts[0] = MOBILITY + min(count_bits(self.moves), 31)
        counts[1] = MOBILITY + 32 + min(count_bits(moves_of(self.other, self.own)), 31)
        counts[2] = FRONTIER + min(count_bits(self.own & exposed), 31)
        counts[3] = FRONTIER + 32 + min(count_bits(self.other & exposed), 31)
        counts[4], moves = DISCS + count_bits(taken), self.moves
        for at in range(5, len(counts)):
            counts[at], moves = MOVES + lowest_bit(moves), moves ^ BIT << lowest_bit(moves)
        return found

    def move_features(self, action: int) -> tuple[int, int, int, int, int]:
        """Its cell; the replies; the discs flipped, by phase; corners given away; and cells opened."""
        disc = np.int64(0) if action == PASS else BIT << action
        flipped = np.int64(0) if action == PASS else flips(self.own, self.other, action)
        empty = ~(self.own | self.other | disc)
        replies = moves_of(self.other ^ flipped, self.own | flipped | disc)
        return (
            SQUARE + action,
            REPLIES + min(count_bits(replies), 31),
            FLIPPED + 8 * (count_bits(empty) // 8) + min(count_bits(flipped), 7),
            GIVEN
            + 4 * min(count_bits(replies & CORNERS), 3)
            + min(count_bits(self.moves & ~disc & CORNERS), 3),
            OPENED
            + 16 * count_bits(neighbours(disc) & empty)
            + min(count_bits(neighbours(flipped) & empty), 15),
        )

    def features(self) -> Array:
        """Four planes: each side's discs and each side's moves, the mover's first.

        Then the two numbers of moves, the number of empty cells, and whether that is odd.
        """
        replies, empty = moves_of(self.other, self.own), count_bits(~(self.own | self.other))
        row = np.empty(4 * 64 + 4, np.float32)
        for plane, bits in enumerate((self.own, self.other, self.moves, replies)):
            for cell in range(64):
                row[64 * plane + cell] = bits >> cell & 1 != 0
        row[256], row[257] = count_bits(self.moves) / 8, count_bits(replies) / 8
        row[258], row[259] = empty / 16, empty % 2
        return row

    def scores(self) -> tuple[int, int]:
        own, other = count_bits(self.own), count_bits(self.other)
        return (other, own) if self.seat else (own, other)

    def transform(self, symmetry: int) -> None:
        own, other, self.own, self.other = self.own, self.other, np.int64(0), np.int64(0)
        for cell, image in enumerate(IMAGES[symmetry]):
            self.own |= (own >> cell & 1) << image
            self.other |= (other >> cell & 1) << image
        self.moves = moves_of(self.own, self.other)

    def action_name(self, action: int) -> str:
        return "pass" if action == PASS else "abcdefgh"[action % 8] + str(action // 8 + 1)

    def picture(self) -> str:
        black, white = (self.other, self.own) if self.seat else (self.own, self.other)
        rows = (" ".join(".XO"[(black >> c & 1) + 2 * (white >> c & 1)] for c in row) for row in _CELLS)
        return "\n".join(["  a b c d e f g h", *(f"{number} {row}" for number, row in enumerate(rows, 1))])

    def drawing(self, seat: int) -> Drawing:
        marks, discs = [], (self.other, self.own) if self.seat else (self.own, self.other)
        for cell in range(64):
            (y, x), name = divmod(cell, 8), self.action_name(cell)
            marks.append(Mark(x, y, Mark.SQUARE, fill="#2b7d4f", stroke="#17492d", cell=name))
            if self.moves >> cell & 1:
                marks.append(Mark(x, y, Mark.DISC, size=0.2, fill="#0005", cell=name))
            for bits, (side, colour) in zip(discs, COLOURS.items(), strict=True):
                if bits >> cell & 1:
                    marks.append(Mark(x, y, Mark.DISC, size=0.82, fill=colour, cell=name, label=side))
        for at, letter in enumerate("abcdefgh"):
            marks += [Mark(at, -0.75, text=letter, size=0.28), Mark(-0.75, at, text=str(at + 1), size=0.28)]
        counts = "Black {}, White {}".format(*self.scores())
        return Drawing((-1, -1, 8.6, 9.1), [*marks, Mark(3.5, 7.85, text=counts, size=0.3)], COLOURS)
