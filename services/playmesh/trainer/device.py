"""The trainer's device, and its share of a GPU's memory."""

import contextlib
import time

import torch

from playmesh import networks
from playmesh.games.base import Game
from playmesh.runtime import devices, gpus
from playmesh.runtime.metrics import Meters
from playmesh.runtime.placement import Post
from playmesh.runtime.settings import TrainerSettings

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


def positions_per_second(game: Game, network: str, batch: int, device: torch.device) -> float:
    """Forwards and backwards, with no optimiser."""
    module = networks.create(network, game.shape).to(device)
    rows = torch.ones(batch, game.shape.features, dtype=torch.uint8)

    def step() -> None:
        logits, values = module(rows.to(device))
        (logits.sum() + values.sum()).backward()
        next(module.parameters()).sum().item()  # waits for the device

    step()
    began, steps = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < devices.RACE_SECONDS:
        step()
        steps += 1
    return steps * batch / elapsed


def choose(game: Game, network: str, settings: TrainerSettings, post: Post, meters: Meters) -> torch.device:
    gpus.narrow_to(post.gpu)
    choice, cpu = devices.choose("trainer.device", settings.device, post, cuda_fault), torch.device("cpu")
    if choice.on_gpu:
        limit_memory(post.gpu_bytes)
    if choice.reason == "untimed":
        batch = min(settings.batch, RACE_BATCH)
        # A network too large for the trial is one that the GPU will be quicker at.
        with contextlib.suppress(torch.OutOfMemoryError):
            rates = [positions_per_second(game, network, batch, device) for device in (GPU, cpu)]
            choice = devices.race(choice, batch, *rates)
    devices.announce(choice, meters)
    return GPU if choice.on_gpu else cpu
