"""Refuses settings that cannot fit in memory, before the system has to kill something."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from playmesh.config.scaling import WINDOW_SHARE
from playmesh.config.settings import Settings
from playmesh.errors import InputError
from playmesh.hardware import machine
from playmesh.hardware.placement import Placement

if TYPE_CHECKING:
    from playmesh.rules.base import Game

# Everything here errs low, so that nothing that could run is refused.
PROCESS_BYTES = 60e6  # of its own, apart from the libraries that processes share
FEWEST_MOVES, NODE_BYTES = 2, 80
FIRST_TURNS = 64  # that a game in progress has room for; a game's `longest` can be far more than it takes


def check(settings: Settings, plan: Placement, services: Sequence[str], game: "Game | None" = None) -> None:
    """Without `game`, which is slow to load, only what does not depend on it is counted."""
    players = plan.selfplay_processes
    needs = {
        "selfplay.processes": players * PROCESS_BYTES,
        "inference.processes": len(plan.inference) * PROCESS_BYTES,
        "selfplay.cache_mb": players * settings.selfplay.cache_mb * 1e6,
    }
    if game:
        shape = game.shape
        turn = 4 * FEWEST_MOVES + 2 * shape.seats + 9
        needs["selfplay.games"] = players * plan.games * min(game.longest, FIRST_TURNS) * turn
        needs["search.simulations"] = (
            players * settings.search.worlds * settings.search.simulations * NODE_BYTES
        )
        if "trainer" in services and settings.trainer.replay_ratio:
            needs["trainer.window"] = window_bytes(settings, game)
    if (needed := sum(needs.values())) > (there := machine.memory_bytes()):
        key = max(needs, key=needs.__getitem__)
        raise InputError(
            f"these settings need at least {needed / 1e9:,.1f} GB of memory, and there are "
            f"{there / 1e9:,.1f}. The largest part, {needs[key] / 1e9:,.1f} GB, is for {key} = "
            f"{settings.flat()[key]}"
        )


def window_bytes(settings: Settings, game: "Game") -> int:
    from playmesh.learning import window  # which loads NumPy

    each = window.example_bytes(game, FEWEST_MOVES)
    return each * positions_held(settings, each)


def positions_held(settings: Settings, example_bytes: int) -> int:
    """Of the replay window, in memory at once."""
    return min(settings.trainer.window, max(int(WINDOW_SHARE * machine.memory_bytes() / example_bytes), 1000))
