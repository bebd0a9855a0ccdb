"""The search alone, in one game with 10 legal moves: numbered from 0 to 9, and spread over 32,767 actions.

Then the bytes for a tree node, and for a position in the replay window, in self-play of chess.
"""

import asyncio
import time
from statistics import median

import numpy as np

from playmesh.api import OVER, CompiledGame
from playmesh.learning import examples, targets
from playmesh.learning.window import ReplayWindow
from playmesh.rules import registry
from playmesh.search import tree
from playmesh.search.evaluator import Prediction
from playmesh.search.plan import Plan
from playmesh.search.search import Search
from playmesh.selfplay.cohort import Cohort


class Digits(CompiledGame):
    players, longest = 2, 30

    total: int
    turn: int

    def __init__(self, actions=10):
        self.actions, self.total, self.turn = actions, 0, 0

    def mover(self):
        return OVER if self.turn == 30 else self.turn % 2

    def legal(self):
        return np.arange(10) * ((self.actions - 1) // 9)

    def play(self, action):
        self.total, self.turn = (self.total + action // ((self.actions - 1) // 9)) % 15, self.turn + 1

    def features(self):
        return self.total, self.turn / 2

    def scores(self):
        return self.total % 2, 1 - self.total % 2


async def blank(rows, moves):
    return Prediction(np.zeros(moves.shape, np.float32), np.zeros((len(rows), 2), np.float32), 1)


async def simulations_per_second(game):
    search, began = Search(game, blank, np.random.default_rng(0)), time.perf_counter()
    for _ in range(20):
        await search.run(game.start(1024, None), Plan(1, 32, root="gumbel", proofs=True))
    return search.cost.simulations / (time.perf_counter() - began)


async def main():
    games = [registry.create("wide_actions:Digits", {"actions": actions}) for actions in (10, 32_767)]
    turns = [[await simulations_per_second(game) for game in games] for _ in range(4)][1:]
    print("simulations/s: {:,.0f} and {:,.0f}".format(*map(median, zip(*turns, strict=True))))
    print(f"the wide game's share: {median(wide / narrow for narrow, wide in turns):.0%}")

    game, window, nodes = registry.create("chess"), ReplayWindow(10_000), []
    cohort = Cohort(game, blank, 64, np.random.default_rng(0))
    while len(window) < 10_000:
        if records := await cohort.move(Plan(1, 16, root="gumbel", proofs=True, endings=True)):
            replayed = examples.replayed(game, records)
            window.add(examples.from_replayed(records, replayed, targets.search_returns, 0.9, None)[0])
        search = cohort.search
        nodes.append(tree.node_bytes(search._states.itemsize, search._free_edge / search._size, 2))
    print(f"chess: at most {max(nodes)} bytes a node, and {window.bytes / len(window):.0f} a position")


if __name__ == "__main__":
    asyncio.run(main())
