"""The network in training: its loss, optimiser and schedule."""

import copy
import logging
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from playmesh import networks
from playmesh.errors import PlaymeshError
from playmesh.games.base import Array, Game, States
from playmesh.runtime.settings import TrainerSettings
from playmesh.trainer import muon
from playmesh.trainer.examples import Examples

log = logging.getLogger(__name__)
Result = TypeVar("Result")

WARM_UP_STEPS = 100
STEADY_STEPS = 1000
LOWEST_RATE = 0.05  # as a share of the highest
MUON_RATE = 5  # as a multiple of AdamW's
CROSS_ENTROPY_STEPS = 1000
LEAST_CROSS_ENTROPY = 0.05
LEAST_PROBABILITY = 1e-6  # about the least that a stored policy can hold
VALUE_LOSS_WEIGHT = 4.0
WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 2.0
AVERAGE_EVERY = 4  # steps
MAX_AVERAGE_STEPS = 1000
ESTIMATE_BATCH = 1024


class Losses(NamedTuple):
    policy: float  # divergence from the search's policy
    value: float  # squared error per seat
    entropy: float  # of the network's policy


def rate_factor(step: int) -> float:
    """Warm up, hold, then fall with the square root of the step: a schedule that needs no end."""
    return min(
        (step + 1) / WARM_UP_STEPS, max(math.sqrt(STEADY_STEPS / max(step, STEADY_STEPS)), LOWEST_RATE)
    )


def cross_entropy_share(step: int) -> float:
    """All of the policy loss at first, then falling to a little."""
    return min(max(2 - step / CROSS_ENTROPY_STEPS, LEAST_CROSS_ENTROPY), 1)


def policy_loss(log_policy: Tensor, target: Tensor, share: float) -> Tensor:
    """Terms, by position and action, of a mix of the KL divergence's two directions.

    Cross-entropy keeps every promising action alive, but rewards those that are only sometimes lucky.
    The reverse direction is linear in the search's noisy values, so their noise cancels out.
    """
    gaps = target.clamp(min=LEAST_PROBABILITY).log() - log_policy
    return (share * target - (1 - share) * log_policy.exp()) * gaps


def _has_bfloat16(device: torch.device) -> bool:
    """In hardware. Older cards have only float16, whose narrow range is not worth the risk."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def is_lack_of_memory(error: Exception) -> bool:
    # The CPU's allocator and cuBLAS raise plain RuntimeErrors.
    words = ("can't allocate memory", "ALLOC_FAILED", "out of memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(w in str(error) for w in words)


class Learner:
    def __init__(self, game: Game, network: str, settings: TrainerSettings, device: torch.device) -> None:
        self._game, self._settings, self.device = game, settings, device
        self.most_rows = max(settings.batch, ESTIMATE_BATCH)  # at once; halved whenever memory runs out
        self.on_out_of_memory: Callable[[], object] = lambda: None
        torch.manual_seed(settings.seed)
        self.network = networks.create(network, game.shape).to(self.device)
        # What is published: a running mean of recent weights, which is free of the last steps' noise.
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.steps = 0
        self._parameters, self._averages = list(self.network.parameters()), list(self.average.parameters())
        self._mixed = settings.precision == "auto" and _has_bfloat16(device)
        matrices = [p for p in self._parameters if muon.suits(p)]
        self._muon = muon.Muon(matrices, WEIGHT_DECAY, torch.bfloat16 if self._mixed else torch.float32)
        self._optimiser: torch.optim.Optimizer | None = None

    @property
    def optimiser(self) -> torch.optim.Optimizer:
        """For what Muon leaves. Made on first use, so that the first model need not wait for its imports."""
        if self._optimiser is None:
            self._optimiser = torch.optim.AdamW(
                [{"params": [p for p in self._parameters if not muon.suits(p)]}],  # which may be none
                betas=(0.9, 0.99),
                weight_decay=WEIGHT_DECAY,
                fused=True,
            )
        return self._optimiser

    @property
    def learning_rate(self) -> float:
        return self._settings.learning_rate * rate_factor(self.steps)

    def train(self, batch: Examples) -> Losses | None:
        """One step. Returns None, with the weights untouched, if the loss or its gradient is not finite."""
        losses = self._within_memory(len(batch.weight), lambda: self._accumulate(batch))
        finite = torch.nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM, foreach=True).isfinite()
        if finite:
            self.optimiser.param_groups[0]["lr"] = self.learning_rate
            self.optimiser.step()
            self._muon.step(MUON_RATE * self.learning_rate)
            self.steps += 1
            if self.steps % AVERAGE_EVERY == 0:
                self._update_average()
        return losses if finite else None

    def _within_memory(self, rows: int, work: Callable[[], Result]) -> Result:
        """`work` takes `most_rows` at a time, and starts afresh if it is called again."""
        while True:
            try:
                return work()
            except (MemoryError, RuntimeError) as error:
                if not is_lack_of_memory(error):
                    raise
            self.most_rows = min(self.most_rows, rows) // 2
            if not self.most_rows:
                raise PlaymeshError(
                    "the learning pool has no memory to train on even one position; raise trainer.memory_gb"
                )
            self.on_out_of_memory()
            log.warning(
                "the learning pool ran out of memory, so each step now goes in parts of %d positions, "
                "with the same result; raise trainer.memory_gb, or lower trainer.batch",
                self.most_rows,
            )

    def _accumulate(self, batch: Examples) -> Losses:
        """The batch's mean losses; and their gradient, unless torch is told to keep none."""
        self.network.zero_grad()
        count, totals = len(batch.weight), torch.zeros(3, device=self.device)
        for at in range(0, count, self.most_rows):
            part = Examples(*(column[at : at + self.most_rows] for column in batch))
            policy, value, _ = losses = torch.stack(self._losses(part)) * (len(part.weight) / count)
            if torch.is_grad_enabled():
                (policy + VALUE_LOSS_WEIGHT * value).backward()
            totals += losses.detach()
        return Losses(*totals.tolist())

    @torch.no_grad()
    def _update_average(self) -> None:
        span = min(AVERAGE_EVERY + self.steps / 40, MAX_AVERAGE_STEPS)
        for average, parameter in zip(self._averages, self._parameters, strict=True):
            average.lerp_(parameter, AVERAGE_EVERY / span)
        for published, buffer in zip(self.average.buffers(), self.network.buffers(), strict=True):
            published.copy_(buffer)  # such as batch normalisation's statistics

    @torch.no_grad()
    def validate(self, batch: Examples) -> Losses:
        self.network.eval()
        losses = self._within_memory(len(batch.weight), lambda: self._accumulate(batch))
        self.network.train()
        return losses

    @torch.no_grad()
    def estimate(self, states: States) -> Array:
        """The critic's values, the mover's first."""
        rows = torch.from_numpy(self._game.encode(states))

        def in_parts() -> Array:
            parts = torch.split(rows, min(self.most_rows, ESTIMATE_BATCH))
            return torch.cat([self.average(part.to(self.device))[1] for part in parts]).cpu().numpy()

        return self._within_memory(ESTIMATE_BATCH, in_parts)

    def _losses(self, batch: Examples) -> tuple[Tensor, Tensor, Tensor]:
        status = self._game.status(batch.states)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._mixed):
            logits, values = self.network(self._tensor(self._game.encode(batch.states)))
        log_policy = logits.float().masked_fill(self._tensor(~status.legal), -1e4).log_softmax(dim=1)
        share = batch.weight.astype(np.float32)[:, None] / len(batch.weight)
        seated = np.arange(values.shape[1]) < status.players[:, None]
        by_action = policy_loss(
            log_policy,
            self._tensor(batch.policy).float(),
            cross_entropy_share(self.steps) if self._game.hidden else 1,
        )
        policy = (self._tensor(share) * by_action).sum()
        errors = (values.float() - self._tensor(batch.value)).square()
        value = (self._tensor(share * seated / status.players[:, None]) * errors).sum()
        with torch.no_grad():
            entropy = -(log_policy.exp() * log_policy).sum(dim=1).mean()
        return policy, value, entropy

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def state(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "average": self.average.state_dict(),
            "optimiser": self._optimiser.state_dict() if self._optimiser else None,
            "momenta": self._muon.momenta,
            "steps": self.steps,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.average.load_state_dict(state["average"])
        if state["optimiser"]:
            self.optimiser.load_state_dict(state["optimiser"])
            self._muon.momenta = [momentum.to(self.device) for momentum in state["momenta"]]
        self.steps = state["steps"]
