"""One process's metrics."""

import secrets
import time
from typing import Any

import prometheus_client
import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge

from playmesh.hardware import machine
from playmesh.hardware.placement import POOLS
from playmesh.telemetry.snapshots import snapshot_of

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

SECONDS_BUCKETS = [
    *(round(step * 10**power, 6) for power in range(-4, 1) for step in (1, 1.5, 2.5, 4, 6)),
    10,
]


class Metrics:
    """One process's registry, with the metrics that every service has."""

    def __init__(self, service: str, only_stage: str | None = None) -> None:
        """`only_stage` takes all of the process's time."""
        self.service, self._only_stage = service, only_stage
        self.id = secrets.token_hex(4)  # in the names of this process's files
        self.registry = registry = CollectorRegistry()
        self.stage_seconds = Counter(
            "playmesh_stage_cpu_seconds", "CPU time by stage of work.", ["stage"], registry=registry
        )
        pool = POOLS.get(service, "none")
        by_service: dict[str, Any] = {"labelnames": ["service", "pool"], "registry": registry}
        Gauge("playmesh_processes", "Live processes.", **by_service).labels(service, pool).set(1)
        memory = Gauge("playmesh_memory_bytes", "Resident memory.", **by_service).labels(service, pool)
        memory.set_function(lambda: psutil.Process().memory_info().rss)
        self._cpu = Counter("playmesh_cpu_seconds", "CPU time used.", **by_service).labels(service, pool)
        cores = Gauge("playmesh_cores", "Cores that a pool may use.", ["pool"], registry=registry)
        cores.labels(pool).set(machine.cores())
        halvings = Counter("playmesh_batch_halvings", "Batches halved for lack of memory.", **by_service)
        self.out_of_memory = halvings.labels(service, pool)
        labels = ["service", "device", "reason"]
        self.device = Gauge(
            "playmesh_device",
            "Processes on each device, and why: `asked`, `works`, `no_gpu` or `gpu_failed`.",
            labels,
            registry=registry,
        )
        self._cpu_counted = 0.0

    def errors_by_code(self) -> Counter:
        """The usual codes start at 0, since Prometheus misses the first rise of a series that is new."""
        errors = Counter(
            f"playmesh_{self.service}_errors", "Failed requests.", ["code"], registry=self.registry
        )
        for code in ("INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "UNAVAILABLE"):
            errors.labels(code)
        return errors

    def snapshot(self, closed: bool = False) -> dict[str, Any]:
        used = time.process_time()
        self._cpu.inc(used - self._cpu_counted)
        if self._only_stage:
            self.stage_seconds.labels(self._only_stage).inc(used - self._cpu_counted)
        self._cpu_counted = used
        return snapshot_of(self.service, self.registry.collect(), closed)
