"""Tic-tac-toe. Cells are numbered row by row from the top left."""

import numpy as np

from playmesh.api import OVER, Array, CompiledGame, Drawing, Mark, Minimax, WithDrawing

EMPTY = NOBODY = -1
LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))
_CELLS = np.arange(9).reshape(3, 3)
# Where each cell goes, in the seven ways to turn and flip the board.
IMAGES = np.array([np.rot90(grid, turns).ravel() for grid in (_CELLS, _CELLS.T) for turns in range(4)][1:])
COLOURS = {"X": "#d55e00", "O": "#1f86c9"}
SIGNS = (
    "M-.3-.4 0-.1.3-.4.4-.3.1 0 .4.3.3.4 0 .1-.3.4-.4.3-.1 0-.4-.3z",
    "M-.4 0a.4.4 0 1 0 .8 0a.4.4 0 1 0-.8 0zm.14 0a.26.26 0 1 1 .52 0a.26.26 0 1 1-.52 0z",
)
DEFAULTS = {
    "search.worlds": 1,
    "search.simulations": 24,
    "selfplay.games": 2048,
    "selfplay.random_moves": 0.3,
    "selfplay.cache_mb": 32,
    "trainer.replay_ratio": 4,
    "trainer.window": 1_000_000,
    "trainer.batch": 1024,
    "trainer.td_lambda": 0.8,
    "arena.opponents": "auto",
}


class TicTacToe(CompiledGame, WithDrawing, defaults=DEFAULTS, opponents={"minimax": Minimax(2)}):
    players, actions, longest, board_shape, symmetries = 2, 9, 9, (3, 3, 3), IMAGES.tolist()

    cells: Array  # a seat, or EMPTY
    turn: int
    winner: int

    def __init__(self) -> None:
        self.cells, self.turn, self.winner = np.full(9, EMPTY, np.int8), 0, NOBODY

    def mover(self) -> int:
        return OVER if self.winner != NOBODY or self.turn == 9 else self.turn % 2

    def legal(self) -> list[int]:
        return [cell for cell in range(9) if self.cells[cell] == EMPTY]

    def play(self, action: int) -> None:
        self.cells[action] = seat = self.turn % 2
        self.turn += 1
        for a, b, c in LINES:
            if self.cells[a] == self.cells[b] == self.cells[c] == seat:
                self.winner = seat

    def features(self) -> Array:
        """Three planes: the mover's stones, the opponent's, and the empty cells."""
        planes = np.zeros((3, 9), np.bool_)
        for cell, owner in enumerate(self.cells):
            planes[2 if owner == EMPTY else int(owner != self.turn % 2), cell] = True
        return planes

    def scores(self) -> tuple[float, float]:
        first = 0.5 if self.winner == NOBODY else 1.0 - self.winner
        return first, 1 - first

    def transform(self, symmetry: int) -> None:
        for cell, owner in enumerate(self.cells.copy()):
            self.cells[IMAGES[symmetry, cell]] = owner

    def action_name(self, action: int) -> str:
        return "abc"[action % 3] + "123"[action // 3]

    def picture(self) -> str:
        rows = (" ".join("XO."[owner] for owner in row) for row in self.cells.reshape(3, 3))
        return "\n".join(["  a b c", *(f"{number} {row}" for number, row in enumerate(rows, 1))])

    def drawing(self, seat: int) -> Drawing:
        marks = []
        for cell, owner in enumerate(self.cells.tolist()):
            (y, x), name = divmod(cell, 3), self.action_name(cell)
            marks.append(Mark(x, y, Mark.SQUARE, size=0.94, fill="#8882", cell=name))
            if owner != EMPTY:
                sign = "XO"[owner]
                marks.append(Mark(x, y, SIGNS[owner], size=0.8, fill=COLOURS[sign], cell=name, label=sign))
        for at in range(3):
            marks += [Mark(at, -0.62, text="abc"[at], size=0.14), Mark(-0.62, at, text="123"[at], size=0.14)]
        return Drawing((-0.75, -0.75, 3.3, 3.3), marks, COLOURS)
