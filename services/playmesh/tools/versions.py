"""Picks one of a run's model versions by the name that a user gives."""

from playmesh.errors import InputError
from playmesh.games.base import Game
from playmesh.runtime.evaluators import LocalEvaluator
from playmesh.store import standings
from playmesh.store.run import RunDirectory


def load(game: Game, run: RunDirectory, name: str) -> LocalEvaluator:
    return LocalEvaluator.load(game, run, _resolve(run, game.name, name))


def _resolve(run: RunDirectory, game: str, name: str) -> int:
    """`name` is latest, best or a number."""
    versions = run.models.usable_versions(game)
    if not versions:
        raise InputError(f"the run in {run.path} has no model yet; start it with `playmesh up`")
    if name == "latest":
        return versions[-1]
    if name == "best":
        best = standings.read(run).best
        if best is None:
            raise InputError(f"the arena has not yet measured a version in {run.path}; use latest")
        name = str(best)
    if name not in map(str, versions):
        raise InputError(
            f"there is no version {name!r} in {run.path}; choose latest, best or one of {versions}"
        )
    return int(name)
