"""Exports: a model repository, with its game's name, options and units beside each model."""

from pathlib import Path

from playmesh.config.settings import GameSettings
from playmesh.errors import InputError
from playmesh.evaluation import versions
from playmesh.evaluation.local import LocalEvaluator
from playmesh.games.units import Units
from playmesh.store import files
from playmesh.store.models import ModelRepository
from playmesh.store.run_config import Config

GAME_FILE = "game.json"


class _Described(GameSettings):
    units: Units = Units()


def write(config: Config, version_name: str, out: Path) -> Path:
    """Returns the model's file."""
    game, target = config.game(), ModelRepository(out)
    version = versions.load(game, config.run, version_name).version  # refuses a damaged file
    if version in target.versions(game.name):
        raise InputError(
            f"{target.file(game.name, version).parent} already exists; remove it or give another --out"
        )
    model = config.run.models.file(game.name, version).read_bytes()
    units = config.calibration.units if config.calibration else Units()
    described = _Described(**config.settings.game.model_dump(), units=units)
    target.publish(game.name, version, model, {GAME_FILE: described.model_dump_json().encode()})
    return target.file(game.name, version)


def load(folder: Path, version_name: str) -> LocalEvaluator:
    """`folder` is the repository, or one game's folder in it."""
    models = ModelRepository(folder)
    names = models.names()
    if not names and (parent := ModelRepository(folder.resolve().parent)).versions(folder.resolve().name):
        models, names = parent, [folder.resolve().name]
    if not names:
        raise InputError(f"there is no run or export in {folder}")
    if len(names) > 1:
        raise InputError(f"{folder} holds several games; give one's folder, such as {folder / names[0]}")
    version = versions.pick(version_name, models.versions(names[0]), folder)
    path = models.file(names[0], version).with_name(GAME_FILE)
    # The first release wrote no such file.
    settings = files.read_record(path, _Described) if path.exists() else _Described(name=names[0])
    return LocalEvaluator.load(settings.create(settings.units), models, version)
