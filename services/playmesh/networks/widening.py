"""Starts a larger network from a smaller one of its class, so that at first it gives the same answers."""

from collections.abc import Sequence

import torch
from torch import nn


class Joining(nn.Linear):
    """Its input is several parts end to end, each of which widens by itself."""

    def __init__(self, parts: Sequence[int], outputs: int) -> None:
        super().__init__(sum(parts), outputs)
        self.parts = [*parts]


def fits_into(small: nn.Module, large: nn.Module) -> bool:
    room = large.state_dict()
    return type(small) is type(large) and all(
        name in room and own.ndim == room[name].ndim and all(map(int.__le__, own.shape, room[name].shape))
        for name, own in small.state_dict().items()
    )


@torch.no_grad()
def copy_into(small: nn.Module, large: nn.Module) -> None:
    """The new units keep their random weights, and no old unit listens to them yet."""
    layers = dict(small.named_modules())
    for name, layer in large.named_modules():
        is_dense = isinstance(layer, nn.Linear | nn.Conv2d)
        if name not in layers:
            if is_dense and layer.bias is not None and not layer.weight.any():  # a new block adds nothing
                layer.bias.zero_()
            continue
        for key, old in [
            *layers[name].named_parameters(recurse=False),
            *layers[name].named_buffers(recurse=False),
        ]:
            pairs = [(old, new := getattr(layer, key))]
            if is_dense and key == "weight":
                new[: len(old)] = 0
                if isinstance(layer, Joining):
                    pairs = [*zip(old.split(layers[name].parts, 1), new.split(layer.parts, 1), strict=True)]
            for source, target in pairs:
                target[tuple(map(slice, source.shape))] = source
