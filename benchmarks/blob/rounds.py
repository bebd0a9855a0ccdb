"""Rounds of a run's Blob, with one seat against the others."""

from pathlib import Path

import numpy as np
import torch

from playmesh.config import sources
from playmesh.matches import choosers, opponents
from playmesh.models import versions
from playmesh.models.local import LocalEvaluator, finish
from playmesh.rules.base import OVER, margins
from playmesh.store import run_config


class Table:
    def __init__(self, folder):
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        self.config = run_config.existing(sources.Options(Path(folder)))
        self.game, self.rng = self.config.game(), np.random.default_rng(0)
        self.evaluator = versions.load(self.game, self.config.run, "latest")
        self.opponents = {**opponents.named(self.game), "network": self.player(self.game, 0)}

    def player(self, game, simulations):
        choose = choosers.network(LocalEvaluator(game, self.evaluator.model, 0), simulations, self.rng)
        return lambda states, _: finish(choose(states))

    def play(self, states, choose, against):
        """Seat 0's choices are `choose`'s, which also gets their games. Returns the finished states."""
        while ((status := self.game.status(states)).mover != OVER).any():
            actions, has_choice = status.legal.argmax(axis=1), status.legal.sum(axis=1) > 1
            if len(ours := np.flatnonzero(has_choice & (status.mover == 0))):
                actions[ours] = choose(states.take(ours), ours)
            if len(theirs := np.flatnonzero(has_choice & (status.mover > 0))):
                actions[theirs] = self.opponents[against](states.take(theirs), self.rng)
            states = self.game.step(states, actions)  # all rounds are equally long
        return states

    def margins(self, count, choose, against):
        """Seat 0's, always on the same deals, so that differences between players have little noise."""
        deals = self.game.start(count, np.random.default_rng(1))
        parts = np.array_split(deals, max(count // 4096, 1))
        ends = np.concatenate([self.play(part, choose, against) for part in parts])
        return margins(self.game.scores(ends), self.game.status(ends).players)[:, 0]


def mean_of(samples):
    return f"{samples.mean():+.2f} ±{1.96 * samples.std() / len(samples) ** 0.5:.2f}"
