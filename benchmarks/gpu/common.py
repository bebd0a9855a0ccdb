"""What the parts of the proof share. Each part prints one line of JSON, and exits with 1 if a check fails."""

import argparse
import json
import sys

import torch

from playmesh.config import resolve, sources
from playmesh.encoding import calibration
from playmesh.errors import PlaymeshError
from playmesh.models import resources
from playmesh.models.local import file_metadata
from playmesh.networks import build
from playmesh.networks.export import OnnxExporter
from playmesh.networks.registry import PRESETS, SPARSE
from playmesh.rules import registry
from playmesh.rules.base import Reads

NETWORKS = [*PRESETS, *registry.create("blob").__declaration__.networks]


def arguments(doc, **defaults):
    """`--set` as for any command, and an option for each of `defaults`."""
    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE")
    for name, default in defaults.items():
        kind = {"nargs": "+"} if isinstance(default, list) else {"type": type(default)}
        parser.add_argument(f"--{name.replace('_', '-')}", default=default, **kind)
    return parser.parse_args()


def placed(assignments):
    settings = resolve.without_run(sources.Options(assignments=assignments))
    return settings, resources.plan(settings)


def two_versions(name):
    """The network's game, and two models of it whose weights all differ, as after some training."""
    torch.manual_seed(0)
    game = registry.create("blob" if name.startswith("blob") else "othello")
    if name == SPARSE:
        calibration.measure(game, reads=Reads.ACTIVE)
    network, versions = build.create(name, game).eval().requires_grad_(False), []
    exporter = OnnxExporter(network, game.shape, file_metadata(game))
    for _ in range(2):
        for parameter in network.parameters():
            parameter += 0.003 * torch.randn_like(parameter)
        versions.append(exporter.export(network))
    return game, versions


def finish(part):
    """`part` returns its figures, with what went wrong under `faults`."""
    try:
        result = part()
    except PlaymeshError as error:
        sys.exit(str(error))
    print(json.dumps(result))
    if result.get("faults"):
        sys.exit("; ".join(result["faults"]))
