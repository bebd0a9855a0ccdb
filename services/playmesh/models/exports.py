"""Exports: a model repository, with its game's name, options and units beside each model."""

from pathlib import Path
from typing import TypeGuard

from pydantic import BaseModel, Field

from playmesh import plugins
from playmesh.config.settings import GameSettings
from playmesh.encoding import fingerprint
from playmesh.encoding.units import Units
from playmesh.errors import InputError
from playmesh.models import versions
from playmesh.models.local import LocalEvaluator
from playmesh.rules.base import ONE, POLICY, ROWS, VALUE
from playmesh.store import files
from playmesh.store.models import ModelRepository
from playmesh.store.run import RunDirectory
from playmesh.store.run_config import Config

GAME_FILE, RULES_FILE = "game.json", "encoding.json"


class _Tensor(BaseModel):
    type: str
    shape: list[int]  # -1 for the number of rows
    meaning: str


class _Described(GameSettings):
    units: Units = Units()
    tensors: dict[str, _Tensor] = Field(default={})  # for programs that use the model without playmesh


def _tensors(evaluator: LocalEvaluator) -> dict[str, _Tensor]:
    game, model = evaluator.game, evaluator.model
    board = game.shape.board and " It starts with {} planes of {} by {}.".format(*game.shape.board)
    meanings = {
        ROWS: f"A position in the game's encoding {game.encoding}, in which the byte {ONE} stands for 1."
        f"{board or ''} The policy reads only the first {game.shape.view} bytes. "
        "The agent service's Encode makes such rows.",
        POLICY: "A logit for each action, by its number. Take the softmax over the legal ones, and "
        + ("draw the move from it." if evaluator.is_stochastic else "search, or play the likeliest."),
        VALUE: "What each seat can expect, from the mover on in order of play, in the network's units.",
    }
    if lists := game.shape.lists:
        meanings[ROWS] = (
            f"A position in the game's encoding {game.encoding}: {game.shape.features} bytes, and then "
            f"slots of {lists.slot_bytes} bytes that list features. The agent's Encode makes such rows."
        )
        meanings[POLICY] = meanings[POLICY].replace(
            "each action, by its number", "each slot: the legal actions in order"
        )
    return {
        spec.name: _Tensor(type=spec.dtype.name, shape=list(spec.shape), meaning=meanings[spec.name])
        for spec in (*model.inputs, *model.outputs)
    }


def write(config: Config, version_name: str, out: Path) -> Path:
    """Returns the model's file."""
    game, target = config.game(), ModelRepository(out)
    evaluator = versions.load(game, config.run, version_name)  # refuses a damaged file
    if (version := evaluator.version) in target.versions(game.name):
        raise InputError(
            f"{target.file(game.name, version).parent} already exists; remove it or give another --out"
        )
    model = config.run.models.file(game.name, version).read_bytes()
    described = _Described(
        **config.settings.game.model_dump(), units=config.units, tensors=_tensors(evaluator)
    )
    beside = {
        GAME_FILE: described.model_dump_json(indent=1),
        RULES_FILE: fingerprint.take(game).model_dump_json(),
    }
    target.publish(game.name, version, model, {name: text.encode() for name, text in beside.items()})
    return target.file(game.name, version)


def _found_in(folder: Path) -> tuple[ModelRepository, list[str]]:
    """`folder` is the repository, or one game's folder in it."""
    models, whole = ModelRepository(folder), folder.resolve()
    if not models.names() and (parent := ModelRepository(whole.parent)).versions(whole.name):
        return parent, [whole.name]
    return models, models.names()


def is_export(folder: Path | None) -> TypeGuard[Path]:
    if not folder or not folder.is_dir() or RunDirectory(folder).settings_file.exists():
        return False
    models, names = _found_in(folder)
    return any(models.file(name, models.versions(name)[-1]).exists() for name in names)


def load(folder: Path, version_name: str, named: str = "") -> LocalEvaluator:
    """`named` is the game that the user has named, if any."""
    models, names = _found_in(folder)
    if not names:
        raise InputError(f"there is no run or export in {folder}")
    if len(names) > 1:
        raise InputError(f"{folder} holds several games; give one's folder, such as {folder / names[0]}")
    version = versions.pick(version_name, models.versions(names[0]), folder)
    path = models.file(names[0], version).with_name(GAME_FILE)
    # The first release wrote no such file.
    settings = files.read_record(path, _Described) if path.exists() else _Described(name=names[0])
    plugins.refuse_carried(settings.name, models.root, "--game ", [named])
    game = settings.create(settings.units)
    if (rules := path.with_name(RULES_FILE)).exists():
        with plugins.blamed_on(f"the games in {rules} cannot be replayed"):
            if change := fingerprint.change(game, files.read_record(rules, fingerprint.Fingerprint)):
                raise InputError(f"{settings.name} has changed since {folder} was exported: {change}")
    return LocalEvaluator.load(game, models, version)
