"""The GPUs' own readings, as metrics. One process on a host reports them."""

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from playmesh.runtime import gpus

MEANINGS = {
    "utilization_ratio": "The share of the time in which a kernel was running.",
    "memory_used_bytes": "GPU memory in use, by any program.",
    "memory_total_bytes": "The GPU's memory.",
    "power_watts": "The power that the card draws.",
    "temperature_celsius": "The GPU's temperature.",
}


class GpuCollector(Collector):
    def collect(self) -> list[Metric]:
        families = {
            name: GaugeMetricFamily(f"playmesh_gpu_{name}", meaning, labels=["device"])
            for name, meaning in MEANINGS.items()
        }
        for gpu in gpus.survey().gpus:
            for name, value in gpus.sensors(gpu).items():
                families[name].add_metric([gpu.name], value)
        return list(families.values())
