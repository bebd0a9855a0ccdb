"""The GPUs that ONNX Runtime's WebGPU plug-in can reach, over Vulkan. Nothing here starts the plug-in."""

import ctypes
import functools
import importlib.util
import json
import os
import subprocess
import sys
from typing import Any

from playmesh.hardware import gpus, vulkan
from playmesh.hardware.gpus import Gpu, Survey

PLUGIN = "onnxruntime_ep_webgpu"
ALLOW_SOFTWARE = "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"  # the plug-in's own switch
KINDS = ("discrete", "integrated", "virtual", "software")  # best first
LISTING_SECONDS = 30


@functools.cache
def survey() -> Survey:
    """As things stood at the first call, which comes before a service narrows its own view."""
    if not importlib.util.find_spec(PLUGIN):
        return Survey((), "the WebGPU plug-in is not installed; run `pip install onnxruntime-ep-webgpu`")
    try:
        ctypes.CDLL(vulkan.LOADER)
    except OSError:
        return Survey((), f"Vulkan's loader, {vulkan.LOADER}, is missing; install the package libvulkan1")
    try:
        listed = vulkan_devices()
    except (subprocess.SubprocessError, ValueError, IndexError):
        return Survey((), "a Vulkan driver crashed or hung; see `vulkaninfo --summary`", broken=True)
    found: list[Gpu] = []
    for device in sorted(listed, key=lambda device: KINDS.index(device["kind"])):
        uuid, kind, fault = f"GPU-{device['uuid']}", device["kind"], None  # as NVML writes a UUID
        if uuid in gpus.survey().hidden:
            continue
        if kind == "software" and os.environ.get(ALLOW_SOFTWARE) != "1":
            fault = (
                f"{device['model']} only imitates a GPU; install your card's Vulkan driver, "
                f"or for a test set {ALLOW_SOFTWARE}=1"
            )
        elif device is not next(twin for twin in listed if twin["ids"] == device["ids"]):
            fault = f"the plug-in can reach only the first {device['model']}; use that one, or CUDA"
        found.append(Gpu(f"webgpu:{len(found)}", device["ids"], uuid, device["model"], 0, fault, kind))
    return Survey(tuple(found), "" if found else "Vulkan finds no GPU; install your card's Vulkan driver")


def vulkan_devices() -> list[dict[str, Any]]:
    command = [sys.executable, "-I", "-S", vulkan.__file__]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=LISTING_SECONDS
    )
    return list(json.loads(done.stdout.splitlines()[-1]))  # a driver may print too


def on_card(gpu: Gpu) -> list[Gpu]:
    """The working adapter that is the same card as a CUDA device, if there is one."""
    found = survey().gpus if gpu.provider == "cuda" else ()
    return [adapter for adapter in found if adapter.uuid == gpu.uuid and not adapter.fault]


def narrow_to(adapter: Gpu) -> None:
    """The plug-in takes Vulkan's first device of the preferred kind, so put `adapter` first."""
    survey()
    # Mesa's layer sorts the devices again after the loader has.
    os.environ["VK_LOADER_DEVICE_SELECT"] = os.environ["MESA_VK_DEVICE_SELECT"] = adapter.selector
    os.environ["MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE"] = "1"
    if adapter.kind != "software":  # or the plug-in would take one in silence, if it rejects the card
        os.environ["VK_LOADER_DRIVERS_DISABLE"] = "*lvp*,*swiftshader*"
    # Without this, it refuses to start wherever /sys lists no GPU, as in many containers.
    os.environ[ALLOW_SOFTWARE] = "1"
