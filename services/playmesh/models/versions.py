"""Picks a model version by the name that a user gives: latest, best or a number."""

from pathlib import Path

from playmesh.encoding import fingerprint
from playmesh.encoding.units import Units
from playmesh.errors import InputError
from playmesh.models.local import LocalEvaluator
from playmesh.rules.base import Game
from playmesh.store import run_config, standings
from playmesh.store.run import RunDirectory


def is_version(name: str) -> bool:
    return name.isdigit() or name in ("latest", "best")


def load(game: Game, run: RunDirectory, name: str) -> LocalEvaluator:
    return LocalEvaluator.load(game, run.models, number_of(game.name, run, name))


def number_of(game_name: str, run: RunDirectory, name: str) -> int:
    versions = run.models.usable_versions(game_name)
    if not versions:
        raise InputError(f"the run in {run.path} has no model yet; start it with `playmesh up`")
    if name == "best":
        best = standings.read(run).best
        if best is None:
            raise InputError(f"the arena has not yet measured a version in {run.path}; use latest")
        name = str(best)
    return pick(name, versions, run.path, "latest, best")


def read_by(game: Game, units: Units) -> Game:
    """The same rules, with the rows that another run's network takes. Both have the same states."""
    own: Units = vars(game)["__units__"]
    if (units := units.model_copy(update={"values": own.values})) == own:
        return game
    try:
        other: Game = vars(game)["__settings__"].create(units)
    except InputError as change:
        raise InputError(f"the other network was made for other features of {game.name}: {change}") from None
    return other


def as_rival(game: Game, evaluator: LocalEvaluator) -> LocalEvaluator:
    """To play under the rules of `game`."""
    if (other := evaluator.game.name) != game.name:
        raise InputError(f"the player's game is {game.name}, and the opponent's is {other}")
    return evaluator.for_game(read_by(game, vars(evaluator.game)["__units__"]))


def load_rival(game: Game, run: RunDirectory, name: str) -> LocalEvaluator:
    """A version of any run, to play under the rules of `game`."""
    measured = run_config.calibration_of(run)
    return load(read_by(game, measured.units if measured else Units()), run, name)


def pick(name: str, versions: list[int], folder: Path, words: str = "latest") -> int:
    if name == "latest":
        return versions[-1]
    if name not in map(str, versions):
        raise InputError(f"there is no version {name!r} in {folder}; choose {words} or one of {versions}")
    return int(name)


def other_rules(ours: RunDirectory, theirs: RunDirectory) -> str:
    """A sentence, if two runs of a game were trained under different rules."""
    one, other = ours.fingerprint(), theirs.fingerprint()
    if not (one and other and (found := fingerprint.rules_between(one, other))):
        return ""
    return f"{theirs.path} was trained under other rules than {ours.path}: they differ in {found}."
