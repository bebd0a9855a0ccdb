"""The torch networks. Each maps uint8 rows to policy logits and a value per seat, the mover's first."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import nn

from playmesh import plugins
from playmesh.errors import InputError
from playmesh.games.base import Shape
from playmesh.networks import general
from playmesh.networks.towers import BlobTowers
from playmesh.networks.transformer import OneTokenTransformer

NETWORKS: Mapping[str, Callable[[Shape], nn.Module]] = {
    "mlp": partial(general.mlp, width=128, blocks=2),
    "mlp-large": partial(general.mlp, width=512, blocks=4),
    "resnet": partial(general.resnet, channels=32, blocks=3, width=128),
    "resnet-large": partial(general.resnet, channels=128, blocks=8, width=256),
    "blob-towers": partial(BlobTowers, actor_width=128, critic_width=64, blocks=2),
    "blob-towers-large": partial(BlobTowers, actor_width=512, critic_width=256, blocks=4),
    "blobnet-small": partial(OneTokenTransformer, width=128, layers=2, heads=4, feed_forward=256),
    "blobnet": partial(OneTokenTransformer, width=256, layers=6, heads=8, feed_forward=1024),
}


def create(name: str, shape: Shape) -> nn.Module:
    """One of NETWORKS, or the user's `module:Class`."""
    if name in NETWORKS:
        return NETWORKS[name](shape)
    with plugins.blamed_on(f"network.name = {name!r}"):
        kind = plugins.load(name)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise InputError(f"{name} is not a subclass of torch.nn.Module")
        network: nn.Module = kind(shape)
        with torch.no_grad():
            outputs = network.eval()(torch.zeros(2, shape.features, dtype=torch.uint8))
        found = [list(output.shape) for output in outputs] if isinstance(outputs, tuple) else "no tuple"
    if found != (wanted := [[2, shape.actions], [2, shape.seats]]):
        raise InputError(
            f"for 2 rows, {name} must return logits and values of the shapes {wanted}, not {found}"
        )
    return network.train()
