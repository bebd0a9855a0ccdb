"""The inference service's metrics."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

from playmesh.models.metrics import ModelMetrics
from playmesh.telemetry.metrics import SECONDS_BUCKETS


class InferenceMetrics(ModelMetrics):
    def __init__(self) -> None:
        super().__init__("inference")
        registry = self.registry

        def seconds(name: str, meaning: str) -> Histogram:
            return Histogram(
                f"playmesh_inference_{name}_seconds", meaning, buckets=SECONDS_BUCKETS, registry=registry
            )

        self.batch_size = Histogram(
            "playmesh_inference_batch_size",
            "Real rows per model call.",
            buckets=[2**power for power in range(14)],
            registry=registry,
        )
        self.request_seconds = seconds("request", "From a request's arrival until its answer is ready.")
        self.queue_seconds = seconds(
            "queue", "From a request's arrival until its first rows reach the model."
        )
        self.compute_seconds = seconds("compute", "Wall time of a model call.")
        self._busy = Counter(
            "playmesh_inference_busy_seconds", "In model calls, unfinished ones too.", registry=registry
        )
        self._lock, self._calls, self._counted_until = threading.Lock(), 0, 0.0
        self.errors = self.errors_by_code()
        self.loads = Counter(
            "playmesh_model_loads", "Versions loaded or refused.", ["result"], registry=registry
        )
        for result in ("loaded", "refused"):
            self.loads.labels(result)
        self.swap_seconds = Counter(
            "playmesh_model_swap_seconds", "Serving time that went to new versions.", registry=registry
        )
        self.version = Gauge("playmesh_model_version", "The version being served.", registry=registry)
        self.age = Gauge("playmesh_model_age_seconds", "Since that version was written.", registry=registry)
        self.workers = Gauge("playmesh_inference_threads", "Model calls side by side.", registry=registry)

    @contextlib.contextmanager
    def computing(self) -> Iterator[None]:
        self._count_busy(+1)
        try:
            yield
        finally:
            self._count_busy(-1)

    def snapshot(self, closed: bool = False) -> dict[str, Any]:
        self._count_busy(0)  # a large network's call can outlast a reader's whole look
        return super().snapshot(closed)

    def _count_busy(self, change: int) -> None:
        with self._lock:
            now = time.monotonic()
            self._busy.inc(self._calls * (now - self._counted_until))
            self._calls, self._counted_until = self._calls + change, now
