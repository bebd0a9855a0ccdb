"""How any provider describes its devices; and the NVIDIA GPUs, as NVML lists them without starting CUDA."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pynvml

VISIBLE = "CUDA_VISIBLE_DEVICES"
# What CUDA 13 needs.
OLDEST_DRIVER = 580
OLDEST_CAPABILITY = (7, 5)


class Gpu(NamedTuple):
    """A card as one provider sees it. The same card can be both cuda:0 and webgpu:0."""

    name: str  # the provider and a number, such as cuda:0, counting the visible ones
    selector: str  # what CUDA_VISIBLE_DEVICES, or Vulkan's loader, calls it
    uuid: str
    model: str
    memory_bytes: int  # 0 if unknown
    fault: str | None  # why the provider cannot use it, with the remedy
    kind: str = "discrete"  # or integrated, virtual, or "software", which `auto` never takes
    exclusive: bool = False  # it takes one CUDA process at a time

    @property
    def provider(self) -> str:
        return self.name.partition(":")[0]

    def __str__(self) -> str:
        size = f"{self.memory_bytes / 2**30:.0f} GB" if self.memory_bytes else self.kind
        return f"{self.name} {self.model}, {size}"


class Survey(NamedTuple):
    gpus: tuple[Gpu, ...]
    absence: str = ""  # why there are none, with the remedy
    driver: str | None = None
    broken: bool = False  # a driver is installed, and does not work
    unlike: bool = False  # the machine has cards of several models, hidden ones included
    hidden: frozenset[str] = frozenset()  # the UUIDs of the cards that CUDA_VISIBLE_DEVICES leaves out


@functools.cache
def survey() -> Survey:
    """As things stood at the first call, which comes before a service narrows its own view."""
    try:
        pynvml.nvmlInit()
        driver = pynvml.nvmlSystemGetDriverVersion()
        cards = []
        for index in range(pynvml.nvmlDeviceGetCount()):
            # CUDA does not count a card that is lost or forbidden either.
            with contextlib.suppress(pynvml.NVMLError_NoPermission, pynvml.NVMLError_GpuIsLost):
                cards.append(_devices_of(index, driver))
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            return Survey((), f"no NVIDIA driver was found; install version {OLDEST_DRIVER} or later")
        why = f"the NVIDIA driver does not answer ({error}); after a driver update, reboot"
        return Survey((), why, broken=True)
    asked = os.environ.get(VISIBLE)
    found = [gpu for card in cards for gpu in card] if asked is None else list(_selected(cards, asked))
    gpus = tuple(gpu._replace(name=f"cuda:{number}") for number, gpu in enumerate(found))
    hidden = frozenset(gpu.uuid for card in cards for gpu in card) - {gpu.uuid for gpu in gpus}
    absence = "" if gpus else "the NVIDIA driver sees no GPU; see nvidia-smi -L"
    if cards and not gpus:
        absence = f"{VISIBLE} hides every GPU, or names none that exists; see nvidia-smi -L"
    unlike = len({gpu.model for card in cards for gpu in card}) > 1
    return Survey(gpus, absence, driver, unlike=unlike, hidden=hidden)


def _devices_of(index: int, driver: str) -> list[Gpu]:
    """The card itself, or its MIG instances."""
    card = pynvml.nvmlDeviceGetHandleByIndex(index)
    capability, fault = tuple(pynvml.nvmlDeviceGetCudaComputeCapability(card)), None
    if capability < OLDEST_CAPABILITY:
        fault = (
            "the card has compute capability {}.{}, and CUDA 13 needs {}.{} (RTX 20 series, T4) or later; "
            "use a newer card or the CPU".format(*capability, *OLDEST_CAPABILITY)
        )
    elif int(driver.partition(".")[0]) < OLDEST_DRIVER:
        fault = f"driver {driver} is too old for CUDA 13; install version {OLDEST_DRIVER} or later"
    mode = pynvml.NVML_COMPUTEMODE_DEFAULT
    with contextlib.suppress(pynvml.NVMLError):
        mode = pynvml.nvmlDeviceGetComputeMode(card)
    if mode == pynvml.NVML_COMPUTEMODE_PROHIBITED:
        fault = "the card's compute mode is Prohibited; its administrator can run `nvidia-smi -c DEFAULT`"
    exclusive, handles = mode == pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS, [card]
    with contextlib.suppress(pynvml.NVMLError):  # most cards have no MIG
        if pynvml.nvmlDeviceGetMigMode(card)[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            handles = []
            for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
                with contextlib.suppress(pynvml.NVMLError):  # an empty slot
                    handles.append(pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, slot))
    devices = []
    for handle in handles:
        uuid, memory = pynvml.nvmlDeviceGetUUID(handle), 0
        with contextlib.suppress(pynvml.NVMLError):  # a card that shares the host's memory
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle).total
        model = pynvml.nvmlDeviceGetName(handle)
        devices.append(Gpu("", uuid, uuid, model, memory, fault, exclusive=exclusive))
    return devices


def _selected(cards: list[list[Gpu]], asked: str) -> Iterator[Gpu]:
    """CUDA's rule: each entry is a number or the start of a UUID, and a bad entry ends the list."""
    for entry in map(str.strip, asked.split(",")):
        if entry.isdecimal():
            matches = cards[int(entry)][:1] if int(entry) < len(cards) else []
        else:
            named = entry.startswith(("GPU-", "MIG-"))
            matches = [gpu for card in cards for gpu in card if named and gpu.uuid.startswith(entry)]
        if len(matches) != 1:
            return
        # The entry is passed on as it is, so that CUDA never gets a card that the user has hidden.
        yield matches[0]._replace(selector=entry)


def best(found: Survey) -> list[Gpu]:
    """The working devices of the best kind, for `auto`. A software adapter is never one."""
    real = [gpu for gpu in found.gpus if not gpu.fault and gpu.kind != "software"]
    return [gpu for gpu in real if gpu.kind == real[0].kind]


def narrow_to(gpu: Gpu | None) -> None:
    """Make `gpu` this process's only CUDA device. CUDA can use just one MIG instance in a process."""
    survey()
    os.environ[VISIBLE] = gpu.selector if gpu and gpu.provider == "cuda" else ""


def exclusive_remedy(gpu: Gpu, fault: str) -> str | None:
    """If `fault` is how CUDA says that another process has the card."""
    if gpu.exclusive or re.search("busy or unavailable|DevicesUnavailable", fault):
        return (
            "in exclusive-process mode a card takes one process, and another may have it (see nvidia-smi): "
            "give inference and the trainer a card each, or set trainer.device=cpu"
        )
    return None


def sensors(gpu: Gpu) -> dict[str, float]:
    """Whichever readings the device offers. A MIG instance has no utilisation of its own."""
    readers: dict[str, Callable[[Any], float]] = {
        "utilization_ratio": lambda handle: pynvml.nvmlDeviceGetUtilizationRates(handle).gpu / 100,
        "memory_used_bytes": lambda handle: pynvml.nvmlDeviceGetMemoryInfo(handle).used,
        "memory_total_bytes": lambda handle: pynvml.nvmlDeviceGetMemoryInfo(handle).total,
        "power_watts": lambda handle: pynvml.nvmlDeviceGetPowerUsage(handle) / 1000,
        "temperature_celsius": lambda handle: pynvml.nvmlDeviceGetTemperatureV(
            handle, pynvml.NVML_TEMPERATURE_GPU
        ),
    }
    readings = {}
    for name, read in readers.items():
        with contextlib.suppress(pynvml.NVMLError):
            readings[name] = read(pynvml.nvmlDeviceGetHandleByUUID(gpu.uuid))
    return readings
