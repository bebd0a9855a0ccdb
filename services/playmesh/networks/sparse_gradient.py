"""Look-ups in a table on the CPU, whose gradients touch only the rows that were looked up.

torch's own would fill a gradient as large as the table, or sort every index.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from playmesh.jit import vector_kernel
from playmesh.rules.base import Array


class SparseGradient:
    """Of one table. Backward passes add to it. Row 0 is padding, and gets none."""

    def __init__(self, weight: Tensor) -> None:
        self.values, self._is_used = torch.zeros_like(weight), np.zeros(len(weight), bool)

    def take(self) -> tuple[Tensor, Tensor]:
        """The rows that have a gradient, and theirs. It is then zero again."""
        self._is_used[used := np.flatnonzero(self._is_used)] = False
        values = self.values.index_select(0, rows := torch.from_numpy(used))
        self.values.index_fill_(0, rows, 0)
        return rows, values

    def sums(self, weight: Tensor, indexes: Tensor) -> Tensor:
        """As `Table.forward`."""
        sums: Tensor = _Sums.apply(weight, indexes.contiguous(), self)  # type: ignore[no-untyped-call]
        return sums

    def scores(self, weight: Tensor, indexes: Tensor, query: Tensor) -> Tensor:
        """As `Table.scores`."""
        scores: Tensor = _Scores.apply(weight, indexes.contiguous(), query, self)  # type: ignore[no-untyped-call]
        return scores

    @property
    def arrays(self) -> tuple[Array, Array]:
        return self.values.numpy(), self._is_used


def _array(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor, indexes: Tensor, gradient: SparseGradient) -> Tensor:
        context.arrays = *gradient.arrays, _array(indexes)
        return torch.nn.functional.embedding_bag(indexes, weight.detach(), mode="sum")

    @staticmethod
    def backward(context: Any, *outputs: Tensor) -> tuple[None, ...]:
        _add_sums(_array(outputs[0]), *context.arrays)
        return None, None, None


class _Scores(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, weight: Tensor, indexes: Tensor, query: Tensor, gradient: SparseGradient
    ) -> Tensor:
        context.arrays = *gradient.arrays, _array(weight), _array(indexes), _array(query)
        return torch.from_numpy(_scores(*context.arrays[2:]))

    @staticmethod
    def backward(context: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, torch.from_numpy(_add_scores(_array(outputs[0]), *context.arrays)), None


# The indexes are unsigned, which spares the check for one that counts from the end.


@vector_kernel
def _add_sums(by_sum: Array, gradient: Array, is_used: Array, indexes: Array) -> None:
    for bag in range(np.uint64(len(indexes))):
        for place in range(np.uint64(indexes.shape[1])):
            row = np.uint64(indexes[bag, place])
            if row:
                is_used[row] = True
                for column in range(np.uint64(by_sum.shape[1])):
                    gradient[row, column] += by_sum[bag, column]


@vector_kernel
def _scores(weight: Array, indexes: Array, query: Array) -> Array:
    scores = np.zeros((len(indexes), indexes.shape[2]), np.float32)
    for state in range(np.uint64(len(indexes))):
        for slot in range(np.uint64(indexes.shape[2])):
            for place in range(np.uint64(indexes.shape[1] if indexes[state, 0, slot] else 0)):
                row, score = np.uint64(indexes[state, place, slot]), np.float32(0)
                for column in range(np.uint64(query.shape[1])):
                    score += weight[row, column] * query[state, column]
                scores[state, slot] += score
    return scores


@vector_kernel
def _add_scores(
    by_score: Array, gradient: Array, is_used: Array, weight: Array, indexes: Array, query: Array
) -> Array:
    """Returns the query's gradient."""
    by_query = np.zeros_like(query)
    for state in range(np.uint64(len(indexes))):
        for slot in range(np.uint64(indexes.shape[2])):
            share = by_score[state, slot]
            for place in range(np.uint64(indexes.shape[1] if indexes[state, 0, slot] else 0)):
                row = np.uint64(indexes[state, place, slot])
                is_used[row] = True
                for column in range(np.uint64(query.shape[1])):
                    gradient[row, column] += share * query[state, column]
                    by_query[state, column] += share * weight[row, column]
    return by_query
