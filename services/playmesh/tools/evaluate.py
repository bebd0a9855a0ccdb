"""`playmesh eval`: one version against a table of one opponent."""

import asyncio
import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import Progress

from playmesh.errors import InputError, unknown
from playmesh.games.base import Game, States
from playmesh.games.blob.game import Blob
from playmesh.runtime.config import Config
from playmesh.runtime.evaluators import LocalEvaluator
from playmesh.search import matches
from playmesh.search.advice import plan_for
from playmesh.search.search import Plan
from playmesh.store.run import RunDirectory
from playmesh.tools import versions


class Request(NamedTuple):
    opponent: str
    opponent_run: Path | None
    version: str
    games: int
    simulations: int
    players: int | None
    cards: int | None
    match: bool
    seed: int


def _starts(game: Game, request: Request, rng: np.random.Generator) -> States:
    assert isinstance(game, Blob)
    (one,) = game.deal_contests(1, request.players, request.cards, request.match, rng)
    count = max(2, math.ceil(request.games / (int(one["players"][0]) * len(one))))
    return game.deal_contests(count, request.players, request.cards, request.match, rng)


def _opponent(config: Config, game: Game, request: Request, rng: np.random.Generator) -> matches.Player:
    name, fixed = request.opponent, game.opponents()
    if name in fixed:
        if request.opponent_run:
            raise InputError(f"--opponent-run goes with a version as the opponent, not with {name}")
        return matches.fixed_player(fixed[name], rng)
    if not (name.isdigit() or name in ("latest", "best")):
        raise unknown("opponent", name, [*fixed, "latest", "best", "a version's number"])
    run = RunDirectory(request.opponent_run) if request.opponent_run else config.run
    evaluator = LocalEvaluator.load(game, run, versions.resolve(run, game.name, name))
    return matches.network_player(game, evaluator, Plan(1, 0), rng)


def main(config: Config, request: Request, as_json: bool) -> None:
    game = config.settings.game.create()
    deal_rng, player_rng, opponent_rng = np.random.default_rng(request.seed).spawn(3)
    starts = _starts(game, request, deal_rng)
    opponent = _opponent(config, game, request, opponent_rng)
    version = versions.resolve(config.run, game.name, request.version)
    plan = plan_for(game, request.simulations)
    player = matches.network_player(game, LocalEvaluator.load(game, config.run, version), plan, player_rng)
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
    wins = f"{starts.shape[1]}-round matches" if request.match else "games"
    print(f"version {version} ({how}) against {players - 1} x {request.opponent}, {outcome.games:,} games")
    print(f"margin    {outcome.margin.mean:+.2f} ±{outcome.margin.ci95:.2f} points a game")
    print(
        f"win rate  {outcome.win_rate.mean:.1%} ±{outcome.win_rate.ci95:.1%} of {wins} "
        f"(equals win {1 / players:.1%})"
    )
