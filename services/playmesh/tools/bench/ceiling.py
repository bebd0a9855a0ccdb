"""The ceiling: ONNX Runtime alone, on every core, with rows that cost nothing to make."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from playmesh.games.base import ROWS, Array
from playmesh.runtime import machine
from playmesh.runtime.backend import Model

TRIAL_SECONDS = 0.3


class Arrangement(NamedTuple):
    calls: int  # side by side
    threads: int  # in each call
    batch: int

    def __str__(self) -> str:
        return f"{self.calls} x {self.threads} threads, batch {self.batch}"


def _rows_per_second(file: Path, device: str, rows: Array, arrangement: Arrangement, seconds: float) -> float:
    model = Model(file, device, arrangement.threads)
    inputs = {ROWS: np.resize(rows, (arrangement.batch, rows.shape[1]))}

    def keep_calling(_worker: int) -> float:
        model.run(inputs)
        began, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds:
            model.run(inputs)
            calls += 1
        return calls * arrangement.batch / elapsed

    with ThreadPoolExecutor(arrangement.calls) as pool:
        return sum(pool.map(keep_calling, range(arrangement.calls)))


def finalists(file: Path, device: str, rows: Array) -> list[Arrangement]:
    """The quickest batch for each way to divide the cores. Brief trials are too noisy to pick one way."""
    cores = machine.cores()
    splits, batches = {(cores, 1), (1, cores)}, (64, 128, 256, 512, 1024)
    if device != "cpu":
        splits, batches = {(1, 1), (2, 1)}, (512, 1024, 2048, 4096, 8192)
    ways = [[Arrangement(*split, batch) for batch in batches] for split in splits]
    return [
        max(way, key=lambda how: _rows_per_second(file, device, rows, how, TRIAL_SECONDS)) for way in ways
    ]


def measure(
    file: Path, device: str, rows: Array, ways: list[Arrangement], seconds: float
) -> tuple[float, Arrangement]:
    """The rows per second of the quickest of `ways`, which share the time."""
    return max((_rows_per_second(file, device, rows, how, seconds / len(ways)), how) for how in ways)
