"""The defaults that follow from a game's calibration. Its own defaults, and the user's settings, go first."""

from typing import Any

from playmesh.config import scaling
from playmesh.config.scaling import Machine
from playmesh.encoding.calibration import Calibration, is_plain
from playmesh.learning import window
from playmesh.rules.base import Game

QUICK_FEATURES = 512  # a step that gives more outweighs a small network and the search
# Typical of each kind of game. A measured time would make the settings differ from start to start.
QUICK_MICROSECONDS, LARGE_MICROSECONDS, PLAIN_MICROSECONDS = 1, 8, 50
MESH_MICROSECONDS = 3  # for a simulation, outside the game
REQUEST_MICROSECONDS = 20_000  # of work in a request, beside which its fixed cost is small
GAME_SECONDS = 60  # that a game may take in an old run; self-play keeps a young run to fewer games
WINDOW_BYTES = 512e6


def _within(value: float, low: int, high: int) -> int:
    return min(max(round(value), low), high)


def _is_quick(game: Game) -> bool:
    return not is_plain(game) and game.shape.features <= QUICK_FEATURES


def simulation_microseconds(game: Game) -> float:
    """Of everything but the network."""
    step = (
        PLAIN_MICROSECONDS
        if is_plain(game)
        else QUICK_MICROSECONDS
        if _is_quick(game)
        else LARGE_MICROSECONDS
    )
    return step + MESH_MICROSECONDS


def defaults(game: Game, measured: Calibration, machine: Machine) -> dict[str, Any]:
    length, is_quick = measured.length, _is_quick(game)
    worlds, simulations = 4 if game.hidden else 1, 16
    if is_quick and not game.hidden:
        simulations = _within(measured.branching, 16, 32)
    cost = worlds * simulation_microseconds(game)
    worth_batching = 3 * max(REQUEST_MICROSECONDS / cost, 32)
    soon_ended = 1e6 * GAME_SECONDS / (length * simulations * cost)
    example_bytes = window.example_bytes(game, measured.branching)
    positions = _within(WINDOW_BYTES / example_bytes, 1000, 10**6 if is_quick else 200_000)
    # With more in play than the window holds, games would be stale before they were trained on.
    declared = game.__declaration__.defaults.get("trainer.window")  # which is checked only later
    usual_window = declared if isinstance(declared, int | float) else positions
    in_window = scaling.window(usual_window, machine, example_bytes) / length
    return {
        "search.worlds": worlds,
        "search.simulations": simulations,
        "selfplay.processes": "auto" if is_quick else "all",
        "selfplay.games": _within(min(worth_batching, soon_ended, in_window), 24, 4096),
        "trainer.replay_ratio": 4 if is_quick else 8,
        "trainer.batch": 1024 if is_quick else 256,
        "trainer.window": positions,
        "trainer.window_start": _within(250 * length, 20_000, 10**6),
        # The outcome then reaches back a quarter of the game or so.
        "trainer.td_lambda": round(min(max(1 - 4 / length, 0.6), 0.98), 2),
    }
