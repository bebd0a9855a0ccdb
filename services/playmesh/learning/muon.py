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


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each of a stack, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    result: Tensor = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    for _ in range(ITERATIONS):
        gram = result @ result.mT
        result = result.baddbmm(gram.baddbmm(gram, gram, beta=CUBIC, alpha=QUINTIC), result, beta=LINEAR)
    return result


class Muon:
    """Matrices of one shape are stacked, so that a GPU gets a few large kernels."""

    def __init__(
        self, matrices: Sequence[Tensor], weight_decay: float, dtype: torch.dtype = torch.float32
    ) -> None:
        self._weight_decay, self._dtype = weight_decay, dtype
        by_shape: dict[torch.Size, list[Tensor]] = {}
        for matrix in matrices:
            by_shape.setdefault(matrix.shape, []).append(matrix)
        self._groups = [(group, torch.zeros_like(torch.stack(group))) for group in by_shape.values()]
        views = {id(m): view for group, stack in self._groups for m, view in zip(group, stack, strict=True)}
        self.momenta = [views[id(matrix)] for matrix in matrices]  # change them only in place

    @torch.no_grad()
    def step(self, rate: float, applies: Tensor) -> None:
        """Changes nothing unless `applies`, a boolean that stays on the device."""
        share = applies.float()
        blend, length = share * (1 - MOMENTUM), share * rate
        decay = 1 - share * (rate * self._weight_decay)
        for group, momenta in self._groups:
            gradients = torch.stack([torch.zeros_like(m) if m.grad is None else m.grad for m in group])
            momenta.lerp_(gradients.nan_to_num_(0, 0, 0), blend)
            updates = orthogonalised(gradients.lerp_(momenta, MOMENTUM).flatten(2).to(self._dtype))
            torch.mul(updates.reshape(gradients.shape), length, out=gradients)
            torch._foreach_mul_(group, decay)
            torch._foreach_sub_(group, gradients.unbind())
