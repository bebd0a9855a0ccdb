"""examples/hex.py as a PlainGame: its own code, and as one would rewrite it for speed in plain Python."""

import copy

from hex import Hex
from playmesh.api import OVER, PlainGame

NEAR, FAR = 1, 2
STEPS = ((-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0))
SIZE = 7
CELLS = range(SIZE * SIZE)
ACROSS = [cell % SIZE * SIZE + cell // SIZE for cell in CELLS]  # as the other seat sees it
NEIGHBOURS = [
    [cell + SIZE * r + c for r, c in STEPS if 0 <= cell // SIZE + r < SIZE and 0 <= cell % SIZE + c < SIZE]
    for cell in CELLS
]


def _copy(self):
    twin = copy.copy(self)
    twin.stones, twin.edges = self.stones.copy(), self.edges.copy()
    return twin


_METHODS = {name: member for name, member in vars(Hex).items() if callable(member)}
SameHex = type("SameHex", (PlainGame,), {**_METHODS, "players": 2, "copy": _copy})


class PlainHex(PlainGame):
    players, actions, longest, board_shape = 2, len(CELLS), len(CELLS), (6, SIZE, SIZE)
    symmetries = (CELLS[::-1],)

    def __init__(self):
        self.stones, self.edges = ([[0] * len(CELLS) for _ in range(2)] for _ in range(2))
        self.turn, self.won = 0, False

    def copy(self):
        twin = object.__new__(PlainHex)
        twin.stones, twin.edges = [part[:] for part in self.stones], [part[:] for part in self.edges]
        twin.turn, twin.won = self.turn, self.won
        return twin

    def mover(self):
        return OVER if self.won else self.turn % 2

    def legal(self):
        own, other = self.stones[self.turn % 2], self.stones[1 - self.turn % 2]
        return [cell for cell in CELLS if not (own[cell] or other[ACROSS[cell]])]

    def play(self, action):
        stones, edges = self.stones[self.turn % 2], self.edges[self.turn % 2]
        stones[action], joined = 1, NEAR * (action < SIZE) | FAR * (action >= len(CELLS) - SIZE)
        for cell in NEIGHBOURS[action]:
            joined |= edges[cell]
        group = [action]
        for cell in group:
            if stones[cell] and edges[cell] != joined:
                edges[cell] = joined
                group += NEIGHBOURS[cell]
        self.won, self.turn = joined == NEAR | FAR, self.turn + 1

    def features(self):
        own, other = self.turn % 2, 1 - self.turn % 2
        turned = [self.edges[other][cell] for cell in ACROSS]
        return [
            *self.stones[own],
            *[edges & NEAR for edges in self.edges[own]],
            *[edges // FAR for edges in self.edges[own]],
            *[self.stones[other][cell] for cell in ACROSS],
            *[edges & NEAR for edges in turned],
            *[edges // FAR for edges in turned],
        ]

    def scores(self):
        return self.turn % 2, 1 - self.turn % 2

    def transform(self, symmetry):
        self.stones = [part[::-1] for part in self.stones]
        self.edges = [[(0, FAR, NEAR, NEAR | FAR)[edges] for edges in part[::-1]] for part in self.edges]
