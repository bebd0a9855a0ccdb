"""How many games to play at once: no more than suits the model's cost, and the run's age."""

import math
import time

import numpy as np

from playmesh.encoding.calibration import Calibration, random_games
from playmesh.hardware.placement import COHORTS
from playmesh.rules.base import Game
from playmesh.rules.moves import legal_moves_of
from playmesh.search.evaluator import Evaluator
from playmesh.search.plan import Plan

GAME_SECONDS = 30  # at most, or the trainer would wait long for its first games, and then get stale ones
FEWEST = 24
PATIENCE_SECONDS = 2  # other services are starting too, so a slow answer may be chance
LONG_CALL_SECONDS = 0.05
FIRST_GAMES, POSITIONS_FOR_A_GAME = 384, 32
BRISK_GROWTH = 4  # games added for each that ends
YOUNG_RUNS_MOST = 4096  # in a process
OLD_RUNS_SHARE = 1 / 16  # of its games so far, that may be in play


def in_play(games: int, measured: Calibration, window: int, one_process: int, brisk: bool) -> float:
    """The most games that the whole mesh may have in play, once it has finished `games`.

    A young run learns most from few, since a newer network then plays each. A `brisk` one starts small only
    so that its first games end soon. The cap is as many as the `window` holds, since more would be stale
    before they were trained on; or as many as the game asks for in `one_process`.
    """
    young = max(FIRST_GAMES + brisk * BRISK_GROWTH * games, games * measured.length / POSITIONS_FOR_A_GAME)
    return min(young, max(window / measured.length, one_process))


def cohort_after(games: int, in_mesh: float, processes: int, affordable: int) -> int:
    """An old run changes slowly. It can go beyond what is `affordable`, and so send larger blocks."""
    most = max(min(affordable, YOUNG_RUNS_MOST), games * OLD_RUNS_SHARE / processes)
    return max(min(int(in_mesh / processes / COHORTS), math.ceil(most / COHORTS)), 1)


async def games_at_once(
    game: Game, evaluator: Evaluator, plan: Plan, measured: Calibration, most: int, sharing: float
) -> int:
    """Times the model as it is served. `sharing` is the self-play processes for each core."""
    if most <= FEWEST or not len(choices := random_games(game, 1, np.random.default_rng(0))[0]):
        return most
    rows, affordable = game.encode(choices[:1]).repeat(256, axis=0), 0.0
    moves = legal_moves_of(game, choices[:1]).moves.repeat(len(rows), axis=0)
    await evaluator(rows[:1], moves[:1])  # which waits for the model
    size, deadline = 16, time.monotonic() + PATIENCE_SECONDS
    while affordable < most and time.monotonic() < deadline:
        began = time.monotonic()
        await evaluator(rows[:size], moves[:size])
        seconds = time.monotonic() - began
        simulation = sharing * seconds / size + measured.step_microseconds / 1e6
        affordable = max(
            affordable, GAME_SECONDS / (measured.length * plan.worlds * max(plan.simulations, 1) * simulation)
        )
        size = min(4 * size, len(rows)) if seconds < LONG_CALL_SECONDS else size
    return min(most, max(int(affordable), FEWEST))
