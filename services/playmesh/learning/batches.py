"""Examples as the network takes them, packed so that they reach a GPU in one copy."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from playmesh.learning.examples import UNKNOWN, Examples
from playmesh.rules.base import Array, Game
from playmesh.rules.lists import rows_for

ALIGNMENT = 256  # bytes; a GPU's quickest kernels need it


class Batch(NamedTuple):
    rows: Tensor  # uint8 [n, features]
    moves: Tensor  # int16 [n, slots]: negative for an empty slot
    policy: Tensor  # float16 [n, slots]
    value: Tensor  # float32 [n, seats]: the mover's first
    policy_weight: Tensor  # float32 [n, 1]
    value_weight: Tensor  # float32 [n, seats]: 0 for an empty seat, or an unknown result
    extras: Tensor  # float16 [n, the sizes of the game's targets]: NaN where they are unknown
    path: Tensor  # as in `Examples`


def pack(game: Game, examples: Examples, count: int, pinned: bool) -> list["Packed"]:
    """As `count` equal batches, which cost less together than one by one."""
    players, weight = examples.players[:, None], examples.weight.astype(np.float32)[:, None]
    by_seat = (
        weight * (np.arange(game.shape.seats) < players) / players * (is_known := examples.value != UNKNOWN)
    )
    arrays = (
        rows_for(game, examples.states, examples.moves),
        examples.moves,
        examples.policy,
        np.where(is_known, examples.value, 0).astype(np.float32, copy=False),
        weight,
        by_seat.astype(np.float32, copy=False),
        examples.extras,
        examples.path,
    )
    size = len(weight) // count
    return [
        Packed([array[at : at + size] for array in arrays], pinned) for at in range(0, size * count, size)
    ]


class Packed:
    """A batch in one block of the host's memory."""

    is_imitated = False  # whether its games are other players'

    def __init__(self, arrays: Sequence[Array], pinned: bool) -> None:
        """A copy from `pinned` memory need not wait for the GPU. torch reuses the block once it is done."""
        columns = [torch.from_numpy(array) for array in arrays]
        ends = list(itertools.accumulate(-(-c.nbytes // ALIGNMENT) * ALIGNMENT for c in columns))
        self._layout = [
            (slice(start, start + column.nbytes), column.dtype, column.shape)
            for start, column in zip([0, *ends], columns, strict=False)
        ]
        self.size, self._block = len(arrays[0]), torch.empty(ends[-1], dtype=torch.uint8, pin_memory=pinned)
        block = self._block.numpy()
        for (place, _, shape), array in zip(self._layout, arrays, strict=True):
            block[place].view(array.dtype).reshape(shape)[:] = array

    @property
    def bytes(self) -> int:
        return self._block.nbytes

    def to(self, device: torch.device) -> Batch:
        return self._views(self._block.to(device, non_blocking=True))

    def _views(self, block: Tensor) -> Batch:
        return Batch(*(block[place].view(dtype).view(shape) for place, dtype, shape in self._layout))
