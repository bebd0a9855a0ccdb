"""The Muon optimiser: momentum, with each matrix's update made nearly orthogonal.

torch has one, but it always computes in bfloat16, which is many times slower on CPUs without that type.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from playmesh.learning.settings import LearningSettings

MUON_RATE = 5  # as a multiple of AdamW's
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


def uses_bfloat16(settings: LearningSettings, device: torch.device) -> bool:
    """Only in hardware. Older cards have only float16, whose narrow range is not worth the risk."""
    if settings.precision != "auto":
        return False
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


class MuonWithAdamW(torch.optim.AdamW):
    """Muon for the matrices that suit it, and AdamW for the rest."""

    found_inf: Tensor  # set before each step, as torch's GradScaler does

    def __init__(self, parameters: Sequence[Tensor], settings: LearningSettings, weight_decay: float) -> None:
        rest = [
            {"params": [parameter for parameter in parameters if not suits(parameter)]}
        ]  # which may be none
        super().__init__(rest, settings.learning_rate, (0.9, 0.99), weight_decay=weight_decay, fused=True)
        dtype = torch.bfloat16 if uses_bfloat16(settings, parameters[0].device) else torch.float32
        self._muon = Muon([*filter(suits, parameters)], weight_decay, dtype)
        self.momenta = self._muon.momenta

    def step(self, closure: Any = None) -> Any:
        super().step()
        self._muon.step(MUON_RATE * self.param_groups[0]["lr"], self.found_inf == 0)
