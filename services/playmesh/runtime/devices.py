"""The choice between a process's GPU and the CPU, which is never silent."""

import logging
from collections.abc import Callable
from typing import Literal, NamedTuple

from prometheus_client import Gauge

from playmesh.errors import PlaymeshError
from playmesh.runtime.metrics import Meters
from playmesh.runtime.placement import Post

log = logging.getLogger(__name__)

CPU = "cpu"
RACE_SECONDS = 0.3  # for each device


class Choice(NamedTuple):
    device: str  # cpu or cuda:N
    reason: Literal["asked", "no_gpu", "gpu_failed", "untimed", "quicker"]
    why: str

    @property
    def on_gpu(self) -> bool:
        return self.device != CPU


def choose(key: str, setting: str, post: Post, find_fault: Callable[[], str | None]) -> Choice:
    """`find_fault` tries the GPU out. If `auto` could use it, the choice is `untimed` until `race`."""
    if setting == CPU:
        return Choice(CPU, "asked", f"{key} asks for it")
    if post.gpu is None:
        return Choice(CPU, "gpu_failed" if post.broken else "no_gpu", post.no_gpu)
    fault = find_fault()
    if fault and setting != "auto":
        raise PlaymeshError(f"{key}={setting} cannot work: {fault}. `playmesh doctor` says more")
    if fault:
        return Choice(CPU, "gpu_failed", f"{post.gpu.name} cannot work: {fault}")
    if setting == "auto":
        return Choice(post.gpu.name, "untimed", "it works, and could not be timed against the CPU")
    return Choice(post.gpu.name, "asked", f"{key} asks for it")


def race(choice: Choice, batch: int, gpu_rate: float, cpu_rate: float) -> Choice:
    """The rates are in rows per second."""
    why = f"at {batch} rows a batch, {choice.device} does {gpu_rate:,.0f} rows/s and the CPU {cpu_rate:,.0f}"
    return Choice(choice.device if gpu_rate >= cpu_rate else CPU, "quicker", why)


def announce(choice: Choice, meters: Meters) -> None:
    level = logging.WARNING if choice.reason == "gpu_failed" else logging.INFO
    log.log(level, "running on %s: %s", choice.device, choice.why)
    labels = ["service", "device", "reason"]
    gauge = Gauge("playmesh_device", "Processes on each device, and why.", labels, registry=meters.registry)
    gauge.labels(meters.service, choice.device, choice.reason).set(1)
