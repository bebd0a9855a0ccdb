"""Builds a network for a game."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from playmesh import plugins
from playmesh.errors import InputError
from playmesh.games.base import Game
from playmesh.networks import registry


def create(name: str, game: Game, options: Mapping[str, Any] = {}, seed: int | None = None) -> nn.Module:
    shape, own = game.shape, game.__declaration__.networks
    with plugins.blamed_on(f"network.name = {name!r}"):
        kind, arguments = registry.constructor(name, own), registry.options_of(name, own).arguments(options)
        if seed is not None:
            torch.manual_seed(seed)
        network: nn.Module = kind(shape, **arguments)
        with torch.no_grad():
            outputs = network.eval()(torch.zeros(2, shape.features, dtype=torch.uint8))
        found = [list(output.shape) for output in outputs] if isinstance(outputs, tuple) else "no tuple"
    if found != (wanted := [[2, shape.actions], [2, shape.seats]]):
        raise InputError(
            f"for 2 rows, {name} must return logits and values of the shapes {wanted}, not {found}"
        )
    return network.train()
