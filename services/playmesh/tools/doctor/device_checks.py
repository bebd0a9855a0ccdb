"""The driver, the libraries, and a real computation on each device."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from playmesh.errors import PlaymeshError
from playmesh.runtime import gpus
from playmesh.runtime.gpus import Gpu, Survey
from playmesh.tools.doctor.finding import Finding

LIBRARIES = ("libcuda.so.1", "libcudart.so.13", "libcublas.so.13", "libcurand.so.10", "libcudnn.so.9")
NVIDIA_VENDOR = "0x10de"
PCI_DEVICES = Path("/sys/bus/pci/devices")


def wheels(software: Mapping[str, str], survey: Survey) -> Finding:
    found = [name for name in software if name.startswith("onnxruntime")]
    mend = "`pip uninstall -y onnxruntime onnxruntime-gpu`, then `pip install 'onnxruntime-gpu[cuda,cudnn]'`"
    if len(found) != 1:
        fault = "the CPU and GPU wheels overwrite each other" if found else "no wheel is installed"
        return Finding("ONNX Runtime", "fail", f"{fault}; run {mend}")
    if survey.gpus and found != ["onnxruntime-gpu"]:
        return Finding("ONNX Runtime", "fail", f"this wheel cannot use the GPU; run {mend}")
    return Finding("ONNX Runtime", "ok", f"{found[0]} {software[found[0]]}")


def _has_nvidia_card() -> bool:
    return any(file.read_text().strip() == NVIDIA_VENDOR for file in PCI_DEVICES.glob("*/vendor"))


def driver(survey: Survey) -> Iterator[Finding]:
    on_wsl = "microsoft" in platform.release().lower()
    if on_wsl and "wsl2" not in platform.release().lower():
        yield Finding("WSL", "fail", "this is WSL 1; in Windows, run `wsl --set-version <distribution> 2`")
    elif on_wsl:
        remedy = "install NVIDIA's driver in Windows, never in Linux, and run `wsl --update`"
        yield (
            Finding("WSL", "ok", "WSL 2") if survey.driver else Finding("WSL", "note", f"for a GPU, {remedy}")
        )
    if not survey.gpus:
        wanted = survey.broken or (not survey.driver and _has_nvidia_card())
        yield Finding("driver", "fail" if wanted else "note", f"everything runs on the CPU: {survey.absence}")
        return
    yield Finding("driver", "ok", f"NVIDIA {survey.driver}")
    usable = any(not gpu.fault for gpu in survey.gpus)
    for gpu in survey.gpus:
        if gpu.fault:
            yield Finding(gpu.name, "note" if usable else "fail", f"{gpu.model}: {gpu.fault}")
    by_number = any(gpu.selector.isdecimal() for gpu in survey.gpus)
    if by_number and survey.unlike and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        yield Finding(
            "GPU order",
            "fail",
            f"CUDA may number these unlike cards otherwise than nvidia-smi does; "
            f"set CUDA_DEVICE_ORDER=PCI_BUS_ID, or put UUIDs in {gpus.VISIBLE}",
        )


def _library_fault() -> str | None:
    def loads(library: str) -> bool:
        try:
            ctypes.CDLL(library)
        except OSError:
            return False
        return True

    if not (missing := [library for library in LIBRARIES if not loads(library)]):
        return None
    remedy = (
        "reinstall the driver" if LIBRARIES[0] in missing else "`pip install 'onnxruntime-gpu[cuda,cudnn]'`"
    )
    return f"{', '.join(missing)} cannot be loaded; {remedy}"


def _cpu_fault() -> None:
    from playmesh.runtime.backend import model

    model.trial(None)


def _inference_fault() -> str | None:
    from playmesh.runtime.backend import model

    return model.cuda_fault()


def _training_fault() -> str | None:
    from playmesh.trainer import device

    return device.cuda_fault()


def _attempt(check: str, gpu: Gpu | None, find_fault: Callable[[], str | None], success: str) -> Finding:
    try:
        from playmesh.tools.measuring import alone

        with alone.on(gpu) as process:
            fault = process.call(find_fault)
    except (PlaymeshError, ImportError, AttributeError) as error:  # clashing wheels break at import
        fault = f"{error}; reinstall playmesh in a fresh environment"
    return Finding(check, "fail" if fault else "ok", fault or success)


def computations(survey: Survey) -> Iterator[Finding]:
    """Each in a process of its own, as in the mesh."""
    yield _attempt("cpu", None, _cpu_fault, "a convolution ran in ONNX Runtime")
    usable = [gpu for gpu in survey.gpus if not gpu.fault]
    for gpu in usable[:1]:
        yield _attempt("CUDA", gpu, _library_fault, "CUDA 13 and cuDNN 9 load")
    for gpu in usable:
        yield _attempt(gpu.name, gpu, _inference_fault, f"a convolution ran in ONNX Runtime, on {gpu.model}")
        yield _attempt(gpu.name, gpu, _training_fault, "a convolution ran in torch")
