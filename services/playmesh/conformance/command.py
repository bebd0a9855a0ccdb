"""Runs the checks, and reports the first rule that is broken."""

import contextlib
import json
import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numba.core import event
from numpy.random import Generator

from playmesh import plugins, progress
from playmesh.config.settings import Settings
from playmesh.conformance import cost, features
from playmesh.conformance.rules import Broken, Walk, rows_of
from playmesh.conformance.secrets import Leak, SecretWatch
from playmesh.encoding import calibration
from playmesh.encoding.calibration import random_games
from playmesh.errors import InputError, PlaymeshError
from playmesh.matches import opponents
from playmesh.networks import registry as networks
from playmesh.rules import registry
from playmesh.rules.adapter import has_worlds
from playmesh.rules.base import Game, Reads, States

MAX_SECONDS = 60  # then no further game is begun
QUICK_SECONDS = 1.5
QUICK_LIMIT_SECONDS = 7  # for all of a quick check, but for compiling
SECRET_SECONDS = 10


class _OutOfTime(BaseException):
    """Not an Exception, which would be blamed on the game."""


@contextlib.contextmanager
def _within(seconds: float) -> Iterator[None]:
    """Leaves the block at the first sign of life after that time."""

    def look() -> None:
        if time.monotonic() - began - (compiling.duration if compiling.done else 0) > seconds:
            raise _OutOfTime

    began, compiling = time.monotonic(), event.TimingListener()
    progress.listeners.append(look)
    try:
        with event.install_listener("numba:compiler_lock", compiling):
            yield
    except _OutOfTime:
        print("note  the game is slow, so the quick check was cut short; `playmesh check-game` does it all")
    finally:
        progress.listeners.remove(look)


def _failure(error: Exception, where: str = "") -> PlaymeshError:
    rule = (
        str(error) if isinstance(error, Broken | InputError) else f"an exception: {plugins.describe(error)}"
    )
    return PlaymeshError(f"broken: {rule}{where}")


def _warm_up(game: Game, rng: Generator) -> None:
    """So that compiling takes none of a quick walk's time. The walk says more of any failure."""
    with contextlib.suppress(Exception):
        choices, ends = random_games(game, 1, rng)
        rows_of(game, some := choices[:1])
        if has_worlds(game):
            game.sample_worlds(some, 1, rng)
        if game.symmetries:
            game.transform(some, 0)
        game.scores(ends)
        game.values(ends)


def check_rules(game: Game, games: int, seed: int, quick: bool = False) -> tuple[States, list[str]]:
    """`game` is in its own units. Returns some positions, and the lines to print.

    Raises PlaymeshError if a rule is broken.
    """
    rng, lines = np.random.default_rng(seed), []
    if quick:
        _warm_up(game, rng)
    deadline = time.monotonic() + (QUICK_SECONDS if quick else MAX_SECONDS)
    walk, secrets = Walk(game, rng, deadline + QUICK_SECONDS if quick else math.inf), SecretWatch(game, rng)
    watched = 0.0
    try:
        while len(walk.starts) < games and time.monotonic() < deadline:
            walk.play_game()
            if game.hidden and has_worlds(game) and watched < SECRET_SECONDS:
                began = time.monotonic()
                secrets.check(walk.played[walk.starts[-1] :], began + QUICK_SECONDS)
                watched += time.monotonic() - began
    except Exception as error:
        setup = {} if walk.setup is None else {"setup": walk.setup}
        actions = walk.moves[: error.turn] if isinstance(error, Leak) else walk.moves
        position = json.dumps({"game": game.name, **setup, "actions": actions})
        raise _failure(error, f"\nThese moves lead to it: {position}") from None
    played = len(walk.starts)
    if walk.stalled == played and not quick:
        raise _failure(Broken(f"an endless game: none is over after `longest` ({game.longest}) actions"))
    try:
        positions = walk.check_together()
    except Exception as error:
        raise _failure(error) from None
    lines.append(
        f"ok    {game.name}: {played} random games, of {len(walk.played) / played:.1f} actions on average"
    )
    if walk.stalled:
        lines.append(
            f"note  {walk.stalled} of {played} random games reached `longest`, and so would be draws"
        )
    if not has_worlds(game):
        lines.append(
            "note  it cannot resample, so nothing checks that the mover's features leave the secrets out"
        )
    if not (walk.results_vary or quick):
        lines.append("note  every game had the same values, so there may be nothing to learn from")
    return positions, lines


def check_features(game: Game, seed: int, quick: bool, reads: Reads = Reads.DENSE) -> Iterator[str]:
    """Calibrates `game`. Before a run, a poor encoding is only warned of, since the rules are sound."""
    measured = calibration.measure(game, reads=reads)
    if (values := measured.units.values).scale != 1 or values.centre:
        yield "ok    its values are rescaled for the network"
    count = int(np.clip(1e6 / (measured.length * (measured.step_microseconds + 20)), 2, 200))
    choices = random_games(game, count, np.random.default_rng(seed))[0]
    for finding in features.findings(game, choices) if len(choices) else ():
        if finding.spoils_learning and not quick:
            raise _failure(Broken(finding.text))
        yield f"note  {finding.text}"
    if game.shape.features > game.shape.view and not game.hidden:
        yield "note  it has hidden features, but not `hidden = True`, so the search sees the whole state"


def check_network(game: Game, name: str, positions: States, options: Mapping[str, Any] = {}) -> str:
    from playmesh.conformance import network

    try:
        parameters = network.check(game, name, options, game.encode(positions))
    except Exception as error:
        raise _failure(error) from None
    counts = {"features": game.shape.features}
    if lists := game.shape.lists:
        counts |= {"active features": lists.feature_count, "move features": lists.move_feature_count}
    inputs = " and ".join(f"{count} {kind}" for kind, count in counts.items() if count)
    return f"ok    {name}: {parameters:,} parameters on {inputs}; its ONNX export matches"


def main(settings: Settings, games: int, seed: int, quick: bool = False, uncompiled: bool = False) -> None:
    def created(how: registry.How) -> Game:
        return registry.create(settings.game.name, settings.game.options, "uncompiled" if uncompiled else how)

    game = created("checked")
    reads = networks.reads(settings.network.name, game.__declaration__.networks)
    with _within(QUICK_LIMIT_SECONDS if quick else math.inf):
        positions, lines = check_rules(game, games, seed, quick)
        print(*lines, sep="\n", flush=True)
        for line in check_features(game, seed, quick, reads):
            print(line, flush=True)
    if quick:
        return
    for name in settings.arena.opponents if settings.arena.opponents != "auto" else ():
        opponents.find(game, name)(positions, np.random.default_rng(seed))
    calibration.measure(unchecked := created("compiled"), reads=reads)
    print(f"cost  {cost.describe(unchecked, positions)}", flush=True)
    print(check_network(game, settings.network.name, positions, settings.network.options))
