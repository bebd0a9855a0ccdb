"""The Muon optimiser: momentum, with each matrix's update made nearly orthogonal.

torch has one, but it always computes in bfloat16, which is many times slower on CPUs without that type.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

MOMENTUM = 0.95
ITERATIONS = 5
# The published quintic, which takes singular values in (0, 1] to roughly 1.
LINEAR, CUBIC, QUINTIC = 3.4445, -4.7750, 2.0315
NARROWEST = 16  # output layers are narrower, and do better with AdamW


def suits(parameter: Tensor) -> bool:
    return parameter.ndim >= 2 and min(parameter.flatten(1).shape) > NARROWEST


def orthogonalised(matrix: Tensor) -> Tensor:
    """By Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    result: Tensor = matrix / (torch.linalg.matrix_norm(matrix) + 1e-7)
    for _ in range(ITERATIONS):
        gram = result @ result.T
        result = result.addmm(gram.addmm(gram, gram, beta=CUBIC, alpha=QUINTIC), result, beta=LINEAR)
    return result


class Muon:
    def __init__(
        self, matrices: Sequence[Tensor], weight_decay: float, dtype: torch.dtype = torch.float32
    ) -> None:
        self._matrices, self._weight_decay, self._dtype = matrices, weight_decay, dtype
        self.momenta = [torch.zeros_like(matrix) for matrix in matrices]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for matrix, momentum in zip(self._matrices, self.momenta, strict=True):
            if (gradient := matrix.grad) is not None:
                momentum.lerp_(gradient, 1 - MOMENTUM)
                update = orthogonalised(gradient.lerp(momentum, MOMENTUM).flatten(1).to(self._dtype))
                matrix.mul_(1 - rate * self._weight_decay).sub_(update.reshape(matrix.shape), alpha=rate)
