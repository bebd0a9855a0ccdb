"""What a move costs, and in which of the game's methods."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from playmesh.rules.adapter import Adapter
from playmesh.rules.base import Game, States
from playmesh.rules.batched import Batched
from playmesh.rules.lists import rows_for
from playmesh.rules.moves import legal_moves_of, random_actions

SECONDS = 0.02  # that a timing should take


def _parts(game: Game, states: States) -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(0)
    actions = random_actions(game, states, rng)
    moves = legal_moves_of(game, states).moves
    if not isinstance(game, Batched):
        names = (
            ("play", "mover and legal", "features")
            if isinstance(game, Adapter)
            else ("step", "status", "encode")
        )
        calls = (
            partial(game.step, states, actions),
            partial(game.status, states),
            partial(rows_for, game, states, moves),
        )
        return dict(zip(names, calls, strict=True))
    objects, spares = states.tolist(), list(game.objects(states))
    return {
        "copy": lambda: [state.copy() for state in objects],
        "play": lambda: [state.play(action) for state, action in zip(spares, actions.tolist(), strict=True)],
        "mover": lambda: [state.mover() for state in objects],
        "legal": lambda: [[*state.legal()] for state in objects],
        "features": lambda: [(state.features(), state.hidden_features()) for state in objects],
    } | ({"features": partial(rows_for, game, states, moves)} if game.shape.lists else {})


def _timed(game: Game, states: States) -> dict[str, float]:
    microseconds = {}
    for name, call in _parts(game, states).items():
        began = time.thread_time()
        call()
        microseconds[name] = 1e6 * (time.thread_time() - began) / len(states)
    return microseconds


def describe(game: Game, choices: States) -> str:
    size = int(np.clip(1e6 * SECONDS / sum(_timed(game, choices[:4]).values()), 4, 1000))
    turns = [_timed(game, np.resize(choices, size)) for _ in range(3)]
    parts = sorted(((min(turn[name] for turn in turns), name) for name in turns[0]), reverse=True)
    listed = ", ".join(f"{name} {cost:,.2f}" for cost, name in parts)
    return f"a move takes {sum(cost for cost, _ in parts):,.2f} us: {listed}"
