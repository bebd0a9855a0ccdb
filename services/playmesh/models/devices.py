"""The choice between a process's GPU and the CPU, which is never silent."""

import logging
from collections.abc import Callable
from typing import Literal, NamedTuple

from prometheus_client import Gauge

from playmesh.errors import PlaymeshError
from playmesh.hardware.placement import Allocation
from playmesh.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

CPU = "cpu"
RACE_SECONDS, RACE_ROUNDS = 0.15, 3  # each device's turns, at most
CLEARLY = 1.5  # times as quick as the GPU that the CPU must be; brief timings differ by less than that


class Choice(NamedTuple):
    device: str  # cpu, cuda:N or webgpu:N
    reason: Literal["asked", "no_gpu", "gpu_failed", "untimed", "quicker", "close"]
    why: str

    @property
    def on_gpu(self) -> bool:
        return self.device != CPU


def choose(key: str, setting: str, allocation: Allocation, find_fault: Callable[[], str | None]) -> Choice:
    """`find_fault` tries the GPU out. If `auto` could use it, the choice is `untimed` until `race`."""
    if setting == CPU:
        return Choice(CPU, "asked", f"{key} asks for it")
    if allocation.gpu is None:
        return Choice(CPU, "gpu_failed" if allocation.broken else "no_gpu", allocation.no_gpu)
    fault = find_fault()
    if fault and setting != "auto":
        raise PlaymeshError(f"{key}={setting} cannot work: {fault}. `playmesh doctor` says more")
    if fault:
        return Choice(CPU, "gpu_failed", f"{allocation.gpu.name} cannot work: {fault}")
    if setting == "auto":
        return Choice(allocation.gpu.name, "untimed", "it works, and could not be timed against the CPU")
    imitation = f", though {allocation.gpu.model} only imitates a GPU" * (allocation.gpu.kind == "software")
    return Choice(allocation.gpu.name, "asked", f"{key} asks for it{imitation}")


def race(choice: Choice, what: str, on_gpu: Callable[[], float], on_cpu: Callable[[], float]) -> Choice:
    """Each function takes a turn, and gives the rows per second that `what` would reach on its device."""
    gpu_rate = cpu_rate = 0.0
    for _ in range(RACE_ROUNDS):  # other work only ever slows a turn down, so the best counts
        gpu_rate, cpu_rate = max(gpu_rate, on_gpu()), max(cpu_rate, on_cpu())
        if gpu_rate >= cpu_rate:
            break
    why = f"{what} would do {gpu_rate:,.0f} rows/s on {choice.device}, and {cpu_rate:,.0f} on the CPU"
    if cpu_rate > CLEARLY * gpu_rate:
        return Choice(CPU, "quicker", why)
    return Choice(choice.device, "quicker" if gpu_rate >= cpu_rate else "close", why)


def announce(choice: Choice, metrics: Metrics) -> None:
    level = logging.WARNING if choice.reason == "gpu_failed" else logging.INFO
    log.log(level, "running on %s: %s", choice.device, choice.why)
    labels = ["service", "device", "reason"]
    gauge = Gauge("playmesh_device", "Processes on each device, and why.", labels, registry=metrics.registry)
    gauge.labels(metrics.service, choice.device, choice.reason).set(1)
