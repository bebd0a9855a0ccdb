"""Compiles every kernel that a service will need. Compiling later would block its event loop."""

import numpy as np

from playmesh.records.notation import parse
from playmesh.rules.adapter import has_worlds
from playmesh.rules.base import OVER, Array, Game
from playmesh.rules.compiled.game import Compiled
from playmesh.rules.legal_moves import by_slot
from playmesh.rules.moves import random_actions
from playmesh.search import tree
from playmesh.search.cache import Cache
from playmesh.search.evaluator import Evaluator, Prediction
from playmesh.search.plan import BARE, Plan
from playmesh.search.search import Search

MOVES = 64


def blank(game: Game) -> Evaluator:
    async def evaluate(rows: Array, moves: Array) -> Prediction:
        logits, values = (np.zeros((len(rows), width), np.float32) for width in game.shape[2:4])
        return Prediction(by_slot(logits, moves), values, 0)

    return evaluate


async def compile_kernels(game: Game) -> None:
    """Play a throw-away game, by way of the notation, searching each move."""
    rng = np.random.default_rng(0)
    search, states = Search(game, Cache(blank(game), game.shape, 1), rng), game.start(1, rng)
    plan = (
        Plan(1, 2, candidates=2, proofs=True, endings=not game.hidden, leaves=2) if has_worlds(game) else BARE
    )
    # A long game may not end within those moves.
    none, seats = np.empty(0, np.int64), game.shape.seats
    tree.finish(*tree.allocate(0, 0, seats), none, np.empty((0, seats), np.float32), True)
    if isinstance(game, Compiled):
        game.scores(states[:0])
        game.values(states[:0])
    (setup,), actions = game.setups(states), list[str]()
    while len(actions) < MOVES and (mover := game.status(states).mover[0]) != OVER:
        if mover >= 0:
            await search.run(parse(game, setup, actions), plan)
        action = random_actions(game, states, rng)
        actions.append(game.action_names(states)[0][action[0]])
        states = game.step(states, action)
