"""One loaded version of a model, with its statistics."""

import math
import threading
import time
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from playmesh.runtime.backend import Model


class Tally:
    def __init__(self) -> None:
        self.count, self.seconds = 0, 0.0

    def add(self, seconds: float) -> None:
        self.count += 1
        self.seconds += seconds


class Served:
    def __init__(self, name: str, version: int, model: Model) -> None:
        self.name, self.version, self.model = name, version, model
        # A dimension that varies counts as 1.
        self.output_row_bytes = sum(
            abs(math.prod(spec.shape[1:])) * spec.dtype.itemsize for spec in model.outputs
        )
        # Of requests. Only the event loop touches these.
        self.success, self.fail, self.queue = Tally(), Tally(), Tally()
        # Of model calls, from the workers.
        self._lock = threading.Lock()
        self.rows = self.calls = 0
        self.last_call = 0.0

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        outputs = self.model.run(inputs)
        with self._lock:
            self.rows += len(next(iter(inputs.values())))
            self.calls += 1
            self.last_call = time.time()
        return outputs
