"""Measures a running mesh from its own metrics."""

import time
from collections import Counter
from typing import Any, NamedTuple

from playmesh.runtime.metrics import SnapshotReader, add_up
from playmesh.tools.processes import Services

POLL_SECONDS = 0.1


class Rates(NamedTuple):
    """Over one stretch of time."""

    games_per_minute: float
    evaluations_per_second: float
    mean_batch: float
    stages: dict[str, float]  # CPU microseconds per evaluation
    queue_ms: float  # means per request
    request_ms: float
    selfplay_memory_mb: float  # of one process


class Probe:
    def __init__(self, reader: SnapshotReader, services: Services) -> None:
        self._reader, self._services = reader, services

    def fresh_snapshots(self) -> dict[str, dict[str, Any]]:
        """Wait for every process to report again."""
        asked = time.time()
        while True:
            self._services.check()
            snapshots = self._reader.read()
            if len(snapshots) == len(self._services.children) and all(
                s["time"] > asked for s in snapshots.values()
            ):
                return snapshots
            time.sleep(POLL_SECONDS)

    def wait_for_games(self, games: float) -> None:
        while add_up(self.fresh_snapshots().values()).get("playmesh_selfplay_games_total") < games:
            pass

    def measure(self, seconds: float) -> Rates:
        before = self.fresh_snapshots()
        time.sleep(max(seconds - 1, 0))
        after = self.fresh_snapshots()
        rates: dict[str, float] = Counter()  # type: ignore[assignment]
        # Each process is timed by its own snapshots, since they are not taken at the same instant.
        for name, last in after.items():
            span = last["time"] - before[name]["time"]
            for sign, snapshot in ((1, last), (-1, before[name])):
                for family in snapshot["families"]:
                    for sample, labels, value in family["samples"]:
                        rates[labels.get("stage", sample.removeprefix("playmesh_"))] += sign * value / span

        def mean(histogram: str) -> float:
            return rates[f"inference_{histogram}_sum"] / max(rates[f"inference_{histogram}_count"], 1e-9)

        rows = rates["inference_batch_size_sum"]
        stages = {stage: rates[stage] for stage in ("search", "encode", "model", "store")}
        stages["transport"] = rates["cpu_seconds_total"] - sum(stages.values())
        totals = add_up(after.values())
        memory = totals.get("playmesh_memory_bytes", service="selfplay") / max(
            totals.get("playmesh_processes", service="selfplay"), 1
        )
        return Rates(
            games_per_minute=60 * rates["selfplay_games_total"],
            evaluations_per_second=rows,
            mean_batch=mean("batch_size"),
            stages={stage: 1e6 * cpu / max(rows, 1e-9) for stage, cpu in stages.items()},
            queue_ms=1000 * mean("queue_seconds"),
            request_ms=1000 * mean("request_seconds"),
            selfplay_memory_mb=memory / 1e6,
        )
