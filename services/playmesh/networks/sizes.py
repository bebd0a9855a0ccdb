"""The sizes that a network grows through, and what each costs.

Costs are counted, not timed, so that a busy machine does not change what a run decides.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from playmesh.networks import registry
from playmesh.networks.heads import WithGrowth
from playmesh.networks.tables import Table
from playmesh.rules.base import Game, Shape
from playmesh.rules.lists import made_up_rows

WIDTHS = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
LOOKUP_OPERATIONS = 1000  # for each column of a table: a row's look-ups, which go at the speed of memory


def larger(name: str, game: Game, options: Mapping[str, Any]) -> Iterator[dict[str, int]]:
    """The options that change, for each size above this one. A name that stands for a size has none."""
    own = game.__declaration__.networks
    kind: Any = registry.constructor(name, own)
    if not (isinstance(kind.func, type) and issubclass(kind.func, WithGrowth)) or kind.keywords:
        return
    now = registry.options_of(name, own).defaults() | dict(options)
    for width in WIDTHS:
        if width > now["width"]:
            yield {
                key: max(value, now[key])
                for key, value in {**kind.func.options_at(width), "width": width}.items()
            }


@torch.no_grad()
def operations(network: nn.Module, shape: Shape) -> int:
    """Of floating point, for one row. It adds hooks to the network."""
    counts = [
        LOOKUP_OPERATIONS * table.weight.shape[1] for table in network.modules() if isinstance(table, Table)
    ]
    # torch's own counter would also hook the network that another thread is training.
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.register_forward_hook(
                lambda layer, _, out: counts.append(2 * out.numel() * layer.weight[0].numel())
            )
    network.eval()(torch.from_numpy(made_up_rows(shape, 1, np.random.default_rng(0))))
    return sum(counts)
