"""Trains a network's embedding tables, at a cost that follows the rows that were looked up.

The optimiser is RMSprop. Without momentum, a row that has no gradient does not move, so a step on the rows
that were used equals a step on them all.
"""

from typing import Any

import torch
from torch import Tensor, nn

from playmesh.networks.sparse_gradient import SparseGradient
from playmesh.networks.tables import Table

DECAY, EPSILON = 0.99, 1e-8  # of the mean square


def tables_of(network: nn.Module) -> list[Table]:
    return [module for module in network.modules() if isinstance(module, Table)]


def dense_parameters(network: nn.Module) -> list[Tensor]:
    """All but the tables'."""
    tables = {id(table.weight) for table in tables_of(network)}
    return [parameter for parameter in network.parameters() if id(parameter) not in tables]


class TableOptimiser:
    def __init__(self, table: Table) -> None:
        self._table, weight = table, table.weight.detach()
        # A GPU steps every row sooner than the host could learn which were used.
        table.gradient = SparseGradient(weight) if weight.is_cpu else None
        self._squares, self._steps = torch.zeros_like(weight), 0
        self._stepped = torch.zeros_like(weight[:, :1], dtype=torch.int64)  # when each row last was

    def take_gradient(self) -> tuple[Tensor, Tensor]:
        """Some rows, and theirs. No other optimiser then finds any."""
        if self._table.gradient:
            return self._table.gradient.take()
        weight = self._table.weight
        gradient, weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad, None
        return torch.arange(len(weight), device=weight.device), gradient

    @torch.no_grad()
    def step(self, rate: float, applies: Tensor) -> int:
        """Moves nothing unless `applies`, a boolean that stays on the device. Returns the rows stepped."""
        (rows, gradient), self._steps = self.take_gradient(), self._steps + 1
        gradient.nan_to_num_(0, 0, 0).mul_(applies)
        squares = self._squares.index_select(0, rows).mul_(DECAY ** (self._steps - self._stepped[rows]))
        self._squares.index_copy_(0, rows, squares.addcmul_(gradient, gradient, value=1 - DECAY))
        self._stepped.index_fill_(0, rows, self._steps)
        weight, length = self._table.weight, rate * (1 - DECAY**self._steps) ** 0.5
        moved = weight.index_select(0, rows).addcdiv_(gradient, squares.sqrt_().add_(EPSILON), value=-length)
        weight.index_copy_(0, rows, moved)
        return len(rows)

    def state(self) -> dict[str, Any]:
        return {"squares": self._squares, "stepped": self._stepped, "steps": self._steps}

    def restore(self, state: dict[str, Any]) -> None:
        self._squares.copy_(state["squares"])
        self._stepped.copy_(state["stepped"])
        self._steps = state["steps"]
