"""Hex with active features and move features, for the network `sparse`. docs/extending.md explains it.

playmesh up --game sparse_hex:Hex
"""

import hex
from hex import FAR, NEAR, NEIGHBOURS
from playmesh.api import WithActiveFeatures, WithMoveFeatures

RINGS, JOINS = 3**6, 16  # the ways to fill a cell's neighbours; and to join both seats' edges through it


class Hex(hex.Hex, WithActiveFeatures, WithMoveFeatures):
    def __init__(self, size: int = 7):
        super().__init__(size)
        self.feature_count = self.actions * (8 + JOINS)
        self.move_feature_count = self.actions + RINGS + JOINS

    def active_features(self):
        """For each cell: whose stone it holds, with that stone's edges; or what a stone there would join."""
        seat, found = self.turn % 2, []
        for cell in range(self.actions):
            row, column = cell // self.size, cell % self.size
            if self.stones[seat, row, column]:
                found.append((8 + JOINS) * cell + self.edges[seat, row, column])
            elif self.stones[1 - seat, column, row]:
                found.append((8 + JOINS) * cell + 4 + self.edges[1 - seat, column, row])
            else:
                found.append((8 + JOINS) * cell + 8 + self.surroundings(row, column)[1])
        return found

    def move_features(self, action):
        ring, joins = self.surroundings(action // self.size, action % self.size)
        return action, self.actions + ring, self.actions + RINGS + joins

    def surroundings(self, row, column):
        """The six neighbours, as digits; and the edges that they are joined to, for each seat."""
        seat, ring, own, other = self.turn % 2, 0, 0, 0
        for down, across in NEIGHBOURS:
            r, c = row + down, column + across
            if not 0 <= r < self.size:
                ring, own = 3 * ring + 1, own | (NEAR if r < 0 else FAR)
            elif not 0 <= c < self.size:
                ring, other = 3 * ring + 2, other | (NEAR if c < 0 else FAR)
            else:
                ring = 3 * ring + int(self.stones[seat, r, c]) + 2 * int(self.stones[1 - seat, c, r])
                own, other = own | int(self.edges[seat, r, c]), other | int(self.edges[1 - seat, c, r])
        return ring, 4 * own + other
