"""One loaded version of a model, with its statistics."""

import math
import threading
import time
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from playmesh.backends.base import Inputs, Run, Tensors
from playmesh.backends.model import Model
from playmesh.models.loader import warn_of_memory

ALONE = 0  # as a `max_batch`, like Triton's: each request is a call of its own, whatever its size


def rows_of(inputs: Inputs) -> int:
    first = next(iter(inputs.values()))
    return len(first) if first.ndim else 1


class Tally:
    def __init__(self) -> None:
        self.count, self.seconds = 0, 0.0

    def add(self, seconds: float) -> None:
        self.count += 1
        self.seconds += seconds


class Served:
    under_way: ClassVar[dict[int, float]] = {}  # when each thread's model call began, whatever the version

    def __init__(
        self,
        name: str,
        version: int,
        model: Model,
        run: Callable[[Inputs], Tensors],
        max_batch: int,
        on_shrink: Callable[[], None],
    ) -> None:
        """`model` describes the tensors, and `run` computes."""
        self.name, self.version, self.model = name, version, model
        self._run, self.max_batch, self._on_shrink = run, max_batch, on_shrink
        # A dimension that varies counts as 1.
        self.output_row_bytes = sum(
            abs(math.prod(spec.shape[1:])) * spec.dtype.itemsize for spec in model.outputs
        )
        self.actor: Run | None = None  # if its policy alone is quicker to compute
        self.stamp: object = None  # of the files that it was loaded from
        # Of requests. Only the event loop touches these.
        self.success, self.fail, self.queue = Tally(), Tally(), Tally()
        # Of model calls, from the workers.
        self._lock = threading.Lock()
        self.rows = self.calls = 0
        self.last_call = 0.0

    def shrink(self, failed_rows: int) -> None:
        """By half at most, since a small call can fail while another program holds the memory."""
        if 1 < failed_rows <= self.max_batch:
            self.max_batch //= 2
            self._on_shrink()
            warn_of_memory(self.name, self.max_batch)

    def run(self, inputs: Inputs, run: Callable[[Inputs], Tensors] | None = None) -> Tensors:
        self.under_way[threading.get_ident()] = time.monotonic()
        try:
            outputs = (run or self._run)(inputs)
        finally:
            del self.under_way[threading.get_ident()]
        with self._lock:
            self.rows += rows_of(inputs)
            self.calls += 1
            self.last_call = time.time()
        return outputs


class Overridden:
    """Runs a request that replaces a default, which has no rows, and which a device may have folded in."""

    max_batch = ALONE

    def __init__(self, served: Served) -> None:
        self._served = served

    def run(self, inputs: Inputs) -> Tensors:
        return self._served.run(inputs, self._served.model.run)

    def shrink(self, failed_rows: int) -> None:
        """It is never split."""


class PolicyOnly(NamedTuple):
    """Runs the requests that want only the first output of a game's model."""

    served: Served

    @property
    def max_batch(self) -> int:
        return self.served.max_batch

    def run(self, inputs: Inputs) -> Tensors:
        return self.served.run(inputs, self.served.actor)[:1]

    def shrink(self, failed_rows: int) -> None:
        self.served.shrink(failed_rows)
