"""The torch networks. Each maps uint8 rows to policy logits and a value per seat, the mover's first."""

from collections.abc import Callable, Mapping
from functools import partial

from torch import nn

from playmesh.errors import unknown
from playmesh.games.base import Shape
from playmesh.networks.towers import BlobTowers
from playmesh.networks.transformer import OneTokenTransformer

NETWORKS: Mapping[str, Callable[[Shape], nn.Module]] = {
    "blob-towers": partial(BlobTowers, actor_width=128, critic_width=64, blocks=2),
    "blob-towers-large": partial(BlobTowers, actor_width=512, critic_width=256, blocks=4),
    "blobnet-small": partial(OneTokenTransformer, width=128, layers=2, heads=4, feed_forward=256),
    "blobnet": partial(OneTokenTransformer, width=256, layers=6, heads=8, feed_forward=1024),
}


def create(name: str, shape: Shape) -> nn.Module:
    if name not in NETWORKS:
        raise unknown("network.name", name, NETWORKS)
    return NETWORKS[name](shape)
