"""The ceiling: ONNX Runtime alone, on every core or on the mesh's GPUs."""

from pathlib import Path
from typing import NamedTuple

from playmesh.backends.mode import Mode
from playmesh.hardware import machine
from playmesh.rules.base import Array
from playmesh.tuning import model_benchmark

TRIAL_SECONDS = 0.3


class Arrangement(NamedTuple):
    calls: int  # side by side
    threads: int  # in each call
    batch: int

    def __str__(self) -> str:
        return f"{self.calls} x {self.threads} threads, batch {self.batch}"


class Ceiling:
    def __init__(self, process: model_benchmark.Process, file: Path, mode: Mode, rows: Array) -> None:
        """Finds the quickest batch for each way to divide the cores. Brief trials cannot pick one way."""
        self._process, self._file, self._rows = process, file, rows
        self._mode = mode
        cores = machine.cores()
        splits, batches = {(cores, 1), (1, cores)}, [64, 128, 256, 512, 1024]
        if mode.gpu_bytes:
            splits, batches = {(2, 1)}, sorted({max(mode.max_batch // part, 1) for part in (4, 2, 1)})
        ways = [[Arrangement(*split, batch) for batch in batches] for split in splits]
        self._finalists = [max(way, key=lambda how: self._rate(how, TRIAL_SECONDS)) for way in ways]

    def _rate(self, how: Arrangement, seconds: float) -> float:
        mode = self._mode._replace(max_batch=how.batch)
        arguments = (self._file, mode, self._rows, how.calls, seconds, how.threads)
        return self._process.call(model_benchmark.rows_per_second, *arguments)

    def measure(self, seconds: float) -> tuple[float, Arrangement]:
        """The rows per second of the quickest of the finalists, which share the time."""
        return max((self._rate(how, seconds / len(self._finalists)), how) for how in self._finalists)
