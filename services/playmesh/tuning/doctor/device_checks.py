"""The driver, the libraries, and a real computation on each device."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from playmesh.backends import providers
from playmesh.backends.providers import Provider
from playmesh.errors import PlaymeshError
from playmesh.hardware import gpus
from playmesh.hardware.gpus import Gpu, Survey
from playmesh.tuning.doctor.finding import Finding

LIBRARIES = ("libcuda.so.1", "libcudart.so.13", "libcublas.so.13", "libcurand.so.10", "libcudnn.so.9")
TRIAL_RAN = "a convolution, a matrix product and simple kernels ran in ONNX Runtime"
NVIDIA_VENDOR = "0x10de"
PCI_DEVICES = Path("/sys/bus/pci/devices")


def _unless(has_other: bool) -> Literal["note", "fail"]:
    """What stops inference on CUDA is no failure where `auto` has another provider to go to."""
    return "note" if has_other else "fail"


def wheels(software: Mapping[str, str], survey: Survey, has_other: bool = False) -> Finding:
    found = [name for name in ("onnxruntime", "onnxruntime-gpu") if name in software]
    mend = "`pip uninstall -y onnxruntime onnxruntime-gpu`, then `pip install 'onnxruntime-gpu[cuda,cudnn]'`"
    if len(found) != 1:
        fault = "the CPU and GPU wheels overwrite each other" if found else "no wheel is installed"
        return Finding("ONNX Runtime", "fail", f"{fault}; run {mend}")
    if survey.gpus and found != ["onnxruntime-gpu"]:
        return Finding("ONNX Runtime", _unless(has_other), f"this wheel cannot use CUDA; run {mend}")
    return Finding("ONNX Runtime", "ok", f"{found[0]} {software[found[0]]}")


def _has_nvidia_card() -> bool:
    return any(file.read_text().strip() == NVIDIA_VENDOR for file in PCI_DEVICES.glob("*/vendor"))


def driver(survey: Survey, has_other: bool = False) -> Iterator[Finding]:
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
        what = "training" if has_other else "everything"
        yield Finding("driver", _unless(has_other or not wanted), f"{what} runs on the CPU: {survey.absence}")
        return
    yield Finding("driver", "ok", f"NVIDIA {survey.driver}")
    usable = any(not gpu.fault for gpu in survey.gpus)
    for gpu in survey.gpus:
        if gpu.fault:
            yield Finding(gpu.name, _unless(usable or has_other), f"{gpu.model}: {gpu.fault}")
        elif gpu.exclusive:
            rule = "it takes one process, so `auto` never puts both inference and the trainer on it"
            yield Finding(gpu.name, "note", f"in exclusive-process mode {rule}")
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

    from playmesh.backends import cuda

    cuda.load_libraries()
    if not (missing := [library for library in LIBRARIES if not loads(library)]):
        return None
    remedy = (
        "reinstall the driver" if LIBRARIES[0] in missing else "`pip install 'onnxruntime-gpu[cuda,cudnn]'`"
    )
    return f"{', '.join(missing)} cannot be loaded; {remedy}"


def _inference_fault() -> str | None:
    from playmesh.tuning import model_benchmark

    return model_benchmark.fault()


def _training_fault() -> str | None:
    from playmesh.trainer import device

    return device.cuda_fault()


def _attempt(check: str, gpu: Gpu | None, find_fault: Callable[[], str | None], success: str) -> Finding:
    try:
        from playmesh.tuning import model_benchmark

        with model_benchmark.on(gpu) as process:
            fault = process.call(find_fault)
    except (PlaymeshError, ImportError, AttributeError) as error:  # clashing wheels break at import
        fault = f"{error}; reinstall playmesh in a fresh environment"
    return Finding(check, "fail" if fault else "ok", fault or success)


def other_provider(provider: Provider, survey: Survey) -> Iterator[Finding]:
    """`survey` is CUDA's."""
    found = provider.survey()
    if not found.gpus and (found.broken or all(gpu.fault for gpu in survey.gpus)):
        yield Finding(provider.title, "note", f"for a card that CUDA cannot use: {found.absence}")
    for gpu in found.gpus:
        if gpu.fault:
            yield Finding(gpu.name, "note", gpu.fault)
        else:
            never = "; `auto` never takes a software adapter" * (gpu.kind == "software")
            finding = _attempt(gpu.name, gpu, _inference_fault, f"{TRIAL_RAN}, on {gpu.model}{never}")
            is_spare = finding.status == "fail" and any(not card.fault for card in survey.gpus)
            yield finding._replace(status="note") if is_spare else finding


def computations(survey: Survey, has_other: bool = False) -> Iterator[Finding]:
    """Each in a process of its own, as in the mesh."""
    yield _attempt("cpu", None, _inference_fault, TRIAL_RAN)
    usable = [gpu for gpu in survey.gpus if not gpu.fault]
    inference = [_attempt("CUDA", gpu, _library_fault, "CUDA 13 and cuDNN 9 load") for gpu in usable[:1]]
    inference += [_attempt(gpu.name, gpu, _inference_fault, f"{TRIAL_RAN}, on {gpu.model}") for gpu in usable]
    for finding in inference:
        yield finding if finding.status == "ok" else finding._replace(status=_unless(has_other))
    for gpu in usable:
        yield _attempt(gpu.name, gpu, _training_fault, "a convolution ran in torch")


def everything(software: Mapping[str, str], wants_cuda: bool) -> list[Finding]:
    survey = gpus.survey()
    others = providers.besides_cuda().values()
    on_others = [finding for provider in others for finding in other_provider(provider, survey)]
    working = {finding.check for finding in on_others if finding.status == "ok"}
    has_other = not wants_cuda and any(
        gpu.name in working for other in others for gpu in gpus.best(other.survey())
    )
    return [
        *driver(survey, has_other),
        wheels(software, survey, has_other),
        *computations(survey, has_other),
        *on_others,
    ]
