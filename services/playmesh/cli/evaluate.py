"""`playmesh eval`: one version against a table of one opponent, or on solved positions."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from playmesh.errors import InputError
from playmesh.evaluation import solved, versions
from playmesh.evaluation.evaluate import play_match
from playmesh.evaluation.local import LocalEvaluator
from playmesh.evaluation.player import AsyncPlayer, finish
from playmesh.store.run import RunDirectory
from playmesh.store.run_config import Config


class Request(NamedTuple):
    opponent: str
    opponent_run: Path | None
    version: str
    games: int
    simulations: int
    match_options: Mapping[str, Any]
    seed: int


def main(config: Config, request: Request, as_json: bool) -> None:
    game, name = config.game(), request.opponent
    theirs: str | LocalEvaluator = name
    if versions.is_version(name):
        theirs = versions.load(
            game, RunDirectory(request.opponent_run) if request.opponent_run else config.run, name
        )
    elif request.opponent_run:
        raise InputError(f"--opponent-run goes with a version as the opponent, not with {name}")
    ours = versions.load(game, config.run, request.version)
    result = play_match(ours, theirs, request.games, request.simulations, request.match_options, request.seed)
    if as_json:
        print(json.dumps({"opponent": name, **asdict(result)}))
        return
    how = f"{result.simulations} simulations a move" if result.simulations else "bare network"
    players = max(result.players, 2)  # a lone player is set beside its opponent
    wins = f"{result.match_length}-round matches" if result.match_length > 1 else "games"
    rival = name + (f" of {request.opponent_run}" if request.opponent_run else "")
    print(f"version {result.version} ({how}) against {players - 1} x {rival}, {result.games:,} games")
    print(f"margin    {result.margin:+.2f} ±{result.margin_ci95:.2f} points a game")
    print(
        f"win rate  {result.win_rate:.1%} ±{result.win_rate_ci95:.1%} of {wins} "
        f"(equals win {1 / players:.1%})"
    )


def on_positions(
    config: Config, path: Path, version_name: str, simulations: int, seed: int, as_json: bool
) -> None:
    game = config.game()
    positions, evaluator = solved.read(game, path), versions.load(game, config.run, version_name)
    choose = AsyncPlayer(game, evaluator, np.random.default_rng(seed), leaves=1).chooser(simulations)
    version, errors, count = (
        evaluator.version,
        int(positions.errors(finish(choose(positions.states))).sum()),
        len(positions.states),
    )
    if as_json:
        figures = {"positions": count, "errors": errors, "error_rate": errors / count}
        print(json.dumps({"version": version, "simulations": simulations, **figures}))
    else:
        print(
            f"version {version} at {simulations} simulations: {errors} errors in {count:,} positions, "
            f"{errors / count:.1%}"
        )
