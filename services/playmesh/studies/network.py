"""A version as a torch module."""

from pathlib import Path
from typing import cast

from torch import nn

from playmesh import plugins
from playmesh.errors import InputError
from playmesh.models.source import Source
from playmesh.networks import build
from playmesh.store import description
from playmesh.store.run import RunDirectory
from playmesh.trainer import recovery
from playmesh.trainer.publisher import Publisher


def load(path: Path, version: str) -> nn.Module:
    source = Source.at(path)
    evaluator = source.on_cpu(version)
    file = cast(Path, evaluator.model.source)
    is_run = RunDirectory(path).settings_file.exists()
    if not (chosen := source.config.settings.network if is_run else description.beside(file).network):
        raise InputError(f"{path} does not name its network; export it again")
    if not is_run:
        plugins.refuse_carried(chosen.name, file.parents[2], "")
    if not (model := recovery.read_file(file)):
        raise InputError(f"{file} is damaged")
    network = build.create(chosen.name, evaluator.game, chosen.options | model.size).eval()
    # The file lacks the heads that only training uses.
    if not Publisher(evaluator.game, network, source.config.run.models).fits(model.weights, file):
        raise InputError(f"version {evaluator.version} is not of the network {chosen.name} as it is now")
    network.load_state_dict(model.weights, strict=False)
    return network
