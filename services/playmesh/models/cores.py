"""Shares one batch out among the CPU's cores."""

import functools
import math
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from playmesh.hardware import machine

Result = TypeVar("Result")

LEAST_SECONDS = 0.0002  # of work, for which it is worth waking a thread
LEAST_ROWS = 4  # ONNX Runtime rounds a lone row differently, and no answer may depend on the cores


@functools.cache
def _helpers() -> tuple[int, ThreadPoolExecutor]:
    """The cores, and a thread for each but the caller's."""
    return (cores := machine.cores()), ThreadPoolExecutor(max(cores - 1, 1), "model")


os.register_at_fork(after_in_child=_helpers.cache_clear)


class Sharer:
    """Learns what a row costs, so that a quick model's small batches stay on one thread."""

    def __init__(self) -> None:
        self._row_seconds = 0.0

    def map(self, compute: Callable[[slice], Result], rows: int, most: int) -> list[Result]:
        """Over even parts of the rows, of at most `most` each."""
        cores, helpers = _helpers()
        threads = max(min(cores, rows // LEAST_ROWS, int(rows * self._row_seconds / LEAST_SECONDS)), 1)
        each = math.ceil(rows / threads / most)
        ends = [rows * part // (threads * each) for part in range(threads * each + 1)]

        def share(number: int) -> list[Result]:
            return [compute(slice(*ends[at : at + 2])) for at in range(number * each, (number + 1) * each)]

        others = [helpers.submit(share, number) for number in range(1, threads)]
        began, results = time.thread_time(), share(0)
        self._row_seconds = (time.thread_time() - began) / ends[each]
        return results + [result for other in others for result in other.result()]
