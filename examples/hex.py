"""Hex. Seat 0 joins the top row to the bottom, and seat 1 the left column to the right. There is no swap.

playmesh up --game hex:Hex --set game.options.size=7
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from playmesh.api import OVER, CompiledGame, Drawing, Mark, WithDrawing

NEAR, FAR = 1, 2  # a seat's two edges, as bits
COLOURS = {"Red": "#d8452f", "Blue": "#2476c7"}
NEIGHBOURS = ((-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0))


class Hex(CompiledGame, WithDrawing):
    """Seat 1 sees the board transposed. So both seats play downwards, and learn from each other."""

    players = 2

    stones: np.ndarray  # [seat, row, column], as that seat sees the board
    edges: np.ndarray  # the same: the edges that each stone is joined to
    turn: int
    won: bool

    def __init__(self, size: Annotated[int, Field(ge=2, le=19)] = 7):
        self.size, self.actions, self.longest = size, size * size, size * size
        self.board_shape = (6, size, size)
        self.symmetries = [list(reversed(range(size * size)))]  # half a turn
        self.stones, self.edges = np.zeros((2, size, size), bool), np.zeros((2, size, size), np.uint8)
        self.turn, self.won = 0, False

    def mover(self):
        return OVER if self.won else self.turn % 2

    def legal(self):
        own, other = self.stones[self.turn % 2], self.stones[1 - self.turn % 2]
        return np.flatnonzero(~(own | other.T))

    def play(self, action):
        seat, row, column = self.turn % 2, action // self.size, action % self.size
        self.stones[seat, row, column] = True
        edges = NEAR * (row == 0) | FAR * (row == self.size - 1)
        for down, across in NEIGHBOURS:
            if 0 <= row + down < self.size and 0 <= column + across < self.size:
                edges |= self.edges[seat, row + down, column + across]
        spread(self.stones[seat], self.edges[seat], row, column, edges)
        self.won, self.turn = edges == NEAR | FAR, self.turn + 1

    def features(self):
        """For the mover and then the opponent: stones, and those joined to each of that seat's edges."""
        planes, seat = np.empty(self.board_shape, np.bool_), self.turn % 2
        for row in range(self.size):
            for column in range(self.size):
                planes[0, row, column] = self.stones[seat, row, column]
                planes[1, row, column] = self.edges[seat, row, column] & NEAR
                planes[2, row, column] = self.edges[seat, row, column] & FAR
                planes[3, row, column] = self.stones[1 - seat, column, row]
                planes[4, row, column] = self.edges[1 - seat, column, row] & NEAR
                planes[5, row, column] = self.edges[1 - seat, column, row] & FAR
        return planes

    def scores(self):
        return self.turn % 2, 1 - self.turn % 2

    def transform(self, symmetry):
        self.stones[:] = self.stones[:, ::-1, ::-1].copy()
        turned = self.edges[:, ::-1, ::-1].copy()
        self.edges[:] = (turned & NEAR) * FAR + (turned & FAR) // FAR

    def action_name(self, action):
        row, column = divmod(action, self.size)[:: -1 if self.turn % 2 else 1]
        return f"{chr(ord('a') + column)}{row + 1}"

    def picture(self):
        marks = np.array([".", "X", "O"])[self.stones[0] + 2 * self.stones[1].T]
        letters = " ".join(chr(ord("a") + column) for column in range(self.size))
        return "\n".join(
            [f"   {letters}", *(f"{' ' * r}{r + 1:2} {' '.join(row)}" for r, row in enumerate(marks))]
        )

    def drawing(self, seat):
        """A ring of small hexagons shows each seat's edges."""
        marks, inside, (red, blue) = [], range(self.size), COLOURS.values()
        for row in range(-1, self.size + 1):
            for column in range(-1, self.size + 1):
                place = Mark(column + row / 2, 0.866 * row, Mark.HEXAGON, stroke="#888")
                if row in inside and column in inside:
                    owner = self.stones[0, row, column] + 2 * self.stones[1, column, row]
                    name = f"{chr(ord('a') + column)}{row + 1}"
                    marks.append(replace(place, fill=("#8882", red, blue)[owner], cell=name))
                elif row in inside or column in inside:
                    marks.append(replace(place, fill=blue if row in inside else red, size=0.4))
        return Drawing((-1.3, -1.2, 1.5 * self.size + 1.1, 0.866 * self.size + 1.5), marks, COLOURS)


def spread(stones, edges, row, column, joined):
    """Mark a stone's whole group as `joined` to those edges."""
    if (
        0 <= row < len(stones)
        and 0 <= column < len(stones)
        and stones[row, column]
        and edges[row, column] != joined
    ):
        edges[row, column] = joined
        for down, across in NEIGHBOURS:
            spread(stones, edges, row + down, column + across, joined)
