"""Trains one seat of Blob against three that never change, and prints its margin as it goes.

python benchmarks/blob/response.py RUN rule|network SECONDS

The seat starts as the run's network. Against `rule`, it finds the margin that is there to be had. Against
the run's own bare network, it finds how exploitable that is. Both are lower bounds, since the seat has the
same view and the same size.
"""

import sys
import time

import numpy as np
import torch

from playmesh.learning import methods
from playmesh.learning.examples import Examples
from playmesh.learning.learner import Learner
from playmesh.learning.settings import LearningSettings
from playmesh.networks import build
from playmesh.search.evaluator import softmax
from playmesh.trainer import checkpoints
from rounds import Table, mean_of

GAMES, ROUNDS, REPORTS = 512, 100_000, 3  # for a step; for a margin
EXPLORATION = 0.03
SETTINGS = LearningSettings(learning_rate=0.001, magnet_pull=0.02, magnet_steps=50, td_lambda=0.6)


@torch.no_grad()
def logits_of(network, states):
    logits = network(torch.from_numpy(game.encode(states)))[0].numpy()
    return np.where(game.status(states).legal, logits, -np.inf)


def fresh_examples():
    def explore(states, games):
        logits = logits_of(learner.network, states)
        legal = np.isfinite(logits)
        shares = (1 - EXPLORATION) * softmax(logits, legal) + EXPLORATION * legal / legal.sum(axis=1)[:, None]
        with np.errstate(divide="ignore"):
            actions = (np.log(shares) + rng.gumbel(size=shares.shape)).argmax(axis=1)
        choices.append((games, states, legal, shares, actions))
        return actions

    choices = []
    ends = table.play(game.start(GAMES, rng), explore, against)
    columns = [np.concatenate(column) for column in zip(*choices, strict=True)]
    order = columns[0].argsort(kind="stable")
    games, states, legal, shares, actions = (column.take(order, axis=0) for column in columns)
    left = np.bincount(games).cumsum()[games] - np.arange(len(games)) - 1
    return Examples(
        states,
        moves=np.where(legal, np.arange(game.shape.actions), -1).astype(np.int16),
        policy=shares.astype(np.float16),
        value=game.values(ends)[games],
        weight=np.ones(len(games), np.float16),
        players=game.status(states).players,
        extras=np.empty((len(games), 0), np.float16),
        path=np.stack([actions, np.zeros_like(left), left], axis=1).astype(np.int16),
    )


def margins():
    return table.margins(ROUNDS, lambda states, _: logits_of(learner.average, states).argmax(axis=1), against)


folder, against, seconds = sys.argv[1:]
table = Table(folder)
game, rng, wanted = table.game, table.rng, table.config.settings.network
state = checkpoints.load_newest(table.config.run.checkpoints)[0]
network = build.create(wanted.name, game, wanted.options | state.get("size", {}))
network.load_state_dict(state["average"])
learner = Learner(game, network, methods.Mmd(), SETTINGS, torch.device("cpu"))
print(f"at first: {mean_of(first := margins())}", flush=True)
for _ in range(REPORTS):
    deadline = time.monotonic() + float(seconds) / REPORTS
    while time.monotonic() < deadline:
        learner.train(learner.pack(fresh_examples()))
    found = margins()
    print(
        f"{learner.steps * GAMES:,} rounds: {mean_of(found)}, a gain of {mean_of(found - first)}", flush=True
    )
