"""The exporter's own metrics."""

import shutil
from collections.abc import Callable, Collection
from pathlib import Path

from prometheus_client import Counter, Gauge

from playmesh.telemetry.gpu_metrics import GpuCollector
from playmesh.telemetry.metrics import Metrics


class ExporterMetrics(Metrics):
    def __init__(self, run_dir: Path, devices: Callable[[], Collection[str]]) -> None:
        super().__init__("exporter")
        registry = self.registry
        registry.register(GpuCollector(devices))
        self.seconds = Counter(
            "playmesh_run_seconds", "Time for which the run has been up.", registry=registry
        )
        free = Gauge("playmesh_disk_free_bytes", "On the run directory's disk.", registry=registry)
        free.set_function(lambda: shutil.disk_usage(run_dir).free)
