"""The terms that training minimises. A method lists those that it uses, each with a weight.

Only tensors' own methods are used here, so that choosing a method loads no torch.
"""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from playmesh.learning.settings import LearningSettings
from playmesh.rules.extensions import Target

if TYPE_CHECKING:
    from torch import Tensor

    from playmesh.learning.batches import Batch

CROSS_ENTROPY_STEPS = 1000
LEAST_CROSS_ENTROPY = 0.05
LEAST_PROBABILITY = 1e-6  # about the least that a stored policy can hold


class Step(NamedTuple):
    """All that a loss may look at."""

    log_policy: "Tensor"  # float32 [n, slots]: the network's, over the batch's moves
    values: "Tensor"  # float32 [n, seats]: the network's, the mover's first
    extras: "Tensor | None"  # float32: the network's forecasts of the game's targets
    batch: "Batch"
    number: int  # of steps so far
    settings: LearningSettings
    log_magnet: "Tensor | None" = None  # like `log_policy`, for a method that has a magnet


class Loss(NamedTuple):
    """`function` gives a sum over the batch. It must not read a tensor's value, which waits for a GPU."""

    function: Callable[[Step], "Tensor"]
    weight: float = 1.0


def _policy(step: Step) -> "Tensor":
    return step.log_policy.softmax(dim=1)  # `exp` is many times slower where it underflows, as in empty slots


def _divergence(step: Step, forward_share: float) -> "Tensor":
    target = step.batch.policy.float()
    gaps = target.clamp(min=LEAST_PROBABILITY).log() - step.log_policy
    weights = target if forward_share == 1 else forward_share * target - (1 - forward_share) * _policy(step)
    return (step.batch.policy_weight * weights * gaps).sum()


def cross_entropy(step: Step) -> "Tensor":
    """Less the target's own entropy, so that a perfect fit gives 0."""
    return _divergence(step, 1)


def annealed_reverse_kl(step: Step) -> "Tensor":
    """Cross-entropy at first, which then gives way to the KL divergence in the other direction.

    Cross-entropy keeps every promising action alive, but rewards those that are only sometimes lucky.
    The reverse direction is linear in the search's noisy values, so their noise cancels out.
    """
    return _divergence(step, min(max(2 - step.number / CROSS_ENTROPY_STEPS, LEAST_CROSS_ENTROPY), 1))


def squared_value_error(step: Step) -> "Tensor":
    return (step.batch.value_weight * (step.values - step.batch.value).square()).sum()


def squared_extra_error(columns: slice, step: Step) -> "Tensor":
    assert step.extras is not None
    target = step.batch.extras[:, columns].float()
    errors = (step.extras[:, columns] - target.nan_to_num()).square() * ~target.isnan()
    return (step.batch.policy_weight * errors).sum() / target.shape[1]


def for_targets(targets: Mapping[str, Target]) -> dict[str, Loss]:
    ends = itertools.accumulate(target.size for target in targets.values())
    return {
        name: Loss(functools.partial(squared_extra_error, slice(end - target.size, end)), target.weight)
        for (name, target), end in zip(targets.items(), ends, strict=True)
    }


def entropy(step: Step) -> "Tensor":
    return -(_policy(step) * step.log_policy).sum()
