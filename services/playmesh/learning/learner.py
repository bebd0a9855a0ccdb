"""The network in training: its optimiser and schedule. A step never waits for the device."""

import contextlib
import copy
import logging
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from playmesh import plugins
from playmesh.encoding.calibration import is_plain
from playmesh.errors import InputError, PlaymeshError
from playmesh.learning import batches, losses, muon, policy_mean
from playmesh.learning.batches import Batch, Packed
from playmesh.learning.encoded import Encoded
from playmesh.learning.examples import Examples
from playmesh.learning.methods import Method
from playmesh.learning.policy_mean import PolicyMean
from playmesh.learning.settings import LearningSettings
from playmesh.learning.tables import TableOptimiser, dense_parameters, tables_of
from playmesh.learning.targets import Trajectories
from playmesh.networks.heads import WithHeads
from playmesh.rules.base import Array, Game, States
from playmesh.rules.extensions import targets_of

log = logging.getLogger(__name__)
Result = TypeVar("Result")

MAX_GRADIENT_NORM = 2.0
AVERAGE_EVERY = 4  # steps
ESTIMATE_BATCH = 1024


class Losses(NamedTuple):
    """Means over a batch."""

    by_head: dict[str, float]
    entropy: float  # of the network's policy


@torch.no_grad()
def _follow(mean: nn.Module, network: nn.Module, span: float, table_steps: int) -> None:
    """`span` is in steps. The tables catch up with `table_steps` at once."""
    torch._foreach_lerp_(dense_parameters(mean), dense_parameters(network), AVERAGE_EVERY / span)
    for own, buffer in zip(mean.buffers(), network.buffers(), strict=True):
        own.copy_(buffer)  # such as batch normalisation's statistics
    for slow, table in zip(tables_of(mean), tables_of(network), strict=True) if table_steps else ():
        slow.weight.lerp_(table.weight, 1 - (1 - AVERAGE_EVERY / span) ** (table_steps / AVERAGE_EVERY))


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
        self.game = Encoded(game) if is_plain(game) else game  # whose states the examples hold
        self._has_extras = bool(targets_of(game)) and isinstance(network, WithHeads)
        self._losses = {**method.losses, **losses.for_targets(targets_of(game) if self._has_extras else {})}
        self.most_rows = max(settings.batch, ESTIMATE_BATCH)  # at once; halved whenever memory runs out
        self.on_out_of_memory: Callable[[], object] = lambda: None
        self.network = network.to(self.device)
        # What is published: a running mean of recent weights, which is free of the last steps' noise.
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        # A mean that starts more slowly, to which the policy is drawn.
        self._magnet = copy.deepcopy(self.average) if method.has_magnet else None
        self._policy_mean: PolicyMean | None = None  # which later takes over a mixed strategy's `average`
        self.steps, self.progress = 0, 0.0  # the share of the way to the run's end, if it has one
        self.boost = 1.0  # of the learning rate, but not beyond where it began
        self._parameters = dense_parameters(self.network)
        self._tables = [TableOptimiser(table) for table in tables_of(self.network)]
        self._table_rows = sum(len(table.weight) for table in tables_of(self.network))
        self._tables_lag = self._rows_stepped = 0  # since the means of the tables were brought up to date
        self._in_bfloat16 = muon.uses_bfloat16(settings, device)
        self._rates = [settings.learning_rate]  # of the optimiser's groups, before the schedule
        self._optimiser: torch.optim.Optimizer | None = None
        self._validating = copy.deepcopy(self.average)
        self._changing = threading.Lock()  # held while the weights change, or are copied
        self._unread: list[Tensor] = []  # for each step: its losses, and whether it was taken

    @property
    def optimiser(self) -> torch.optim.Optimizer:
        """Made on first use, so that the first model need not wait for its imports."""
        if self._optimiser is None:
            with self._blamed("optimiser"):
                made = self.method.optimiser(self.network, self._settings)
                self._optimiser, self._rates = made, [group["lr"] for group in made.param_groups]
        return self._optimiser

    @property
    def learning_rate(self) -> float:
        return self._rates[0] * self._schedule()

    def _schedule(self) -> float:
        with self._blamed("schedule"):
            if not (factor := float(self.method.schedule(self.steps, self._settings))) >= 0:
                raise ValueError(f"it gave {factor} at step {self.steps}")
        return min(factor * self.boost, max(factor, 1)) * self.method.ending(self.progress)

    @contextlib.contextmanager
    def _blamed(self, part: str) -> Iterator[None]:
        """A fault in a user's method is put down to its line."""
        try:
            yield
        except Exception as error:
            is_shipped = type(self.method).__module__ == Method.__module__
            if is_shipped or is_lack_of_memory(error) or isinstance(error, PlaymeshError):
                raise
            raise InputError(
                f"the {part} of the method {self.method.name}: {plugins.describe(error)}"
            ) from None

    def value_target(self, games: Trajectories, td_lambda: float) -> Array:
        with self._blamed("value_target"):
            found = np.asarray(self.method.value_target(games, td_lambda), np.float32)
            if found.shape != games.search_values.shape:
                raise ValueError(f"it must give an array of the shape {games.search_values.shape}")
        return found

    def _sum(self, name: str, step: losses.Step, method: Method) -> Tensor:
        loss = method.losses.get(name, self._losses[name])
        with self._blamed(f"loss {name}"):
            if not isinstance(total := loss.function(step), Tensor) or total.ndim:
                code = getattr(loss.function, "__code__", None)
                where = f" ({Path(code.co_filename).name}, line {code.co_firstlineno})" if code else ""
                found = f"one of shape {list(total.shape)}" if isinstance(total, Tensor) else repr(total)
                raise ValueError(
                    f"it must give a tensor of one number, the sum over the batch, not {found:.40}{where}"
                )
        return total

    def pack(self, examples: Examples) -> Packed:
        return self.pack_several(examples, 1)[0]

    def pack_several(self, examples: Examples, count: int) -> list[Packed]:
        return batches.pack(self.game, examples, count, pinned=self.device.type == "cuda")

    def train(self, batch: Packed) -> None:
        """One step. The device itself drops it if the gradient is not finite: see `read_losses`."""

        def backwards() -> Tensor:
            self.network.zero_grad()
            for table in self._tables if self.most_rows < batch.size else ():  # an attempt may have failed
                table.take_gradient()
            return self._mean_losses(self.network, batch)

        means = self._within_memory(batch.size, backwards)
        finite = torch.nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM).isfinite()
        is_fused = (optimiser := self.optimiser).defaults.get("fused")
        with self._changing:
            factor = self._schedule()
            for group, rate in zip(optimiser.param_groups, self._rates, strict=True):
                group["lr"] = rate * factor
            for table in self._tables:
                self._rows_stepped += table.step(self._settings.learning_rate * factor, finite)
            # A fused optimiser skips the step by itself, as under GradScaler. Any other makes a GPU wait.
            if is_fused:
                optimiser.found_inf = (~finite).float()  # type: ignore[attr-defined]
            if is_fused or finite:
                with self._blamed("optimiser"):
                    optimiser.step()
            self.steps += 1
            if self.steps % AVERAGE_EVERY == 0:
                self._update_average(batch)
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

    def _log_policy(self, logits: Tensor, moves: Tensor) -> Tensor:
        by_slot = (
            logits[:, : moves.shape[1]]
            if self.game.shape.lists
            else logits.gather(1, moves.clamp(min=0).long())
        )
        return by_slot.float().masked_fill(moves < 0, -1e4).log_softmax(dim=1)

    def _mean_losses(self, network: nn.Module, packed: Packed, steps: int | None = None) -> Tensor:
        """The method's, and then the entropy. Also their gradient, unless torch is told to keep none."""
        batch, terms, most = packed.to(self.device), self._losses.values(), self.most_rows
        steps = self.steps if steps is None else steps
        method = self.method.imitation() if packed.is_imitated else self.method
        totals = torch.zeros(len(terms) + 1, device=self.device)
        for at in range(0, packed.size, most):
            part = Batch(*(column[at : at + most] for column in batch))
            with (
                torch.autocast(self.device.type, torch.bfloat16)
                if self._in_bfloat16
                else contextlib.nullcontext()
            ):
                logits, values, *extras = (
                    cast(WithHeads, network).with_extras(part.rows)
                    if self._has_extras
                    else network(part.rows)
                )
                magnet = (
                    None if self._magnet is None else self._log_policy(self._magnet(part.rows)[0], part.moves)
                )
            step = losses.Step(
                self._log_policy(logits, part.moves),
                values.float(),
                extras[0].float() if extras else None,
                part,
                steps,
                self._settings,
                magnet,
            )
            step = method.relabelled(step)
            sums = [self._sum(name, step, method) for name in self._losses]
            if torch.is_grad_enabled():
                weighted = [loss.weight * total for loss, total in zip(terms, sums, strict=True)]
                torch.autograd.backward(torch.stack(weighted).sum() / packed.size)
            with torch.no_grad():
                totals += torch.stack([*sums, losses.entropy(step)]) / packed.size
        return totals

    def _update_average(self, packed: Packed) -> None:
        share, most = self.method.average_span
        span = min(AVERAGE_EVERY + share * self.steps, most)
        # A pass over the tables waits until as many rows have been stepped, so that it costs no more.
        self._tables_lag, table_steps = self._tables_lag + AVERAGE_EVERY, 0
        if self._rows_stepped >= self._table_rows or self._tables_lag >= span:
            table_steps, self._tables_lag, self._rows_stepped = self._tables_lag, 0, 0
        if self._magnet is not None:
            _follow(self._magnet, self.network, max(self._settings.magnet_steps, span), table_steps)
        if self._magnet is None or self._tables or self.steps <= policy_mean.FROM_STEP:
            _follow(self.average, self.network, span, table_steps)
        elif self.steps % policy_mean.EVERY == 0:
            mean = self._policy_mean = self._policy_mean or PolicyMean(self.average, self._log_policy)
            batch = packed.to(self.device)
            self._within_memory(
                packed.size,
                lambda: mean.follow(self.network, Batch(*(c[: self.most_rows] for c in batch)), self.steps),
            )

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
            sum(loss.weight * mean for loss, mean in zip(self.method.losses.values(), means, strict=False))
        )

    def estimate(self, states: States) -> Array:
        """The critic's values, the mover's first. The mean may move meanwhile, by too little to matter."""
        return self.predict(self.game.encode(states), values_only=True)[0]

    @torch.no_grad()
    def predict(self, rows: Array, values_only: bool = False) -> list[Array]:
        """The mean's logits and values."""

        def in_parts() -> list[Array]:
            there = torch.from_numpy(rows).to(self.device, non_blocking=True)
            parts = torch.split(there, min(self.most_rows, ESTIMATE_BATCH))
            outputs = [
                *map(torch.cat, zip(*(self.average(part)[values_only:] for part in parts), strict=True))
            ]
            return [output.numpy() for output in self._fetched(lambda: outputs)]

        return self._within_memory(ESTIMATE_BATCH, in_parts)

    def share_guessed(self, packed: Packed) -> float:
        """Of the moves that were played, by the mean's first choice."""
        batch = packed.to(torch.device("cpu"))
        logits = torch.from_numpy(self.predict(batch.rows.numpy())[0])
        return float((self._log_policy(logits, batch.moves).argmax(dim=1) == batch.path[:, 0]).float().mean())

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
                "optimiser_kind": type(self._optimiser).__name__,
                "momenta": getattr(self._optimiser, "momenta", []),
                "tables": [table.state() for table in self._tables],
                "steps": self.steps,
                "tables_behind": [self._tables_lag, self._rows_stepped],
                **({} if self._magnet is None else {"magnet": self._magnet.state_dict()}),
                "policy_mean": self._policy_mean and self._policy_mean.state(),
            }
        )

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.average.load_state_dict(state["average"])
        if self._magnet is not None:
            self._magnet.load_state_dict(state.get("magnet", state["average"]))
        if not (saved := state["optimiser"]):
            self._optimiser, self._tables = None, [*map(TableOptimiser, tables_of(self.network))]
        elif state["optimiser_kind"] == type(self.optimiser).__name__:
            # The groups keep the method's present settings. With other groups, it starts afresh.
            groups = self.optimiser.state_dict()["param_groups"]
            if [group["params"] for group in groups] == [group["params"] for group in saved["param_groups"]]:
                self.optimiser.load_state_dict({"state": saved["state"], "param_groups": groups})
                for ours, kept in zip(getattr(self.optimiser, "momenta", []), state["momenta"], strict=True):
                    ours.copy_(kept)
        for table, kept in zip(self._tables, state.get("tables", ()) if saved else (), strict=False):
            table.restore(kept)
        self._policy_mean = None
        if saved and self._magnet is not None and state.get("policy_mean"):
            self._policy_mean = PolicyMean(self.average, self._log_policy)
            self._policy_mean.restore(state["policy_mean"])
        self.steps = state["steps"]
        self._tables_lag, self._rows_stepped = state.get("tables_behind", (0, 0))
