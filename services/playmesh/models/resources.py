"""The placement on this machine, and a service's way into its part of it."""

import contextlib
import os

import psutil

from playmesh.backends import providers
from playmesh.config.settings import InferenceSettings, Settings, TrainerSettings
from playmesh.errors import InputError
from playmesh.hardware import gpus, machine, placement
from playmesh.hardware.placement import POOLS, Allocation, Hardware, Placement


def plan(settings: Settings) -> Placement:
    others = {name: provider.survey for name, provider in providers.besides_cuda().items()}
    return placement.plan(settings, Hardware(machine.cpus(), machine.cores(), gpus.survey(), others))


def alone(inference: InferenceSettings) -> Allocation:
    """For one process that runs models with no mesh around it."""
    one = inference.model_copy(update={"processes": 1})
    return plan(Settings(inference=one, trainer=TrainerSettings(device="cpu"))).inference[0]


def enter(service: str, settings: Settings) -> Placement:
    """Confine this process to its pool's cores. Call it once, since the plan depends on the affinity."""
    placed = plan(settings)
    if settings.placement.mode == "split":
        if not hasattr(os, "sched_setaffinity"):
            raise InputError("placement.mode=split needs Linux, to tie processes to cores")
        for thread in psutil.Process().threads():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, placed.pools[POOLS[service]].cpus)
    return placed
