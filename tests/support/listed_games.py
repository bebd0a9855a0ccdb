"""Small games with active features, move features or both."""

import copy

import numpy as np

from playmesh.api import OVER, CompiledGame, PlainGame, WithActiveFeatures, WithMoveFeatures
from support.plain_games import HighCard


class Heaps(PlainGame):
    """Take one or more from one of two heaps. The last to take wins, by leaving them equal."""

    players, actions, longest = 2, 12, 12
    symmetries = ([*range(6, 12), *range(6)],)

    def __init__(self):
        self.left, self.right, self.turn = 6, 5, 0

    def mover(self):
        return self.turn % 2 if self.left + self.right else OVER

    def legal(self):
        return [action for action in range(12) if action % 6 < (self.left if action < 6 else self.right)]

    def play(self, action):
        self.left -= (action + 1) * (action < 6)
        self.right -= (action - 5) * (action >= 6)
        self.turn += 1

    def transform(self, symmetry):
        self.left, self.right = self.right, self.left

    def scores(self):
        return self.turn % 2, 1 - self.turn % 2

    def copy(self):
        return copy.copy(self)


class ActiveHeaps(Heaps, WithActiveFeatures):
    feature_count = 70_000  # so that a number takes three bytes

    def active_features(self):
        return [*range(self.left), 69_000 + 7 * self.left + self.right]


class MoveHeaps(Heaps, WithMoveFeatures):
    move_feature_count = 20

    def features(self):
        return self.left, self.right

    def move_features(self, action):
        gap = self.left - self.right if action < 6 else self.right - self.left
        return action, 12 + min(abs(gap - action % 6 - 1), 7)


class BothHeaps(ActiveHeaps, WithMoveFeatures):
    move_feature_count = 5000  # too many to be scored all at once
    move_features = MoveHeaps.move_features


class CompiledHeaps(BothHeaps, CompiledGame):
    left: int
    right: int
    turn: int

    def active_features(self):
        found = np.arange(self.left + 1)
        found[-1] = 69_000 + 7 * self.left + self.right
        return found


class ListedHighCard(HighCard, WithActiveFeatures, WithMoveFeatures):
    feature_count, move_feature_count = 16, 8

    def active_features(self):
        return [self.cards[self.mover()], *(4 + 2 * at + stay for at, stay in enumerate(self.stays))]

    def move_features(self, action):
        return (2 * self.cards[self.mover()] + action,)
