"""Players add beans to a jar. Random play leaves early, and so never sees it half full."""

import copy

from playmesh.api import CHANCE, OVER, PlainGame

FULL = 100


class Jar(PlainGame):
    """Action 0 is a draw. With 50 beans in, chance adds one or two."""

    players, actions, longest = 2, 4, 200

    def __init__(self):
        self.beans, self.turn, self.drawn = 0, 0, False

    def mover(self):
        if self.drawn or self.beans >= FULL:
            return OVER
        return CHANCE if self.beans in (50, 51, 52) else self.turn

    def legal(self):
        return [1, 2] if self.mover() == CHANCE else [0, 1, 2, 3]

    def chance_weight(self, outcome):
        return outcome

    def play(self, action):
        self.beans, self.turn, self.drawn = self.beans + action, 1 - self.turn, action == 0

    def features(self):
        return [self.beans]

    def scores(self):
        return [0.5, 0.5] if self.drawn else [self.turn, 1 - self.turn]

    def copy(self):
        return copy.copy(self)


class Share(Jar):
    def legal(self):
        return [1, 2, 3]

    def features(self):
        return [self.beans / FULL]
