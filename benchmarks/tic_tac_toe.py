"""Counts the move sequences that beat a run's bare network: python benchmarks/tic_tac_toe.py RUN"""

import asyncio
import sys
from pathlib import Path

import numpy as np

from playmesh.matches import choosers
from playmesh.models import versions
from playmesh.rules.base import OVER
from playmesh.store import run_config


async def main(path):
    own, rng = run_config.as_stored(path), np.random.default_rng(0)
    game = own.game()
    evaluator = versions.load(game, own.run, "latest")
    network = choosers.network(evaluator, 0, rng)
    for seat in (0, 1):
        states, results = game.start(1, rng), []
        while len(states):
            status = game.status(states)
            if status.mover[0] == seat:
                states = game.step(states, await network(states))
            else:
                owners, actions = np.nonzero(status.legal)
                states = game.step(states[owners], actions)
            over = game.status(states).mover == OVER
            results += game.values(states[over])[:, seat].tolist()
            states = states[~over]
        print(f"in seat {seat}, it loses {results.count(-1)} of {len(results)} sequences")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
