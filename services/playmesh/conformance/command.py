"""Runs the checks, and reports the first rule that is broken."""

import json
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from playmesh import plugins
from playmesh.config.settings import Settings
from playmesh.conformance.rules import Broken, Walk
from playmesh.errors import InputError, PlaymeshError
from playmesh.evaluation import opponents
from playmesh.games.base import Game, States

MAX_SECONDS = 60  # then no further game is begun


def _failure(error: Exception, where: str = "") -> PlaymeshError:
    rule = (
        str(error) if isinstance(error, Broken | InputError) else f"an exception: {plugins.describe(error)}"
    )
    return PlaymeshError(f"broken: {rule}{where}")


def check_rules(game: Game, games: int, seed: int) -> tuple[States, list[str]]:
    """Some positions, and the lines to print. Raises PlaymeshError if a rule is broken."""
    walk, played, began = Walk(game, np.random.default_rng(seed)), 0, time.monotonic()
    try:
        while played < games and time.monotonic() < began + MAX_SECONDS:
            walk.play_game()
            played += 1
    except Exception as error:
        setup = {} if walk.setup is None else {"setup": walk.setup}
        position = json.dumps({"game": game.name, **setup, "actions": walk.moves})
        raise _failure(error, f"\nThese moves lead to it: {position}") from None
    try:
        positions = walk.check_together()
    except Exception as error:
        raise _failure(error) from None
    lines = [
        f"ok    {game.name}: {played} random games, of {len(walk.played) / played:.1f} actions on average"
    ]
    if not walk.results_vary:
        lines.append("note  every game had the same values, so there may be nothing to learn from")
    return positions, lines


def check_network(game: Game, name: str, positions: States, options: Mapping[str, Any] = {}) -> str:
    from playmesh.conformance import network

    try:
        parameters = network.check(game, name, options, game.encode(positions))
    except Exception as error:
        raise _failure(error) from None
    return (
        f"ok    {name}: {parameters:,} parameters on {game.shape.features} features; its ONNX export matches"
    )


def main(settings: Settings, games: int, seed: int) -> None:
    game = settings.game.create()
    positions, lines = check_rules(game, games, seed)
    for name in settings.arena.opponents if settings.arena.opponents != "auto" else ():
        opponents.find(game, name)(positions, np.random.default_rng(seed))
    print(*lines, sep="\n", flush=True)
    print(check_network(game, settings.network.name, positions, settings.network.options))
