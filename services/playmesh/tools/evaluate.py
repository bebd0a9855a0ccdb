"""`playmesh eval`: one version against a table of one opponent, or on solved positions."""

import asyncio
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import Progress

from playmesh.errors import InputError, unknown
from playmesh.games import opponents, solved
from playmesh.games.base import Array, Game
from playmesh.runtime.config import Config
from playmesh.search import matches
from playmesh.search.advice import plan_for
from playmesh.search.search import BARE
from playmesh.store.run import RunDirectory
from playmesh.tools import versions
from playmesh.tools.table import Table


class Request(NamedTuple):
    opponent: str
    opponent_run: Path | None
    version: str
    games: int
    simulations: int
    table: Table
    seed: int


def _opponent(config: Config, game: Game, request: Request, rng: np.random.Generator) -> matches.Player:
    name = request.opponent
    if not (name.isdigit() or name in ("latest", "best")):
        if ":" not in name and name not in opponents.named(game):
            raise unknown(
                "opponent", name, [*opponents.named(game), "latest", "best", "a number", "module:function"]
            )
        if request.opponent_run:
            raise InputError(f"--opponent-run goes with a version as the opponent, not with {name}")
        return matches.fixed_player(opponents.find(game, name), rng)
    run = RunDirectory(request.opponent_run) if request.opponent_run else config.run
    return matches.network_player(game, versions.load(game, run, name), BARE, rng)


def main(config: Config, request: Request, as_json: bool) -> None:
    game = config.game()
    deal_rng, player_rng, opponent_rng = np.random.default_rng(request.seed).spawn(3)
    starts = matches.starts_for(
        game, request.games, deal_rng, lambda count: request.table.contests(game, count, deal_rng)
    )
    opponent = _opponent(config, game, request, opponent_rng)
    evaluator = versions.load(game, config.run, request.version)
    version, plan = evaluator.version, plan_for(game, request.simulations)
    player = matches.network_player(game, evaluator, plan, player_rng)
    players = int(game.status(starts[:1, 0].copy()).players[0])
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("playing", total=starts.size * players)
        play = matches.play(game, starts, player, opponent, deal_rng, lambda games: bar.advance(task, games))
        outcome = asyncio.run(play)
    if as_json:
        asked = {"version": version, "opponent": request.opponent, "simulations": request.simulations}
        print(json.dumps({**asked, "players": players, **outcome.figures()}))
        return
    how = f"{request.simulations} simulations a move" if request.simulations else "bare network"
    players = max(players, 2)  # a lone player is set beside its opponent
    wins = f"{starts.shape[1]}-round matches" if request.table.match else "games"
    rival = request.opponent + (f" of {request.opponent_run}" if request.opponent_run else "")
    print(f"version {version} ({how}) against {players - 1} x {rival}, {outcome.games:,} games")
    print(f"margin    {outcome.margin.mean:+.2f} ±{outcome.margin.ci95:.2f} points a game")
    print(
        f"win rate  {outcome.win_rate.mean:.1%} ±{outcome.win_rate.ci95:.1%} of {wins} "
        f"(equals win {1 / players:.1%})"
    )


def on_positions(
    config: Config, path: Path, version_name: str, simulations: int, seed: int, as_json: bool
) -> None:
    game = config.game()
    try:
        with path.open("rb") as file:
            positions = solved.parse(game, file.read(solved.MAX_BYTES + 1), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    evaluator = versions.load(game, config.run, version_name)
    version, rng = evaluator.version, np.random.default_rng(seed)
    player = matches.network_player(game, evaluator, plan_for(game, simulations, leaves=1), rng)

    async def choose() -> Array:
        return await player(positions.states)

    errors, count = int(positions.errors(asyncio.run(choose())).sum()), len(positions.states)
    if as_json:
        figures = {"positions": count, "errors": errors, "error_rate": errors / count}
        print(json.dumps({"version": version, "simulations": simulations, **figures}))
    else:
        print(
            f"version {version} at {simulations} simulations: {errors} errors in {count:,} positions, "
            f"{errors / count:.1%}"
        )
