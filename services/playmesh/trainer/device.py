"""The trainer's device, and its share of a GPU's memory."""

import torch

from playmesh.config.settings import TrainerSettings
from playmesh.hardware import gpus
from playmesh.hardware.placement import Allocation
from playmesh.models import devices
from playmesh.telemetry.metrics import Metrics

CPU = torch.device("cpu")
GPU = torch.device("cuda:0")  # the only one that the process sees


def cuda_fault() -> str | None:
    """Why torch cannot use this process's GPU, with the remedy."""
    if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        return f"torch {torch.__version__} was built without CUDA; install PyPI's build of it"
    try:
        twos = torch.full((1, 1, 3, 3), 2.0, device=GPU)
        answer = torch.nn.functional.conv2d(twos, twos @ torch.eye(3, device=GPU)).item()
    except RuntimeError as error:
        return f"torch {torch.__version__} failed on it: {' '.join(str(error).split()):.300}"
    return None if abs(answer - 36) < 0.1 else f"a trial convolution gave {answer} in place of 36"


def limit_memory(budget: int) -> None:
    total = torch.cuda.get_device_properties(GPU).total_memory
    torch.cuda.set_per_process_memory_fraction(min(budget / total, 1.0), GPU)


def choose(settings: TrainerSettings, allocation: Allocation, metrics: Metrics) -> torch.device:
    def find_fault() -> str | None:
        fault = cuda_fault()
        remedy = fault and allocation.gpu and gpus.exclusive_remedy(allocation.gpu, fault)
        return f"{fault}; {remedy}" if remedy else fault

    gpus.narrow_to(allocation.gpu)
    choice = devices.choose("trainer.device", settings.device, allocation, find_fault)
    if choice.on_gpu:
        limit_memory(allocation.gpu_bytes)
    devices.announce(choice, metrics)
    return GPU if choice.on_gpu else CPU
