"""Finds networks by name. Importing this module loads no torch."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from playmesh import plugins
from playmesh.errors import InputError
from playmesh.options import Declared
from playmesh.rules.base import Reads

OPTIONS = "network.options."
SPARSE = "sparse"
_MLP, _RESNET = "playmesh.networks.general:Mlp", "playmesh.networks.general:Resnet"
_TRANSFORMER = "playmesh.networks.transformer:OneTokenTransformer"
# For any game: a class, and the options that differ from its own defaults.
PRESETS: Mapping[str, tuple[str, Mapping[str, int]]] = {
    "mlp": (_MLP, {}),
    "mlp-large": (_MLP, {"width": 512, "depth": 4}),
    "resnet": (_RESNET, {}),
    "resnet-large": (_RESNET, {"width": 128, "depth": 8, "head_width": 256}),
    "board": ("playmesh.networks.board:Board", {}),
    SPARSE: ("playmesh.networks.sparse:Sparse", {}),
    "blobnet-small": (_TRANSFORMER, {}),
    "blobnet": (_TRANSFORMER, {"width": 256, "depth": 6, "heads": 8, "feed_forward": 1024}),
}

RESIZABLE = "board"  # its weights fit a board of any size


def constructor(name: str, own: Mapping[str, str]) -> Callable[..., Any]:
    """`name` is one of the game's `own`, a preset, or `module:Class`."""
    target, preset = (own[name], {}) if name in own else PRESETS.get(name, (name, {}))
    kind = plugins.load(target)
    bases = getattr(kind.func if isinstance(kind, functools.partial) else kind, "__mro__", ())
    if not any(base.__module__.startswith("torch.nn.") for base in bases):
        raise InputError(f"{name} is not a subclass of torch.nn.Module")
    return functools.partial(kind, **preset)


def reads(name: str, own: Mapping[str, str]) -> Reads:
    if name in own or PRESETS.get(name, (_TRANSFORMER,))[0] == _TRANSFORMER:
        return Reads.DENSE
    return Reads.ACTIVE if name == SPARSE else Reads.MOVES


def options_of(name: str, own: Mapping[str, str]) -> Declared:
    return Declared.by(constructor(name, own), name, OPTIONS, skip=1)
