"""The model by itself on each kind of device: batch sizes, precisions and threads."""

from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import Any

from playmesh.backends.errors import ModelError
from playmesh.backends.typical import Positions
from playmesh.config.settings import InferenceSettings
from playmesh.errors import PlaymeshError
from playmesh.hardware.placement import Allocation
from playmesh.models.loader import mode_for, workers_for
from playmesh.rules.base import Game
from playmesh.tuning import model_benchmark
from playmesh.tuning.workload import real_positions

BATCHES = [2**power for power in (0, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13)]
LONGEST_CALL_SECONDS = 0.25  # larger batches are not tried
KNEE = 0.9  # of the best throughput
ROUNDS = 3
GAMES = 256  # whose positions compare the precisions' moves


def doublings(most: int) -> list[int]:
    return sorted({*(2**power for power in range(most.bit_length())), most})


def knee(rates: Mapping[int, float]) -> int:
    return min(batch for batch, rate in rates.items() if rate >= KNEE * max(rates.values()))


def crossing(cpu: Mapping[int, float], gpu: Mapping[int, float]) -> int | None:
    """The batch size from which the GPU stays ahead. A CPU would split a large batch into its best size."""
    found = None
    for batch in sorted(gpu, reverse=True):
        if gpu[batch] < max(rate for size, rate in cpu.items() if size <= batch):
            break
        found = batch
    return found


def verdict(crosses_at: int | None, expected: int) -> str:
    if crosses_at is None:
        return "The CPU is quicker than the GPU at every batch size: this model is too small to need one."
    device = "GPU" if crosses_at <= expected else "CPU"
    return (
        f"The GPU is quicker from {crosses_at:,} rows a batch. "
        f"Self-play sends about {expected:,}, so use the {device}."
    )


def measure(
    file: Path, game: Game, allocation: Allocation, seconds: float, step: Callable[[str], None]
) -> dict[str, Any]:
    """On its GPU, or on its cores if it has none. Raises PlaymeshError if the device cannot work."""
    states, defaults = real_positions(game, GAMES), InferenceSettings()
    rows, legal = Positions.of_states(game, states)
    usual, callers = (
        mode_for(defaults, allocation.gpu_bytes),
        workers_for(defaults, allocation, bool(allocation.gpu)),
    )
    device = allocation.gpu.name if allocation.gpu else "cpu"
    with model_benchmark.on(allocation.gpu) as process:
        if allocation.gpu and (fault := process.call(model_benchmark.fault)):
            raise PlaymeshError(fault)
        usual = process.call(model_benchmark.working, file, usual, True)

        def rate(callers: int = callers, **changes: Any) -> float:
            return process.call(
                model_benchmark.rows_per_second, file, usual._replace(**changes), rows, callers, seconds
            )

        step(f"batch sizes on {device}")
        by_batch: dict[int, float] = {}
        for batch in BATCHES:
            try:
                by_batch[batch] = rate(max_batch=batch)
            except ModelError:  # such as a lack of memory
                break
            if callers * batch / by_batch[batch] > LONGEST_CALL_SECONDS:
                break
        if not by_batch:
            raise PlaymeshError("it cannot run even one row")
        usual = usual._replace(max_batch=min(usual.max_batch, max(by_batch)))

        step(f"precisions on {device}")
        exact = process.call(model_benchmark.best_actions, file, mode_for(defaults, 0), rows, legal)
        precisions: dict[str, dict[str, Any]] = {}
        for precision in ("fp32", "fp16", *([] if allocation.gpu else ["int8"])):
            try:
                moves = process.call(
                    model_benchmark.best_actions, file, usual._replace(precision=precision), rows, legal
                )
                precisions[precision] = {"same_move": float((moves == exact).mean())}
            except ModelError as error:
                precisions[precision] = {"fault": str(error)}
        working = [precision for precision, found in precisions.items() if "fault" not in found]
        turns = [[rate(precision=precision) for precision in working] for _ in range(ROUNDS)]
        for precision, rates in zip(working, zip(*turns, strict=True), strict=True):
            precisions[precision]["rows_per_second"] = median(rates)

        threads = {} if allocation.gpu else {count: rate(callers=count) for count in doublings(callers)}
    return {
        "batches": [
            {"batch": batch, "rows_per_second": speed, "latency_ms": 1000 * callers * batch / speed}
            for batch, speed in by_batch.items()
        ],
        "knee": knee(by_batch),
        "precisions": precisions,
        "positions": len(rows),
        "threads": scaling(threads),
    }


def scaling(rates: Mapping[int, float]) -> list[dict[str, Any]]:
    """A step's efficiency is its speed-up, as a share of the step's growth in size."""
    steps: list[dict[str, Any]] = []
    for count, rate in rates.items():
        ideal = steps[-1]["rows_per_second"] * count / steps[-1]["count"] if steps else 0
        steps.append({"count": count, "rows_per_second": rate, "efficiency": rate / ideal if ideal else None})
    return steps
