"""The mean of a mixed strategy over a run, taken of its probabilities.

The policy circles round the equilibrium, and the mean of its probabilities is the centre. The mean of its
weights is near that only while the circles are small. So the next mean is a network that is trained towards
a blend: mostly the last mean, and a little of the present policy.
"""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from playmesh.learning.batches import Batch

FROM_STEP = 4096  # until then the pull is strong, and the mean of the weights is as good
EVERY, PERIOD = 8, 512  # steps: between its own; and between changes of the mean
SPAN = 0.6  # of the steps so far
RATE = 0.008


class PolicyMean:
    def __init__(self, mean: nn.Module, log_policy: Callable[[Tensor, Tensor], Tensor]) -> None:
        """`log_policy` is over the moves, from logits."""
        self._mean, self._log_policy, self._next = mean, log_policy, copy.deepcopy(mean).requires_grad_()
        self._optimiser = torch.optim.Adam(self._next.parameters(), betas=(0.9, 0.99), fused=True)

    def follow(self, network: nn.Module, batch: Batch, steps: int) -> None:
        share, left = PERIOD / (SPAN * steps), -steps % PERIOD
        with torch.no_grad():
            (then, old), (now, new) = (self._outputs(source, batch) for source in (self._mean, network))
            policy, values = then.softmax(dim=1).lerp(now.softmax(dim=1), share), old.lerp(new, share)
        log_policy, own = self._outputs(self._next, batch)
        self._optimiser.zero_grad()
        torch.autograd.backward((own - values).square().mean() - (policy * log_policy).sum(dim=1).mean())
        # The rate falls through each period, or the steps' own noise would add up in the mean.
        self._optimiser.param_groups[0]["lr"] = RATE * math.sqrt(share) * (left + EVERY) / PERIOD
        self._optimiser.step()
        if not left:
            self._mean.load_state_dict(self._next.state_dict())

    def _outputs(self, network: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
        logits, values = network(batch.rows)
        return self._log_policy(logits, batch.moves), values

    def state(self) -> dict[str, Any]:
        return {"next": self._next.state_dict(), "optimiser": self._optimiser.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self._next.load_state_dict(state["next"])
        self._optimiser.load_state_dict(state["optimiser"])
