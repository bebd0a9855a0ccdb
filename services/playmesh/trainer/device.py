"""The trainer's device, and its share of a GPU's memory."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from playmesh.backends import speed
from playmesh.backends.base import Inputs
from playmesh.config.settings import TrainerSettings
from playmesh.games.base import ROWS, Game
from playmesh.hardware import gpus
from playmesh.hardware.placement import Allocation
from playmesh.learning.learner import is_lack_of_memory
from playmesh.models import devices
from playmesh.telemetry.metrics import Metrics

CPU = torch.device("cpu")
GPU = torch.device("cuda:0")  # the only one that the process sees
RACE_BATCH = 1024  # at most, so that the trial fits in any budget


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


def trial_step(network: Callable[[], nn.Module], device: torch.device) -> Callable[[Inputs], None]:
    """Forwards and backwards, with no optimiser."""
    module = network().to(device)

    def step(inputs: Inputs) -> None:
        logits, values = module(torch.from_numpy(inputs[ROWS]).to(device))
        (logits.sum() + values.sum()).backward()
        next(module.parameters()).sum().item()  # waits for the device

    return step


def _race(choice: devices.Choice, game: Game, network: Callable[[], nn.Module], batch: int) -> devices.Choice:
    on_gpu, on_cpu = (trial_step(network, device) for device in (GPU, CPU))
    rows = {ROWS: np.ones((1, game.shape.features), np.uint8)}
    cpu_batch = speed.largest_batch_within(devices.RACE_SECONDS, on_cpu, rows, batch)
    return devices.race(
        choice,
        f"in batches of {batch} (on the CPU, {cpu_batch}), training with one core",
        lambda: speed.rows_per_second(on_gpu, rows, batch, 1, devices.RACE_SECONDS),
        lambda: speed.rows_per_second(on_cpu, rows, cpu_batch, 1, devices.RACE_SECONDS),
    )


def choose(
    game: Game,
    network: Callable[[], nn.Module],
    settings: TrainerSettings,
    allocation: Allocation,
    metrics: Metrics,
) -> torch.device:
    def find_fault() -> str | None:
        fault = cuda_fault()
        remedy = fault and allocation.gpu and gpus.exclusive_remedy(allocation.gpu, fault)
        return f"{fault}; {remedy}" if remedy else fault

    gpus.narrow_to(allocation.gpu)
    choice = devices.choose("trainer.device", settings.device, allocation, find_fault)
    if choice.on_gpu:
        limit_memory(allocation.gpu_bytes)
    if choice.reason == "untimed":
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # as many as a GPU needs: any more would be taken from self-play
        try:
            choice = _race(choice, game, network, min(settings.batch, RACE_BATCH))
        except RuntimeError as error:
            if not is_lack_of_memory(error):  # a network too large for the trial is one for the GPU
                raise
        finally:
            torch.set_num_threads(threads)
    devices.announce(choice, metrics)
    return GPU if choice.on_gpu else CPU
