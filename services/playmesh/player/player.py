"""`Player`: one version of a run or of an export, for Python programs."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from playmesh.errors import InputError
from playmesh.models.source import Source
from playmesh.options import check_argument, check_path
from playmesh.player import levels
from playmesh.player.analysis import Analyst, SearchRequest
from playmesh.records.notation import read_position
from playmesh.rules.base import States
from playmesh.rules.extensions import Answer
from playmesh.search.plan import MAX_SIMULATIONS


class Player:
    """Answers positions in this process.

    `version` is "latest", "best" or a number. With a `seed`, the same calls give the same answers.
    `device` is as the setting `inference.device`; by default the run's own, or "auto".
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        version: str | int = "latest",
        *,
        seed: int | None = None,
        device: str | None = None,
    ) -> None:
        self._path = check_path("path", path)
        self._source = Source.at(self._path, device)
        self._evaluator = self._source.open(str(version))
        self.game: str = self._evaluator.game.name
        self.version: int = self._evaluator.version
        self.device: str = self._evaluator.device
        self._rng = np.random.default_rng(None if seed is None else check_argument("seed", seed, int, ge=0))
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"Player({str(self._path)!r}, version={self.version})"

    def move(
        self,
        position: Mapping[str, Any],
        simulations: int | None = None,
        *,
        seconds: float | None = None,
        level: int | None = None,
        temperature: float | None = None,
        seed: int | None = None,
        candidates: int = 0,
        playouts: int = 0,
    ) -> Answer:
        """A position is like {"actions": ["4", "5"]}. With 0 simulations, the bare network answers."""
        limits = levels.checked(simulations, seconds, level, temperature, seed, candidates, playouts)
        return self._answers([read_position(self._evaluator.game, position)], limits)[0]

    def moves(
        self,
        positions: Iterable[Mapping[str, Any]],
        simulations: int | None = None,
        *,
        seconds: float | None = None,
        level: int | None = None,
        temperature: float | None = None,
        seed: int | None = None,
        candidates: int = 0,
        playouts: int = 0,
    ) -> list[Answer]:
        """The positions are searched together, which is much quicker than one by one."""
        limits = levels.checked(simulations, seconds, level, temperature, seed, candidates, playouts)
        if isinstance(positions, Mapping | str) or not isinstance(positions, Iterable):
            raise InputError("moves() takes a list of positions; move() takes one")
        states = []
        for index, position in enumerate(positions):
            try:
                states.append(read_position(self._evaluator.game, position))
            except InputError as error:
                raise InputError(f"positions[{index}]: {error}") from None
        return self._answers(states, limits) if states else []

    def analyse(
        self,
        position: Mapping[str, Any],
        simulations: int = MAX_SIMULATIONS,
        *,
        seconds: float | None = None,
        candidates: int = levels.USUAL_CANDIDATES,
        interval: float = levels.USUAL_INTERVAL,
        playouts: int = 0,
    ) -> Iterator[Answer]:
        """Better and better answers, `interval` seconds apart. Leave the loop when you have seen enough."""
        limits = levels.checked(simulations, seconds, candidates=candidates, playouts=playouts)
        request = SearchRequest(read_position(self._evaluator.game, position), limits, time.monotonic())
        with self._lock:
            analyst = Analyst.local(self._evaluator, self._rng.spawn(1)[0])
        return (answer for _, answer in analyst.think(request, levels.check_interval(interval)))

    def _answers(self, states: list[States], limits: levels.Limits) -> list[Answer]:
        with self._lock:
            return Analyst.local(self._evaluator, self._rng).answer_all(np.concatenate(states), limits)
