"""Facts about this machine. They are read at each start and never stored as settings."""

import ctypes
import functools
import os
import platform
from pathlib import Path

import psutil


def cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@functools.cache
def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def describe() -> dict[str, object]:
    cpu = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        models = (line for line in cpuinfo.read_text().splitlines() if line.startswith("model name"))
        cpu = next(models, f":{cpu}").partition(":")[2].strip()
    return {
        "cpu": cpu,
        "cores": cores(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
        "nvidia_driver": has_nvidia_driver(),
        "system": platform.platform(),
    }
