"""The rules for a network, checked on real rows."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from playmesh.conformance.rules import Broken, require
from playmesh.errors import PlaymeshError
from playmesh.networks import build
from playmesh.rules.base import Array, Game
from playmesh.store.models import ModelRepository
from playmesh.trainer.publisher import Publisher


def check(game: Game, name: str, options: Mapping[str, Any], rows: Array) -> int:
    """Returns the number of parameters."""
    network = build.create(name, game, options, seed=0)
    batch = torch.from_numpy(np.resize(rows, (max(len(rows), 4), rows.shape[1])))
    with torch.no_grad():  # fresh weights often have zeros and ones, which hide faults
        for parameter in network.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.02)

    for part, output in zip(("policy", "value"), network(batch), strict=True):
        require(output.isfinite().all(), f"the network's {part} is not finite")
        require(output.requires_grad, f"the network's {part} has no gradient, so it cannot be trained")

    network.eval()
    with torch.no_grad():
        for whole, part in zip(network(batch), network(batch[:2]), strict=True):
            require(
                torch.allclose(whole[:2], part, atol=1e-4),
                "in eval mode, the network's answer is random, or depends on the other rows of the batch",
            )
    require(not build.policy_sees_hidden(network, game.shape), "the network's policy uses hidden features")

    with tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
        try:
            Publisher(game, network, ModelRepository(Path(folder)), batch.numpy()).publish(
                network.state_dict()
            )
        except PlaymeshError as error:
            raise Broken(str(error)) from None
    return sum(parameter.numel() for parameter in network.parameters())
