"""Exports: a model repository, with its game's name, options and units beside each model."""

from pathlib import Path

from playmesh import plugins
from playmesh.encoding import fingerprint
from playmesh.errors import InputError
from playmesh.models import versions
from playmesh.models.local import LocalEvaluator
from playmesh.rules.base import ONE, POLICY, ROWS, VALUE, Game
from playmesh.store import description, exported, files
from playmesh.store.description import Description, Tensor
from playmesh.store.exported import GAME_FILE, RULES_FILE
from playmesh.store.models import ModelRepository
from playmesh.store.run_config import Config


def _tensors(evaluator: LocalEvaluator) -> dict[str, Tensor]:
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
        spec.name: Tensor(type=spec.dtype.name, shape=list(spec.shape), meaning=meanings[spec.name])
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
    described = Description(
        **config.settings.game.model_dump(),
        units=config.units,
        tensors=_tensors(evaluator),
        network=config.settings.network,
        grows=config.settings.trainer.grow,
    )
    beside = {
        GAME_FILE: described.model_dump_json(indent=1),
        RULES_FILE: fingerprint.take(game).model_dump_json(),
    }
    target.publish(game.name, version, model, {name: text.encode() for name, text in beside.items()})
    return target.file(game.name, version)


def game_beside(model: Path, named: str = "") -> Game:
    """`named` is the game that the user has named, if any."""
    settings = description.beside(model)
    plugins.refuse_carried(settings.name, model.parents[2], "--game ", [named])
    game = settings.create(settings.units)
    if (rules := model.with_name(RULES_FILE)).exists():
        with plugins.blamed_on(f"the games in {rules} cannot be replayed"):
            if change := fingerprint.change(game, files.read_record(rules, fingerprint.Fingerprint)):
                raise InputError(
                    f"{settings.name} has changed since {model.parents[2]} was exported: {change}"
                )
    return game


def load(folder: Path, version_name: str, named: str = "") -> LocalEvaluator:
    models, name = exported.only_game_in(folder)
    version = versions.pick(version_name, models.versions(name), folder)
    return LocalEvaluator.load(game_beside(models.file(name, version), named), models, version)
