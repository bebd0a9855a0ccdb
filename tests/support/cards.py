"""Stand-ins for GPUs that are absent: NVML's answers, and a CUDA that really computes on the CPU."""

import threading
from types import SimpleNamespace
from unittest import mock

import pynvml

from playmesh.runtime import gpus
from playmesh.runtime.backend import model
from playmesh.runtime.gpus import Gpu, Survey
from playmesh.runtime.placement import Hardware

GB = 2**30
ARENA_FULL = "Available memory of 0 is smaller than requested bytes of 1048576"


def hardware(count=0, cores=16, sizes=None):
    found = tuple(
        Gpu(f"cuda:{n}", f"GPU-{n}", f"GPU-{n}", "RTX 4060", size * GB, None)
        for n, size in enumerate(sizes or [8] * count)
    )
    survey = Survey(found, "" if found else "no NVIDIA driver was found", "580.1" if found else None)
    return Hardware([(cpu, cpu + cores // 2) for cpu in range(cores // 2)] or [(0,)], cores, survey)


def card(uuid, name="RTX 4060", capability=(8, 9), mig=None, size=8):
    """`mig` lists the card's slots, with None for an empty one."""
    return SimpleNamespace(uuid=uuid, name=name, capability=capability, mig=mig, size=size)


def install_nvml(monkeypatch, cards, driver="580.65.06", visible=None):
    """Each stand-in is held to the signature of the real function."""

    def unless_missing(value):
        if value is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return value

    everything = {d.uuid: d for c in cards for d in (c, *(c.mig or ())) if d}
    answers = {
        "Init": lambda: None,
        "SystemGetDriverVersion": lambda: driver,
        "DeviceGetCount": lambda: len(cards),
        "DeviceGetHandleByIndex": cards.__getitem__,
        "DeviceGetHandleByUUID": everything.__getitem__,
        "DeviceGetCudaComputeCapability": lambda c: c.capability,
        "DeviceGetMigMode": lambda c: unless_missing(c.mig and [1, 1]),
        "DeviceGetMaxMigDeviceCount": lambda c: len(c.mig),
        "DeviceGetMigDeviceHandleByIndex": lambda c, slot: unless_missing(c.mig[slot]),
        "DeviceGetUUID": lambda c: c.uuid,
        "DeviceGetName": lambda c: c.name,
        "DeviceGetMemoryInfo": lambda c: pynvml.c_nvmlMemory_t(total=c.size * GB, used=GB),
        "DeviceGetUtilizationRates": lambda c: unless_missing(
            None if c.uuid.startswith("MIG") else pynvml.c_nvmlUtilization_t(gpu=75)
        ),
        "DeviceGetPowerUsage": lambda c: 90_000,
        "DeviceGetTemperatureV": lambda c, sensor: 60,
    }
    for name, answer in answers.items():
        stand_in = mock.create_autospec(getattr(pynvml, f"nvml{name}"), side_effect=answer)
        monkeypatch.setattr(pynvml, f"nvml{name}", stand_in)
    monkeypatch.setenv(gpus.VISIBLE, visible or "")
    if visible is None:
        monkeypatch.delenv(gpus.VISIBLE)
    monkeypatch.setattr(gpus, "survey", gpus.survey.__wrapped__)


class StandInCuda:
    """Sessions that are asked for CUDA compute on the CPU. `fault(cuda, rows)` may raise, or say "stale"."""

    def __init__(self, monkeypatch, fault=lambda cuda, rows: None):
        self.fault, self.opened, self.calls, self.threads = fault, [], [], set()
        real = model.open_session

        def open_session(source, cuda, threads):
            session, memory = real(source, None, threads)
            if cuda:
                self.opened.append(cuda)
            return _Session(self, session, cuda) if cuda else session, memory

        monkeypatch.setattr(model, "open_session", open_session)


class _Session:
    def __init__(self, owner, session, cuda):
        self._owner, self._session, self._cuda, self._ran = owner, session, cuda, set()

    def __getattr__(self, name):
        return getattr(self._session, name)

    def run(self, names, inputs):
        outputs = self._session.run(names, inputs)
        stale = self._owner.fault(self._cuda, len(outputs[0])) == "stale"
        return [0 * output for output in outputs] if stale else outputs

    def run_with_iobinding(self, binding, options):
        rows = binding.get_outputs()[0].shape()[0]
        self._owner.calls.append((rows, self._cuda.graphs and options.get_run_config_entry("gpu_graph_id")))
        self._owner.threads.add(threading.get_ident())
        if self._owner.fault(self._cuda, rows) != "stale" or rows not in self._ran:
            self._session.run_with_iobinding(binding)
        self._ran.add(rows)
