"""Trains a network's embedding tables, at a cost that follows the rows that were looked up.

The optimiser is RMSprop. Without momentum, a row that has no gradient does not move, so a step on the rows
that were used equals a step on them all.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from playmesh.jit import nogil_kernel
from playmesh.networks.tables import Table
from playmesh.rules.base import Array

DECAY, EPSILON = 0.99, 1e-8  # of the mean square


def tables_of(network: nn.Module) -> list[Table]:
    return [module for module in network.modules() if isinstance(module, Table)]


def dense_parameters(network: nn.Module) -> list[Tensor]:
    """All but the tables'."""
    tables = {id(table.weight) for table in tables_of(network)}
    return [parameter for parameter in network.parameters() if id(parameter) not in tables]


@nogil_kernel
def _accumulate(gradient: Array, is_used: Array, indexes: Array, sums: Array) -> None:
    for bag in range(np.uint64(len(indexes))):
        for place in range(np.uint64(indexes.shape[1])):
            if row := np.uint64(indexes[bag, place]):
                is_used[row] = True
                for column in range(np.uint64(sums.shape[1])):
                    gradient[row, column] += sums[bag, column]


class TableOptimiser:
    def __init__(self, table: Table) -> None:
        self._table, table.lookups = table, []
        weight = table.weight.detach()
        self._gradient, self._squares = torch.zeros_like(weight), torch.zeros_like(weight)
        self._stepped = torch.zeros(
            len(weight), 1, dtype=torch.int64, device=weight.device
        )  # when each last was
        self._steps = 0
        self._is_used = np.zeros(len(weight), bool)
        self.lookups = 0  # indexes, since they were last counted

    def zero_grad(self) -> None:
        self._table.lookups = []

    def _gather(self) -> Tensor:
        """Adds the gradient up, and returns its rows. On a GPU, finding them would take longer than all."""
        gradient = self._gradient
        for indexes, sums in self._table.lookups or ():
            self.lookups += indexes.numel()
            if sums.grad is not None and gradient.is_cpu:
                _accumulate(gradient.numpy(), self._is_used, indexes.numpy(), sums.grad.contiguous().numpy())
            elif sums.grad is not None:
                each = sums.grad[:, None] * (indexes > 0)[:, :, None]
                gradient.index_add_(0, indexes.flatten(), each.flatten(0, 1))
        self.zero_grad()
        if not gradient.is_cpu:
            return torch.arange(len(gradient), device=gradient.device)
        self._is_used[rows := np.flatnonzero(self._is_used)] = False
        return torch.from_numpy(rows)

    @torch.no_grad()
    def step(self, rate: float, applies: Tensor) -> None:
        """Moves nothing unless `applies`, a boolean that stays on the device."""
        rows, self._steps = self._gather(), self._steps + 1
        gradient = self._gradient.index_select(0, rows).nan_to_num_(0, 0, 0).mul_(applies)
        squares = self._squares.index_select(0, rows).mul_(DECAY ** (self._steps - self._stepped[rows]))
        squares.addcmul_(gradient, gradient, value=1 - DECAY)
        self._squares.index_copy_(0, rows, squares)
        self._gradient.index_fill_(0, rows, 0)
        self._stepped.index_fill_(0, rows, self._steps)
        weight, length = self._table.weight, rate * (1 - DECAY**self._steps) ** 0.5
        moved = weight.index_select(0, rows).addcdiv_(gradient, squares.sqrt_().add_(EPSILON), value=-length)
        weight.index_copy_(0, rows, moved)

    def state(self) -> dict[str, Any]:
        return {"squares": self._squares, "stepped": self._stepped, "steps": self._steps}

    def restore(self, state: dict[str, Any]) -> None:
        self._squares.copy_(state["squares"])
        self._stepped.copy_(state["stepped"])
        self._steps = state["steps"]
