"""The metrics of a process that loads models onto a device."""

from prometheus_client import Counter, Gauge

from playmesh.backends.device import Meter
from playmesh.telemetry.metrics import Metrics


class ModelMetrics(Metrics, Meter):
    def __init__(self, service: str) -> None:
        super().__init__(service)
        registry = self.registry
        self.model_cpu = self.stage_seconds.labels("model")
        self.cpu_nodes = Gauge(
            "playmesh_inference_cpu_nodes", "Nodes that a GPU has left to the CPU.", registry=registry
        )
        self.options = Gauge(
            "playmesh_inference_option", "Processes with each option on.", ["option"], registry=registry
        )
        self._padding = Counter(
            "playmesh_inference_padding_rows", "Rows computed only to fill a batch up.", registry=registry
        )
        copied = Counter(
            "playmesh_inference_device_bytes", "Copied to and from a GPU.", ["direction"], registry=registry
        )
        self._sent, self._fetched = copied.labels("to_device"), copied.labels("from_device")

    def count_cpu(self, seconds: float) -> None:
        self.model_cpu.inc(seconds)

    def count_batch(self, padding_rows: int, sent_bytes: int, fetched_bytes: int) -> None:
        self._padding.inc(padding_rows)
        self._sent.inc(sent_bytes)
        self._fetched.inc(fetched_bytes)
