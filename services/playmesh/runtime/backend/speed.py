"""Times a loaded model."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from playmesh.runtime.backend.model import Inputs


def rows_per_second(
    run: Callable[[Inputs], object], rows: Inputs, batch: int, callers: int, seconds: float
) -> float:
    """With `callers` threads, each making one call after another. `rows` are repeated to fill the batch."""
    inputs = {name: np.resize(array, (batch, *array.shape[1:])) for name, array in rows.items()}

    def keep_calling(_caller: int) -> float:
        run(inputs)
        began, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds:
            run(inputs)
            calls += 1
        return calls * batch / elapsed

    with ThreadPoolExecutor(callers) as pool:
        return sum(pool.map(keep_calling, range(callers)))
