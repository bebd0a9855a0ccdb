"""`playmesh eval`: one version against a table of one opponent, or on solved positions."""

import json
import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from playmesh.cli import recording
from playmesh.errors import InputError
from playmesh.matches import choosers
from playmesh.matches.contest import Result, Side, budget
from playmesh.matches.evaluate import play_match
from playmesh.models import versions
from playmesh.models.local import LocalEvaluator, finish
from playmesh.models.source import Source
from playmesh.player import solved
from playmesh.stats import intervals
from playmesh.store import exported
from playmesh.store.run import RunDirectory


class Request(NamedTuple):
    opponent: str
    opponent_run: Path | None
    version: str
    games: int
    simulations: int
    opponent_simulations: int
    match_options: Mapping[str, Any]
    seed: int
    record: Path | None
    book: Path | None


def main(source: Source, request: Request, as_json: bool) -> None:
    ours = Side(source.open(request.version), request.simulations)
    game, name = ours.evaluator.game, request.opponent
    theirs: str | LocalEvaluator = name
    if versions.is_version(name) and exported.is_export(request.opponent_run):
        theirs = versions.as_rival(game, source.place(Source.at(request.opponent_run).on_cpu(name)))
    elif versions.is_version(name) and request.opponent_run:
        theirs = source.place(versions.load_rival(game, other := RunDirectory(request.opponent_run), name))
        if sentence := versions.other_rules(source.config.run, other):
            print(sentence, file=sys.stderr)
    elif versions.is_version(name):
        theirs = source.open(name).for_game(game)
    elif request.opponent_run:
        raise InputError(f"--opponent-run goes with a version as the opponent, not with {name}")
    with recording.to_file(game, request.record) as keep:
        result = play_match(
            source.config,
            ours,
            theirs,
            request.opponent_simulations,
            request.games,
            request.match_options,
            request.seed,
            keep,
            request.book,
        )
    if as_json:
        print(json.dumps({**asdict(result), "opponent": name}))
        if result.caveat:
            print(result.caveat, file=sys.stderr)
    else:
        print(*_described(result, request.opponent_run), sep="\n")
    if result.interrupted:
        raise KeyboardInterrupt


def _described(result: Result, opponent_run: Path | None) -> Iterator[str]:
    players = 2 if result.shared else result.players
    rival = result.opponent
    if result.opponent_simulations is not None:
        where = f" of {opponent_run}" if opponent_run else ""
        rival = f"version {rival}{where} ({budget(result.opponent_simulations)})"
    versus = f"beside {rival}" if result.shared else f"against {players - 1} x {rival}"
    yield f"version {result.version} ({budget(result.simulations)}) {versus}, {result.games:,} games"
    yield f"margin    {intervals.number(result.margin, result.margin_ci95)} points a game"
    wins = f"{result.match_length}-round matches" if result.match_length > 1 else "games"
    win_rate = intervals.share(result.win_rate, result.win_rate_ci95)
    yield f"win rate  {win_rate} of {wins} (equals win {1 / players:.1%})"
    if result.shared:
        yield f"result    {intervals.number(result.value, result.value_ci95, '')} on average"
    elif abs(result.score - result.ahead) > 1e-6:
        score = intervals.share(result.score, result.score_ci95)
        yield f"score     {score} by the game's values (equals score 50%)"
    moves = f", of {result.random_moves} random moves each" if result.random_moves else ""
    yield f"openings  {result.openings:,} different{moves}"
    if result.caveat:
        yield f"{result.caveat} To find that, give --simulations and --opponent-simulations the same number."
    if result.interrupted:
        yield "The match was interrupted: these are the games so far."


def on_positions(
    source: Source, path: Path, version_name: str, simulations: int, seed: int, as_json: bool
) -> None:
    evaluator = source.open(version_name)
    positions = solved.read(evaluator.game, path)
    simulations = evaluator.affords(simulations)
    choose = choosers.network(evaluator, simulations, np.random.default_rng(seed), leaves=1)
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
