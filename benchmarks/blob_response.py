"""Trains one seat of Blob against three that never change, and prints its margin as it goes.

python benchmarks/blob_response.py RUN rule|network SECONDS

The seat starts as the run's network. Against `rule`, it finds the margin that is there to be had. Against
the run's own bare network, it finds how exploitable that is. Both are lower bounds, since the seat has the
same view and the same size.
"""

import copy
import sys
import time
from pathlib import Path

import numpy as np
import torch

from playmesh.config import sources
from playmesh.games.base import OVER, margins
from playmesh.learning import methods
from playmesh.learning.examples import Examples
from playmesh.learning.learner import Learner
from playmesh.learning.settings import LearningSettings
from playmesh.networks import build
from playmesh.search.evaluator import softmax
from playmesh.store import run_config
from playmesh.trainer import checkpoints

GAMES, ROUNDS, REPORTS = 512, 200_000, 5  # for a step; for a margin
EXPLORATION = 0.03
SETTINGS = LearningSettings(learning_rate=0.001, magnet_pull=0.02, magnet_steps=50, td_lambda=0.6)


@torch.no_grad()
def logits_of(network, states):
    logits = network(torch.from_numpy(game.encode(states)))[0].numpy()
    return np.where(game.status(states).legal, logits, -np.inf)


def play(count, choose):
    """Seat 0's choices are `choose`'s, which also gets their games. Returns the finished states."""
    states = game.start(count, rng)
    while ((status := game.status(states)).mover != OVER).any():
        actions, has_choice = status.legal.argmax(axis=1), status.legal.sum(axis=1) > 1
        if len(ours := np.flatnonzero(has_choice & (status.mover == 0))):
            actions[ours] = choose(states.take(ours), ours)
        if len(theirs := np.flatnonzero(has_choice & (status.mover > 0))):
            actions[theirs] = opponent(states.take(theirs), rng)
        states = game.step(states, actions)  # all rounds are equally long
    return states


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
    ends = play(GAMES, explore)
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


def margin():
    ends = play(ROUNDS, lambda states, _: logits_of(learner.average, states).argmax(axis=1))
    found = margins(game.scores(ends), game.status(ends).players)[:, 0]
    return f"{found.mean():+.2f} ±{1.96 * found.std() / ROUNDS**0.5:.2f}"


folder, against, seconds = sys.argv[1:]
torch.set_num_threads(1)
torch.set_flush_denormal(True)
config, rng = run_config.existing(sources.Options(Path(folder))), np.random.default_rng(0)
game, wanted = config.game(), config.settings.network
network = build.create(wanted.name, game, wanted.options)
network.load_state_dict(checkpoints.load_newest(config.run.checkpoints)[0]["average"])
frozen, learner = copy.deepcopy(network), Learner(game, network, methods.MMD, SETTINGS, torch.device("cpu"))
opponents = {**game.opponents(), "network": lambda states, _: logits_of(frozen, states).argmax(axis=1)}
opponent = opponents[against]
for report in range(REPORTS + 1):
    deadline = time.monotonic() + float(seconds) / REPORTS
    while report and time.monotonic() < deadline:
        learner.train(learner.pack(fresh_examples()))
    print(f"after {learner.steps * GAMES:10,} rounds: {margin()}", flush=True)
