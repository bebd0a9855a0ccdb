"""A long match, in parts: on every core, with its progress shown, and a result even if it is interrupted."""

import contextlib
import functools
import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from playmesh import plugins
from playmesh.backends.model import Model
from playmesh.config import engines
from playmesh.config.settings import GameSettings
from playmesh.encoding import fingerprint
from playmesh.encoding.units import Units
from playmesh.errors import InputError, PlaymeshError, unknown
from playmesh.matches import choosers, goals, openings, opponents, tables
from playmesh.matches.driver import Match
from playmesh.matches.engines import Engine
from playmesh.matches.workers import Ask, Job, Workers
from playmesh.models.local import LocalEvaluator, finish
from playmesh.rules import registry
from playmesh.rules.base import Array
from playmesh.rules.extensions import Played
from playmesh.search.evaluator import Evaluator, Prediction
from playmesh.stats import intervals, tallies
from playmesh.stats.results import MatchResult

# A part has enough games to fill the model's batches, and few enough to end soon. Its size does not depend on
# the machine, and so neither does the result.
PART_SIMULATIONS, FEWEST_GAMES, USUAL_GAMES, PARTS, ENGINE_GAMES = 6400, 16, 64, 16, 8
REPORT_SECONDS = 30  # between lines of progress, where there is no terminal


class Side(NamedTuple):
    evaluator: LocalEvaluator
    simulations: int


def budget(simulations: int) -> str:
    return f"{simulations:,} simulations a move" if simulations else "bare network"


@dataclass(frozen=True, kw_only=True)
class Result(MatchResult):
    version: int  # of the player
    simulations: int  # the player's, for each move
    opponent: str  # its name, or its version's number
    opponent_version: int | None  # these two are None unless it is a version
    opponent_simulations: int | None
    players: int  # at the table
    match_length: int  # the games whose points add up to one win or loss
    random_moves: int  # that opened each game
    shared: bool  # whether all seats share one result, so that each side had a table to itself
    interrupted: bool

    @property
    def caveat(self) -> str:
        """Empty if the sides are like for like."""
        if self.opponent_simulations in (None, self.simulations):
            return ""
        return (
            f"The budgets differ, {self.simulations:,} simulations against {self.opponent_simulations:,}, "
            "so this does not say which version is the stronger."
        )


class Contest:
    def __init__(
        self,
        ours: Side,
        theirs: Side | str,
        games: int,
        options: Mapping[str, Any],
        seed: int,
        hang_seconds: float,
        book: Path | None = None,
    ) -> None:
        self._terms = games, dict(options), seed, hang_seconds, book
        self.game = game = ours.evaluator.game
        self.sides = [
            side._replace(simulations=side.evaluator.affords(side.simulations))
            for side in (ours, theirs)
            if isinstance(side, Side)
        ]
        self._on_gpu = [at for at, side in enumerate(self.sides) if side.evaluator.device != "cpu"]
        self._name, self._seed = theirs if isinstance(theirs, str) else "", seed
        rng, self._opponent_rng = np.random.default_rng(seed).spawn(2)
        self._rival: tables.Opponent | None = None
        if isinstance(theirs, str):
            if ":" not in theirs and theirs not in opponents.named(game):
                choices = [*opponents.named(game), "latest", "best", "a number", *opponents.OTHERS]
                raise unknown("opponent", theirs, choices)
            self._rival = opponents.rival(game, theirs, self._opponent_rng, hang_seconds)
        players = [choosers.network(side.evaluator, 0, rng) for side in self.sides]
        others = [self._rival] if callable(self._rival) else []
        shared = bool(finish(goals.is_shared(game, [*players, *others], rng)))
        is_stochastic = any(side.evaluator.is_stochastic for side in self.sides)
        self._match = Match(
            game, openings.for_games(game, games, rng, options, shared, is_stochastic, book), shared
        )
        if shared and engines.is_engine(theirs):
            raise InputError(f"an outside engine cannot play {game.name}, whose seats share one result")
        count, self.games = self._match.size, self._match.games
        simulations = max(side.simulations for side in self.sides)
        size = min(max(self.games / PARTS, USUAL_GAMES), PART_SIMULATIONS / max(simulations, 3))
        size = ENGINE_GAMES if engines.is_engine(theirs) else max(size, FEWEST_GAMES)
        # A power of two divides evenly among most machines' cores.
        parts = min(2 ** max(math.ceil(math.log2(self.games / size)), 0), count)
        self._parts = np.array_split(np.arange(count), parts)

    def _outline(self) -> object:
        return self._match.shared, self.games, np.asarray(self._match.openings.keys).tolist()

    def _evaluator(self, number: int, ask: Ask | None) -> Evaluator:
        """A worker has its parent use the GPU, so that the card holds the model once."""
        local = self.sides[number].evaluator

        async def in_parent(rows: Array, moves: Array) -> Prediction:
            assert ask
            prediction: Prediction = ask((number, rows, moves))
            return prediction

        return in_parent if ask and number in self._on_gpu else local

    def _play_part(self, number: int, ask: Ask | None, is_recorded: bool) -> tuple[Array, list[Played]]:
        *rngs, chance, other = np.random.default_rng([self._seed, number]).spawn(len(self.sides) + 2)
        self._opponent_rng.bit_generator.state = other.bit_generator.state
        player, *rest = (
            choosers.network(side.evaluator, side.simulations, rng, through=self._evaluator(index, ask))
            for index, (side, rng) in enumerate(zip(self.sides, rngs, strict=True))
        )
        part, games = self._parts[number], list[Played]()
        names = [f"playmesh version {side.evaluator.version}" for side in self.sides] + [self._name]
        names[1] += " (the opponent)" * (names[1] == names[0])
        recorder = tables.Recorder(names[0], names[1], games) if is_recorded else None
        rival = self._rival or rest[0]
        return finish(self._match.play(part, player, rival, chance, recorder)), games

    def play(
        self,
        cores: int,
        keep: Callable[[Played], object] | None = None,
    ) -> Result:
        """An interrupt is raised only if no part has finished."""
        match, parts, kept = self._match, len(self._parts), set[int]()

        def job(number: int, ask: Ask | None) -> tuple[Array, list[Played]]:
            return self._play_part(number, ask, bool(keep))

        def answer(question: tuple[int, Array, Array]) -> Prediction:
            side, rows, moves = question
            return self.sides[side].evaluator.predict(rows, moves)

        try:
            with contextlib.ExitStack() as stack:
                if isinstance(self._rival, Engine):
                    stack.callback(self._rival.close)
                # A module that plays a match as it is imported would have each worker start more.
                count = 0 if plugins.importing.get() else min(cores, parts) - 1
                workers = stack.enter_context(Workers(count, _Copy(self, bool(keep), count > 0), answer))
                show = stack.enter_context(_progress(self.games))
                for number, (part, games) in workers.results(parts, job):
                    match.add(self._parts[number], part)
                    for played in games:
                        # Unless chance makes it recur, a game that is played again is the same game.
                        if (key := hash(repr(played))) not in kept or match.openings.each_counts:
                            assert keep
                            keep(played)
                        kept.add(key)
                    show(match.tallies)
        except KeyboardInterrupt:
            if not len(match.tallies):
                raise
        return self._result()

    def _result(self) -> Result:
        (ours, *rest), starts = self.sides, (match := self._match).openings.starts
        return Result(
            **asdict(tallies.match(match.tallies)),
            version=ours.evaluator.version,
            simulations=ours.simulations,
            opponent=self._name or str(rest[0].evaluator.version),
            opponent_version=rest[0].evaluator.version if rest else None,
            opponent_simulations=rest[0].simulations if rest else None,
            players=int(self.game.status(starts[:1, 0].copy()).players[0]),
            match_length=starts.shape[1],
            random_moves=match.openings.choices,
            shared=match.shared,
            interrupted=not match.is_over,
        )


class _Copy:
    """What a worker needs to set up the same contest. It fails there if anything comes out otherwise."""

    def __init__(self, contest: Contest, is_recorded: bool, is_needed: bool) -> None:
        game, self._is_recorded = contest.game, is_recorded
        # The sides may read the game in different ways.
        self._games: list[tuple[GameSettings, Units]] = [
            (own["__settings__"], own["__units__"]) for own in (vars(s.evaluator.game) for s in contest.sides)
        ]
        # A user's file may have been edited since this process imported it.
        self._rules = (
            fingerprint.take(game) if is_needed and self._games[0][0].name not in registry.SHIPPED else None
        )
        self._models = [(s.evaluator.model.source, s.evaluator.version, s.simulations) for s in contest.sides]
        self._name, self._terms, self._on_gpu = contest._name, contest._terms, contest._on_gpu
        self._outline = contest._outline()

    def __call__(self) -> Job:
        game = self._games[0][0].create(self._games[0][1])
        games = [game if made == self._games[0] else made[0].create(made[1]) for made in self._games]
        sides = [
            Side(LocalEvaluator(own, Model(file), version), simulations)
            for own, (file, version, simulations) in zip(games, self._models, strict=True)
        ]
        contest = Contest(sides[0], self._name or sides[1], *self._terms)
        if contest._outline() != self._outline or (self._rules and fingerprint.change(game, self._rules)):
            raise PlaymeshError("this process would play another match")
        contest._on_gpu = self._on_gpu
        return functools.partial(contest._play_part, is_recorded=self._is_recorded)


@contextlib.contextmanager
def _progress(games: int) -> Iterator[Callable[[Array], None]]:
    console, said = Console(stderr=True), time.monotonic()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("playing", total=games)

        def show(found: Array) -> None:
            nonlocal said
            played, is_due = int(found["games"].sum()), time.monotonic() > said + REPORT_SECONDS
            if played < games and (console.is_terminal or is_due):
                wins = intervals.share(*intervals.estimate(found["win_rate"], tallies.samples(found), 0, 1))
                bar.update(task, completed=played, description=f"winning {wins}")
                if not console.is_terminal:
                    said = time.monotonic()
                    print(f"{played:,} of {games:,} games, winning {wins}", file=sys.stderr, flush=True)

        yield show
