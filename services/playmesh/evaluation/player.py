"""The player: a network with its search. Every command and service that makes a move uses this one."""

import os
import threading
from collections.abc import Coroutine, Iterable, Mapping
from typing import Any, Self, TypeVar

import numpy as np
from numpy.random import Generator

from playmesh.errors import InputError
from playmesh.evaluation import exports, versions
from playmesh.evaluation.local import LocalEvaluator
from playmesh.evaluation.matches import Chooser
from playmesh.games.base import Array, Game, States
from playmesh.games.extensions import Answer
from playmesh.games.moves import turns_of
from playmesh.games.notation import read_position
from playmesh.games.units import value_units
from playmesh.learning.methods import LEAVES, playing_plan
from playmesh.options import check_argument, check_path
from playmesh.search.evaluator import Evaluator
from playmesh.search.plan import BARE, MAX_SIMULATIONS, USUAL_SIMULATIONS
from playmesh.search.search import Search, SearchResult
from playmesh.store import run_config
from playmesh.store.run import RunDirectory

Outcome = TypeVar("Outcome")


class AsyncPlayer:
    """Takes states, one batch at a time, and any evaluator."""

    def __init__(
        self, game: Game, evaluator: Evaluator, rng: Generator, leaves: int = LEAVES, is_mixed: bool = False
    ) -> None:
        """If `is_mixed`, it draws from the network's policy, and never searches: that would give it away."""
        self._game, self._search, self._leaves = game, Search(game, evaluator, rng), leaves
        self._is_mixed = is_mixed

    @classmethod
    def local(cls, evaluator: LocalEvaluator, rng: Generator, leaves: int = LEAVES) -> Self:
        return cls(evaluator.game, evaluator, rng, leaves, evaluator.is_mixed)

    def _actions(self, found: SearchResult) -> Array:
        return found.drawn if self._is_mixed else found.best

    async def answers(self, states: States, simulations: int) -> list[Answer]:
        plan = playing_plan(self._game, 0 if self._is_mixed else simulations, self._leaves)
        found = await self._search.run(states, plan)
        players, values = turns_of(self._game, states).players, value_units(self._game).to_game(found.value)
        return [
            Answer(
                action=names[best],
                policy={
                    names[a]: p for a, p in zip(moves, found.policy[index].tolist(), strict=True) if a >= 0
                },
                value=values[index, : players[index]].tolist(),
                version=found.version,
            )
            for index, (names, best, moves) in enumerate(
                zip(self._game.action_names(states), self._actions(found), found.moves, strict=True)
            )
        ]

    def chooser(self, simulations: int) -> Chooser:
        """The same actions by their numbers, with no work spent on values."""
        plan = (
            playing_plan(self._game, simulations, self._leaves)
            if simulations and not self._is_mixed
            else BARE
        )

        async def choose(states: States) -> Array:
            return self._actions(await self._search.run(states, plan))

        return choose


def finish(work: Coroutine[Any, Any, Outcome]) -> Outcome:
    """With a local evaluator nothing waits, so no event loop is needed, and a running one is no obstacle."""
    try:
        work.send(None)
    except StopIteration as done:
        outcome: Outcome = done.value
        return outcome
    raise RuntimeError("only work that never waits can be finished without an event loop")


def check_simulations(simulations: int) -> int:
    return check_argument("simulations", simulations, int, ge=0, le=MAX_SIMULATIONS)


class Player:
    """One version of a run or of an export, which answers positions in this process.

    `version` is "latest", "best" or a number. With a `seed`, the same calls give the same answers.
    """

    def __init__(
        self, path: str | os.PathLike[str], version: str | int = "latest", *, seed: int | None = None
    ) -> None:
        self._path = check_path("path", path)
        self._evaluator = self._load(str(version))
        game = self._evaluator.game
        self.game: str = game.name
        self.version: int = self._evaluator.version
        rng = np.random.default_rng(None if seed is None else check_argument("seed", seed, int, ge=0))
        self._player, self._lock = AsyncPlayer.local(self._evaluator, rng), threading.Lock()

    def __repr__(self) -> str:
        return f"Player({str(self._path)!r}, version={self.version})"

    def _load(self, version: str) -> LocalEvaluator:
        if not RunDirectory(self._path).settings_file.exists():
            return exports.load(self._path, version)
        config = run_config.as_stored(self._path, import_game=True)
        return versions.load(config.game(), config.run, version)

    def move(self, position: Mapping[str, Any], simulations: int = USUAL_SIMULATIONS) -> Answer:
        """A position is like {"actions": ["4", "5"]}. With 0 simulations, the bare network answers."""
        return self._answers([read_position(self._evaluator.game, position)], simulations)[0]

    def moves(
        self, positions: Iterable[Mapping[str, Any]], simulations: int = USUAL_SIMULATIONS
    ) -> list[Answer]:
        """The positions are searched together, which is much quicker than one by one."""
        if isinstance(positions, Mapping | str) or not isinstance(positions, Iterable):
            raise InputError("moves() takes a list of positions; move() takes one")
        states = []
        for index, position in enumerate(positions):
            try:
                states.append(read_position(self._evaluator.game, position))
            except InputError as error:
                raise InputError(f"positions[{index}]: {error}") from None
        return self._answers(states, simulations)

    def _answers(self, states: list[States], simulations: int) -> list[Answer]:
        simulations = check_simulations(simulations)
        with self._lock:
            return finish(self._player.answers(np.concatenate(states), simulations)) if states else []
