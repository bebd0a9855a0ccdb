"""Nim. Take any number from one heap; whoever takes the last wins.

playmesh up --game nim:Nim --set 'game.options.heaps=[3, 4, 5]'
"""

import copy

from playmesh.api import OVER, PlainGame


class Nim(PlainGame):
    players = 2

    def __init__(self, heaps: tuple[int, ...] = (3, 4, 5)):
        self.heaps, self.most, self.turn = tuple(heaps), max(heaps), 0
        self.actions, self.longest = len(heaps) * self.most, sum(heaps)

    def mover(self):
        return self.turn % 2 if any(self.heaps) else OVER

    def legal(self):
        return [at * self.most + taken for at, heap in enumerate(self.heaps) for taken in range(heap)]

    def play(self, action):
        at, taken = divmod(action, self.most)
        self.heaps = (*self.heaps[:at], self.heaps[at] - taken - 1, *self.heaps[at + 1 :])
        self.turn += 1

    def features(self):
        return [heap == size for heap in self.heaps for size in range(self.most + 1)]

    def scores(self):
        return self.turn % 2, 1 - self.turn % 2

    def action_name(self, action):
        return f"{action % self.most + 1} from {chr(ord('a') + action // self.most)}"

    def picture(self):
        return "\n".join(f"{chr(ord('a') + at)} {'|' * heap}" for at, heap in enumerate(self.heaps))

    def copy(self):
        return copy.copy(self)
