"""The network in training: its optimiser and schedule. A step never waits for the device."""

import contextlib
import copy
import logging
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from playmesh.errors import PlaymeshError
from playmesh.games.base import Array, Game, States
from playmesh.games.extensions import targets_of
from playmesh.learning import batches, losses, mirror, muon, window
from playmesh.learning.batches import Batch, Packed
from playmesh.learning.encoded import Encoded
from playmesh.learning.examples import Examples
from playmesh.learning.methods import Method
from playmesh.learning.settings import LearningSettings
from playmesh.networks.heads import WithHeads

log = logging.getLogger(__name__)
Result = TypeVar("Result")

MUON_RATE = 5  # as a multiple of AdamW's
WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 2.0
AVERAGE_EVERY = 4  # steps
# The published mean spans a share of the steps so far, up to a limit. A mixed strategy circles round the
# balance, and its mean must span a whole circle.
AVERAGE_SPAN, MIXED_SPAN = (1 / 40, 1000), (1 / 4, 50_000)
ESTIMATE_BATCH = 1024


class Losses(NamedTuple):
    """Means over a batch."""

    by_head: dict[str, float]
    entropy: float  # of the network's policy


def _has_bfloat16(device: torch.device) -> bool:
    """In hardware. Older cards have only float16, whose narrow range is not worth the risk."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def _log_policy(logits: Tensor, moves: Tensor) -> Tensor:
    by_slot = logits.gather(1, moves.clamp(min=0).long()).float()
    return by_slot.masked_fill(moves < 0, -1e4).log_softmax(dim=1)


def _follow(mean: nn.Module, network: nn.Module, span: float) -> None:
    """`span` is in steps."""
    torch._foreach_lerp_(list(mean.parameters()), list(network.parameters()), AVERAGE_EVERY / span)
    for own, buffer in zip(mean.buffers(), network.buffers(), strict=True):
        own.copy_(buffer)  # such as batch normalisation's statistics


def is_lack_of_memory(error: Exception) -> bool:
    # The CPU's allocator, cuBLAS and cuDNN raise plain RuntimeErrors.
    words = ("can't allocate memory", "ALLOC_FAILED", "ALLOCATION_FAILED", "out of memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(w in str(error) for w in words)


class Learner:
    """One thread calls `train`. Meanwhile others may `pack`, one may `estimate`, and one do the rest."""

    def __init__(
        self, game: Game, network: nn.Module, method: Method, settings: LearningSettings, device: torch.device
    ) -> None:
        self.method, self._settings, self.device = method, settings, device
        self.game = Encoded(game) if window.holds_rows(game) else game  # whose states the examples hold
        self._has_extras = bool(targets_of(game)) and isinstance(network, WithHeads)
        self._losses = {**method.losses, **losses.for_targets(targets_of(game) if self._has_extras else {})}
        self.most_rows = max(settings.batch, ESTIMATE_BATCH)  # at once; halved whenever memory runs out
        self.on_out_of_memory: Callable[[], object] = lambda: None
        self.network = network.to(self.device)
        # What is published: a running mean of recent weights, which is free of the last steps' noise.
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        # A mean that starts more slowly, to which the policy is drawn.
        self._magnet = copy.deepcopy(self.average) if method.is_mixed else None
        self.steps = 0
        self._parameters: list[Tensor] = list(self.network.parameters())
        self._mixed = settings.precision == "auto" and _has_bfloat16(device)
        # Momentum carries a mixed strategy past the balance, and Muon magnifies the noise in its gradient.
        self._betas = (0.0 if method.is_mixed else 0.9, 0.99)
        matrices = [p for p in self._parameters if muon.suits(p) and not method.is_mixed]
        self._left_to_adam = [p for p in self._parameters if not muon.suits(p) or method.is_mixed]
        self._muon = muon.Muon(matrices, WEIGHT_DECAY, torch.bfloat16 if self._mixed else torch.float32)
        self._optimiser: torch.optim.Optimizer | None = None
        self._validating = copy.deepcopy(self.average)
        self._changing = threading.Lock()  # held while the weights change, or are copied
        self._unread: list[Tensor] = []  # for each step: its losses, and whether it was taken

    @property
    def optimiser(self) -> torch.optim.Optimizer:
        """For what Muon leaves. Made on first use, so that the first model need not wait for its imports."""
        if self._optimiser is None:
            self._optimiser = torch.optim.AdamW(
                [{"params": self._left_to_adam}],  # which may be none
                betas=self._betas,
                weight_decay=WEIGHT_DECAY,
                fused=True,
            )
        return self._optimiser

    @property
    def learning_rate(self) -> float:
        return self._settings.learning_rate_at(self.steps)

    def pack(self, examples: Examples) -> Packed:
        return self.pack_several(examples, 1)[0]

    def pack_several(self, examples: Examples, count: int) -> list[Packed]:
        return batches.pack(self.game, examples, count, pinned=self.device.type == "cuda")

    def train(self, batch: Packed) -> None:
        """One step. The device itself drops it if the gradient is not finite: see `read_losses`."""

        def backwards() -> Tensor:
            self.network.zero_grad()
            return self._mean_losses(self.network, batch)

        means = self._within_memory(batch.size, backwards)
        finite = torch.nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM).isfinite()
        optimiser = self.optimiser
        with self._changing:
            optimiser.param_groups[0]["lr"] = self.learning_rate
            optimiser.found_inf = (~finite).float()  # type: ignore[attr-defined]  # as GradScaler does
            optimiser.step()
            self._muon.step(MUON_RATE * self.learning_rate, finite)
            self.steps += 1
            if self.steps % AVERAGE_EVERY == 0:
                self._update_average()
            self._unread.append(torch.cat([means, finite[None]]))

    def read_losses(self) -> list[Losses | None]:
        """Of each step since the last call; None if it was dropped. Waits for the device."""
        with self._changing:
            unread, self._unread = self._unread, []
        rows = self._fetched(lambda: torch.stack(unread)).tolist() if unread else []
        found = [self._named(means) if was_taken else None for *means, was_taken in rows]
        with self._changing:
            self.steps -= found.count(None)
        return found

    def _named(self, means: list[float]) -> Losses:
        return Losses(dict(zip(self._losses, means[:-1], strict=True)), means[-1])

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

    def _mean_losses(self, network: nn.Module, packed: Packed, steps: int | None = None) -> Tensor:
        """The method's, and then the entropy. Also their gradient, unless torch is told to keep none."""
        batch, terms, most = packed.to(self.device), self._losses.values(), self.most_rows
        steps = self.steps if steps is None else steps
        totals = torch.zeros(len(terms) + 1, device=self.device)
        for at in range(0, packed.size, most):
            part = Batch(*(column[at : at + most] for column in batch))
            with (
                torch.autocast(self.device.type, torch.bfloat16) if self._mixed else contextlib.nullcontext()
            ):
                logits, values, *extras = (
                    cast(WithHeads, network).with_extras(part.rows)
                    if self._has_extras
                    else network(part.rows)
                )
                magnet = None if self._magnet is None else _log_policy(self._magnet(part.rows)[0], part.moves)
            step = losses.Step(
                _log_policy(logits, part.moves),
                values.float(),
                extras[0].float() if extras else None,
                part,
                steps,
                self._settings,
                magnet,
            )
            step = step if magnet is None else mirror.relabelled(step)
            sums = [loss.function(step) for loss in terms]
            if torch.is_grad_enabled():
                weighted = [
                    loss.weight_in(self._settings) * total for loss, total in zip(terms, sums, strict=True)
                ]
                torch.autograd.backward(torch.stack(weighted).sum() / packed.size)
            with torch.no_grad():
                totals += torch.stack([*sums, losses.entropy(step)]) / packed.size
        return totals

    @torch.no_grad()
    def _update_average(self) -> None:
        share, most = MIXED_SPAN if self.method.is_mixed else AVERAGE_SPAN
        span = min(AVERAGE_EVERY + share * self.steps, most)
        _follow(self.average, self.network, span)
        if self._magnet is not None:
            _follow(self._magnet, self.network, max(self._settings.magnet_steps, span))

    @torch.no_grad()
    def validate(self, batch: Packed) -> Losses:
        with self._changing:
            self._validating.load_state_dict(self.network.state_dict())
        means = self._within_memory(batch.size, lambda: self._mean_losses(self._validating, batch))
        return self._named(self._fetched(lambda: means).tolist())

    @torch.no_grad()
    def loss_of_average(self, batch: Packed) -> float:
        """By the method's own terms, as at the first step, so that any two networks can be compared."""
        means = self._within_memory(batch.size, lambda: self._mean_losses(self.average, batch, 0)).tolist()
        return float(
            sum(
                loss.weight_in(self._settings) * mean
                for loss, mean in zip(self.method.losses.values(), means, strict=False)
            )
        )

    @torch.no_grad()
    def estimate(self, states: States) -> Array:
        """The critic's values, the mover's first. The mean may move meanwhile, by too little to matter."""
        rows = torch.from_numpy(self.game.encode(states))

        def in_parts() -> Array:
            parts = torch.split(rows.to(self.device, non_blocking=True), min(self.most_rows, ESTIMATE_BATCH))
            values = torch.cat([self.average(part)[1] for part in parts])
            return self._fetched(lambda: values).numpy()

        return self._within_memory(ESTIMATE_BATCH, in_parts)

    def _fetched(self, find: Callable[[], Result]) -> Result:
        """With its tensors copied to the host, as they were between two steps. Waits for a GPU once."""
        with self._changing:
            found: Result = tree_map_only(Tensor, lambda t: t.to("cpu", non_blocking=True, copy=True), find())
        if self.device.type == "cuda":
            copied = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]  # asleep, not spinning
            copied.record()
            copied.synchronize()
        return found

    def average_weights(self) -> dict[str, Any]:
        return self._fetched(self.average.state_dict)

    def state(self) -> dict[str, Any]:
        return self._fetched(
            lambda: {
                "network": self.network.state_dict(),
                "average": self.average.state_dict(),
                "optimiser": self._optimiser.state_dict() if self._optimiser else None,
                "momenta": self._muon.momenta,
                "steps": self.steps,
                **({} if self._magnet is None else {"magnet": self._magnet.state_dict()}),
            }
        )

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.average.load_state_dict(state["average"])
        if self._magnet is not None:
            self._magnet.load_state_dict(state.get("magnet", state["average"]))
        if state["optimiser"] and ("magnet" in state) == self.method.is_mixed:  # or the method is new
            self.optimiser.load_state_dict(state["optimiser"])
            for ours, saved in zip(self._muon.momenta, state["momenta"], strict=True):
                ours.copy_(saved)
        self.steps = state["steps"]
