"""Matches between the versions of several runs, and their ratings on one scale."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from playmesh.backends.model import Model
from playmesh.config.sources import Layer
from playmesh.errors import InputError
from playmesh.matches import opponents
from playmesh.matches.contest import Result, Side
from playmesh.matches.evaluate import play_match
from playmesh.models import versions
from playmesh.models.source import DEVICE, Source
from playmesh.stats import ratings
from playmesh.stats.intervals import Estimate
from playmesh.stats.results import MatchResult
from playmesh.store import files
from playmesh.store.run import RunDirectory
from playmesh.store.summary import RunSummary

STAGES = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)  # shares of a run's training, at which it is rated
MOST_RIVALS = 4  # that a run's last version challenges; as many challenge it


class Entrant(NamedTuple):
    run: Path
    version: str

    @property
    def name(self) -> str:
        return f"{self.run.name}/{self.version}"


class Rated(NamedTuple):
    """One run, at each of the `STAGES`."""

    run: RunSummary
    shares: list[float]  # that its versions really have
    ratings: list[Estimate]
    error: float  # of the last, against the other runs', as half of a 95% interval
    against: dict[str, MatchResult]  # the last, by fixed opponent
    is_result: bool  # where all seats share one result, a rating is its mean


class Played(BaseModel):
    matches: dict[str, MatchResult] = {}
    shared: bool = False


def _stages(run: RunSummary) -> list[tuple[Entrant, float]]:
    """The versions that are nearest to them, by their steps of training."""
    models, name = run.config.run.models, run.config.settings.game.short_name
    if not (there := models.usable_versions(name)):
        raise InputError(f"the run in {run.config.run.path} has no model")
    steps = np.array([int(Model(models.file(name, v)).metadata.get("steps", v)) for v in there])
    shares = steps / max(steps[-1], 1)
    nearest = [*(int(abs(shares - stage).argmin()) for stage in STAGES[:-1]), -1]
    return [(Entrant(run.config.run.path, str(there[at])), float(shares[at])) for at in nearest]


class Ladder:
    def __init__(self, games: int, simulations: int, seed: int, asked: Layer) -> None:
        """What is `asked` gives the device, and says whose code is trusted."""
        self._games, self._simulations, self._seed, self._asked = games, simulations, seed, asked

    def source(self, run: Path) -> Source:
        """Raises InputError if its game has changed."""
        device = self._asked.get(DEVICE)
        source = Source.at(run, device and str(device.value), self._asked)
        assert source.game
        return source

    def play(
        self, judge: Source, ours: Entrant, theirs: Entrant | str, their_simulations: int, number: int = 0
    ) -> Result:
        """Under the `judge`'s rules. Matches with another `number` have other openings."""
        player, *rival = (
            judge.place(versions.load_rival(judge.game, RunDirectory(side.run), side.version))
            for side in (ours, theirs)
            if isinstance(side, Entrant)
        )
        other, budget = (theirs, 0) if isinstance(theirs, str) else (rival[0], their_simulations)
        side = Side(player, self._simulations)
        return play_match(judge.config, side, other, budget, self._games, {}, self._seed + number)

    def rate(self, runs: Sequence[RunSummary], file: Path, tell: Callable[[int, int], object]) -> list[Rated]:
        """They have one game. A match that `file` has is not played again. `tell` hears the count."""
        judge, played = self.source(runs[0].config.run.path), files.read_record(file, Played)
        stages, fixed = [*map(_stages, runs)], [*opponents.named(judge.game)]
        pairs, found = _pairings([[one for one, _ in own] for own in stages], fixed), {}
        for number, (ours, theirs) in enumerate(pairs):
            names = ours.name, theirs if isinstance(theirs, str) else theirs.name
            if (key := f"{names} {self._games} {self._simulations} {self._seed}") not in played.matches:
                tell(number, len(pairs))
                result = self.play(judge, ours, theirs, self._simulations, number)
                if result.interrupted:
                    raise KeyboardInterrupt
                played.matches[key] = MatchResult(*(getattr(result, f.name) for f in fields(MatchResult)))
                played.shared |= result.shared
                files.write(file, played.model_dump_json().encode(), durable=False)
            found[names] = played.matches[key]
        rated, lasts = ratings.rate(found), [own[-1][0].name for own in stages]

        def rating(name: str) -> Estimate:
            alone = found[name, ratings.ZERO]
            return Estimate(alone.value, alone.value_ci95) if played.shared else rated[name]

        def error(name: str) -> float:
            gaps = [rated.gap(name, other).ci95 for other in lasts if other != name]
            return float(np.mean(gaps) / 2**0.5) if gaps and not played.shared else rating(name).ci95

        return [
            Rated(
                run,
                [share for _, share in own],
                [rating(one.name) for one, _ in own],
                error(last),
                {name: found[last, name] for name in fixed},
                played.shared,
            )
            for run, own, last in zip(runs, stages, lasts, strict=True)
        ]


def _pairings(stages: list[list[Entrant]], fixed: list[str]) -> list[tuple[Entrant, Entrant | str]]:
    """Close matches say the most: a version meets its run's next one, and other runs' at its stage."""
    pairs: list[tuple[Entrant, Entrant | str]] = []
    for at, own in enumerate(stages):
        others = [
            stages[(at + step) % len(stages)] for step in range(1, min(len(stages) // 2, MOST_RIVALS) + 1)
        ]
        pairs += [(own[-1], name) for name in fixed] + [(one, ratings.ZERO) for one in own]
        pairs += [*itertools.pairwise(own), *((own[-1], other[-1]) for other in others)]
        pairs += zip(own, others[0], strict=True) if others else ()
    return [*{frozenset(pair): pair for pair in pairs if pair[0] != pair[1]}.values()]
