"""The GPUs' own readings, as metrics. One process on a host reports them."""

from collections.abc import Callable, Collection

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from playmesh.hardware import adapters, gpus

MEANINGS = {
    "utilization_ratio": "The share of the time in which a kernel was running.",
    "memory_used_bytes": "GPU memory in use, by any program.",
    "memory_total_bytes": "The GPU's memory.",
    "power_watts": "The power that the card draws.",
    "temperature_celsius": "The GPU's temperature.",
}


class GpuCollector(Collector):
    def __init__(self, in_use: Callable[[], Collection[str]] = tuple) -> None:
        """`in_use` names the run's devices. An NVIDIA card also appears as the adapter that it is."""
        self._in_use = in_use

    def collect(self) -> list[Metric]:
        families = {
            name: GaugeMetricFamily(f"playmesh_gpu_{name}", meaning, labels=["device"])
            for name, meaning in MEANINGS.items()
        }
        cards, used = list(gpus.survey().gpus), self._in_use()
        if cards and any(name.startswith("webgpu") for name in used):
            cards += [adapter for adapter in adapters.survey().gpus if adapter.name in used]
        for gpu in cards:
            for name, value in gpus.sensors(gpu).items():
                families[name].add_metric([gpu.name], value)
        return list(families.values())
