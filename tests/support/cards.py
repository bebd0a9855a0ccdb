"""For GPUs that are absent: a software adapter, NVML's answers, and a CUDA that computes on the CPU."""

import contextlib
import ctypes
import os
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import onnx
import pynvml
from onnx import helper

from playmesh.backends.cpu import Cpu
from playmesh.backends.cuda import Cuda
from playmesh.backends.providers import PROVIDERS
from playmesh.hardware import adapters, gpus, vulkan
from playmesh.hardware.gpus import Gpu, Survey
from playmesh.hardware.placement import Hardware

GB = 2**30
ARENA_FULL = "Available memory of 0 is smaller than requested bytes of 1048576"


def use_software_adapter():
    """SwiftShader and a Vulkan loader, as deploy/test-tools.sh unpacks them, for this process and its own."""
    folder = Path(__file__).parents[2] / ".venv" / "tools" / "vulkan"
    os.environ[adapters.ALLOW_SOFTWARE] = "1"
    os.environ["VK_DRIVER_FILES"] = str(folder / "vk_swiftshader_icd.json")
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
    with contextlib.suppress(OSError):
        ctypes.CDLL(str(folder / vulkan.LOADER))  # too late for the variable to count here


def vulkan_device(model, kind="discrete", ids="0x1002:0x744c", uuid=None):
    return {"model": model, "kind": kind, "ids": ids, "uuid": uuid or model}


def only_the_known_providers(monkeypatch):
    for name in PROVIDERS.keys() - {"cuda", "webgpu"}:
        monkeypatch.delitem(PROVIDERS, name)


def install_vulkan(monkeypatch, devices):
    only_the_known_providers(monkeypatch)
    monkeypatch.delenv(adapters.ALLOW_SOFTWARE)
    monkeypatch.setattr(adapters.ctypes, "CDLL", mock.Mock())
    monkeypatch.setattr(adapters, "vulkan_devices", lambda: devices)
    monkeypatch.setattr(adapters, "survey", adapters.survey.__wrapped__)


def hardware(count=0, cores=16, sizes=None, exclusive=False):
    found = tuple(
        Gpu(f"cuda:{n}", f"GPU-{n}", f"GPU-{n}", "RTX 4060", size * GB, None, exclusive=exclusive)
        for n, size in enumerate(sizes or [8] * count)
    )
    survey = Survey(found, "" if found else "no NVIDIA driver was found", "580.1" if found else None)
    return Hardware([(cpu, cpu + cores // 2) for cpu in range(cores // 2)] or [(0,)], cores, survey)


def card(uuid, name="RTX 4060", capability=(8, 9), mig=None, size=8, mode=0):
    """`mig` lists the card's slots, with None for an empty one."""
    return SimpleNamespace(uuid=uuid, name=name, capability=capability, mig=mig, size=size, mode=mode)


def install_nvml(monkeypatch, cards, driver="580.65.06", visible=None):
    """Each stand-in is held to the signature of the real function."""

    def unless_missing(value):
        if value is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return value

    only_the_known_providers(monkeypatch)
    everything = {d.uuid: d for c in cards for d in (c, *(c.mig or ())) if d}
    answers = {
        "Init": lambda: None,
        "SystemGetDriverVersion": lambda: driver,
        "DeviceGetCount": lambda: len(cards),
        "DeviceGetHandleByIndex": cards.__getitem__,
        "DeviceGetHandleByUUID": everything.__getitem__,
        "DeviceGetCudaComputeCapability": lambda c: c.capability,
        "DeviceGetComputeMode": lambda c: c.mode,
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


class StandInCuda(Cuda):
    """Computes on the CPU. `fault(options, rows)` may raise, or say "stale"."""

    def __init__(self, monkeypatch, fault=lambda options, rows: None):
        self.fault, self.opened, self.sources, self.calls, self.threads = fault, [], [], [], set()
        self.alive = weakref.WeakSet()  # sessions
        self.pinned = []  # blocks of host memory
        monkeypatch.setattr("playmesh.backends.cuda.Cuda", lambda _gpu: self)

    def open(self, source, options):
        self.opened.append(options)
        self.sources.append(source)
        self.alive.add(session := _Session(self, Cpu().open(_without_nhwc(source), options), options))
        return session

    allocate = Cpu.allocate

    def host_memory(self, size):
        self.pinned.append(block := Cpu().host_memory(size))
        return block


def _without_nhwc(source):
    """The CPU provider has no NhwcConv, so this spells its definition out."""
    model, nodes = onnx.load_from_string(source), []
    for node in model.graph.node:
        if node.op_type != "NhwcConv":
            nodes.append(node)
            continue
        planes, filters, result = (f"{node.output[0]}/{part}" for part in "xwy")
        nodes += [
            helper.make_node("Transpose", [node.input[0]], [planes], perm=[0, 3, 1, 2]),
            helper.make_node("Transpose", [node.input[1]], [filters], perm=[0, 3, 1, 2]),
            convolution := helper.make_node("Conv", [planes, filters, *node.input[2:]], [result]),
            helper.make_node("Transpose", [result], node.output, perm=[0, 2, 3, 1]),
        ]
        convolution.attribute.extend(node.attribute)
    graph = model.graph
    spelled = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    return helper.make_model(
        spelled, opset_imports=model.opset_import, ir_version=model.ir_version
    ).SerializeToString()


class _Session:
    def __init__(self, owner, session, options):
        self._owner, self._session, self._options, self._captured = owner, session, options, {}

    def __getattr__(self, name):
        return getattr(self._session, name)

    def get_provider_graph_assignment_info(self):
        return []

    def run(self, names, inputs):
        outputs = self._session.run(names, inputs)
        stale = self._owner.fault(self._options, len(outputs[0])) == "stale"
        return [0 * output for output in outputs] if stale else outputs

    def run_with_iobinding(self, binding, options):
        rows = binding.get_outputs()[0].shape()[0]
        graph = max(int(options.get_run_config_entry("gpu_graph_id")), 0) if self._options.graphs else 0
        self._owner.calls.append((rows, graph))
        self._owner.threads.add(threading.get_ident())
        is_replay = graph in self._captured
        if graph:  # a graph replays the addresses that it captured, whatever is bound now
            binding = self._captured.setdefault(graph, binding)
        is_stale = self._owner.fault(self._options, rows) == "stale"
        if not is_stale or (self._options.graphs and not is_replay):
            self._session.run_with_iobinding(binding)
