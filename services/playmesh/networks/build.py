"""Builds a network for a game."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from playmesh import plugins
from playmesh.errors import InputError
from playmesh.networks import registry
from playmesh.networks.heads import WithHeads
from playmesh.rules.base import Game, Shape
from playmesh.rules.extensions import targets_of
from playmesh.rules.lists import made_up_rows, policy_width


def create(name: str, game: Game, options: Mapping[str, Any] = {}, seed: int | None = None) -> nn.Module:
    shape, own = game.shape, game.__declaration__.networks
    rows = made_up_rows(shape, 2, np.random.default_rng(0))
    with (
        plugins.blamed_on(f"network.name = {name!r}"),
        registry.options_of(name, own).given(options) as arguments,
    ):
        kind = registry.constructor(name, own)
        if seed is not None:
            torch.manual_seed(seed)
        network: nn.Module = kind(shape, **arguments)
        if (sizes := [target.size for target in targets_of(game).values()]) and isinstance(
            network, WithHeads
        ):
            network.add_heads(sizes)
        with torch.no_grad():
            outputs = network.eval()(torch.from_numpy(rows))
        found = [list(output.shape) for output in outputs] if isinstance(outputs, tuple) else "no tuple"
    if found != (wanted := [[2, policy_width(shape, rows)], [2, shape.seats]]):
        raise InputError(
            f"for 2 rows, {name} must return logits and values of the shapes {wanted}, not {found}"
        )
    return network.train()


@torch.no_grad()
def policy_sees_hidden(network: nn.Module, shape: Shape) -> bool:
    """Whether its logits change with the features beyond the view."""
    if shape.view == shape.features:
        return False
    trial, generator = copy.deepcopy(network).cpu().eval(), torch.Generator().manual_seed(0)
    for parameter in trial.parameters():  # fresh weights often have zeros, which would hide it
        parameter.add_(torch.randn(parameter.shape, generator=generator), alpha=0.02)
    rows = torch.from_numpy(made_up_rows(shape, 32, np.random.default_rng(0)))
    others, hidden = rows.clone(), slice(shape.view, shape.features)
    others[:, hidden] = rows[:, hidden].roll(1, 0)
    return not torch.allclose(trial(rows)[0], trial(others)[0], atol=1e-5, equal_nan=True)
