"""Facts about this machine. They are read at each start and never stored as settings."""

import contextlib
import importlib.metadata
import math
import os
import platform
import socket
from collections.abc import Iterator
from pathlib import Path

import psutil

from playmesh import __version__
from playmesh.config.scaling import Machine
from playmesh.config.sources import Layer
from playmesh.hardware import gpus

PACKAGES = ("torch", "onnxruntime-gpu", "onnxruntime", "onnxruntime-ep-webgpu", "numba", "numpy", "grpcio")
ROOT = Path("/")
# Set by `up --worker`, whose services keep apart from any others of the run on their host.
WORKER = "PLAYMESH_WORKER"


def node() -> str:
    """The name of this process's group of services, which share ports, cores and GPUs."""
    worker = os.environ.get(WORKER)
    return f"{socket.gethostname()}+{worker}" if worker else socket.gethostname()


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def cpus() -> list[tuple[int, ...]]:
    """The CPUs that this process may run on, grouped by the physical core that they share."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    groups: dict[str, tuple[int, ...]] = {}
    for cpu in sorted(allowed):
        core = _read(ROOT / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or str(cpu)
        groups[core] = (*groups.get(core, ()), cpu)
    return list(groups.values())


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, in either version of the hierarchy. Each may set a limit."""
    for line in _read(ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, group = ROOT / "sys/fs/cgroup" / controllers, Path(path.lstrip("/"))
            yield from (mount / part for part in (group, *group.parents))


def cores() -> int:
    """How many CPUs this process can keep busy, given its affinity and its cgroup's quota."""
    limits = [sum(map(len, cpus()))]
    for group in _control_groups("cpu"):
        quota = _read(group / "cpu.max").split() or [
            _read(group / f"cpu.cfs_{part}_us") for part in ("quota", "period")
        ]
        if all(map(str.isdigit, quota)):
            limits.append(math.ceil(int(quota[0]) / int(quota[1])))
    return min(limits)


def memory_bytes() -> int:
    files = ("memory.max", "memory.limit_in_bytes")
    limits = (_read(group / file) for group in _control_groups("memory") for file in files)
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())])


def for_defaults(layer: Layer) -> Machine:
    """Its cards count if both training and inference can use them, as far as can be told without either."""
    is_wanted = all(
        layer[key].value != "cpu" for key in ("trainer.device", "inference.device") if key in layer
    )
    cards = [gpu.memory_bytes for gpu in gpus.survey().gpus if not gpu.fault] if is_wanted else []
    is_cpu_build = cards and software().get("torch", "").endswith("+cpu")
    return Machine(cores(), memory_bytes(), () if is_cpu_build else tuple(cards))


def describe() -> dict[str, object]:
    models = (line for line in _read(ROOT / "proc/cpuinfo").splitlines() if line.startswith("model name"))
    return {
        "cpu": next(models, f":{platform.processor() or platform.machine()}").partition(":")[2].strip(),
        "cores": cores(),
        "memory_gb": round(memory_bytes() / 2**30, 1),
        "gpus": [str(gpu) for gpu in gpus.survey().gpus],
        "system": platform.platform(),
    }


def software() -> dict[str, str]:
    versions = {"python": platform.python_version(), "playmesh": __version__}
    for package in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions
