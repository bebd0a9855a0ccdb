"""The choice between a process's GPU and the CPU, which is never silent."""

import logging
from collections.abc import Callable
from typing import Literal, NamedTuple

from playmesh.errors import PlaymeshError
from playmesh.hardware.placement import Allocation
from playmesh.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

CPU = "cpu"


class Choice(NamedTuple):
    device: str  # cpu, cuda:N or webgpu:N
    reason: Literal["asked", "no_gpu", "gpu_failed", "works"]
    why: str

    @property
    def on_gpu(self) -> bool:
        return self.device != CPU


def choose(key: str, setting: str, allocation: Allocation, find_fault: Callable[[], str | None]) -> Choice:
    """`find_fault` tries the GPU out."""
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
        return Choice(allocation.gpu.name, "works", f"the {allocation.gpu.model} works")
    imitation = f", though {allocation.gpu.model} only imitates a GPU" * (allocation.gpu.kind == "software")
    return Choice(allocation.gpu.name, "asked", f"{key} asks for it{imitation}")


def announce(choice: Choice, metrics: Metrics) -> None:
    level = logging.WARNING if choice.reason == "gpu_failed" else logging.INFO
    log.log(level, "running on %s: %s", choice.device, choice.why)
    metrics.device.clear()
    metrics.device.labels(metrics.service, choice.device, choice.reason).set(1)
