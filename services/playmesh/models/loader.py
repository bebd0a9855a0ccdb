"""How this process runs its models: on which device, in what precision, and with how many workers."""

import contextlib
import functools
import logging
import threading
import time
import timeit
from pathlib import Path
from typing import NamedTuple

from playmesh.backends import checked, speed
from playmesh.backends.base import Inputs
from playmesh.backends.checked import Built, Loaded, Run
from playmesh.backends.device import Device, backend_for
from playmesh.backends.errors import DeviceLost, ModelError
from playmesh.backends.mode import Mode
from playmesh.backends.model import LOADS_HOLD_THE_GIL, Model
from playmesh.config.settings import InferenceSettings
from playmesh.errors import PlaymeshError
from playmesh.hardware import adapters, gpus
from playmesh.hardware.placement import CPU_BATCH, Allocation
from playmesh.inference import independence
from playmesh.inference.metrics import InferenceMetrics
from playmesh.inference.served import ALONE, Served, warn_of_memory
from playmesh.models import devices

log = logging.getLogger(__name__)

# The Python around a call takes about 0.1 ms, so a quick model gets a larger batch. Beyond this long a call,
# that gains under 1%, and outside callers wait behind it.
CPU_CALL_SECONDS, LARGER_CPU_BATCHES = 0.01, (2048, 1024, 512)
GPU_BATCH = 4096
GPU_CALL_SECONDS = 0.25  # at most: callers wait behind a call, and a desktop's driver resets a long one
CALLER_SECONDS_PER_ROW = 2e-6  # of CPU time outside the model: the search, encoding and gRPC
GPU_WORKERS = 2  # one assembles the next batch while the other's runs
INT8_GAIN = 1.3  # that is worth its rounding
OPTIONS = ("fp16", "int8", "padding", "cuda_graphs")


class Rules(NamedTuple):
    """What is known of a model before it is put on the device."""

    own_model: bool  # it is a run's
    alone: bool = False  # each request needs a call of its own
    max_batch: int | None = None  # its own limit
    has_typical_rows: bool = False


def mode_for(settings: InferenceSettings, gpu_bytes: int, own_model: bool = True) -> Mode:
    """`gpu_bytes` is the process's budget, or 0 on the CPU."""
    on_gpu, precision = bool(gpu_bytes), settings.precision
    if precision == "auto":  # other people's models keep their exact answers unless they ask
        precision = "fp16" if on_gpu and own_model else "fp32"
    return Mode(
        max_batch=(GPU_BATCH if on_gpu else CPU_BATCH)
        if settings.max_batch == "auto"
        else settings.max_batch,
        gpu_bytes=gpu_bytes // 2,  # the rest is for weights, or for another graph during a swap
        precision=precision,
        padding=on_gpu if settings.padding == "auto" else settings.padding,
        cuda_graphs=settings.cuda_graphs,
    )


def workers_for(settings: InferenceSettings, allocation: Allocation, on_gpu: bool) -> int:
    # On a CPU, single-threaded calls side by side beat one call on every core.
    return (GPU_WORKERS if on_gpu else allocation.threads) if settings.threads == "auto" else settings.threads


def fitted(mode: Mode, file: Path, reference: Model, device: Device) -> Mode:
    """With a smaller batch, if the GPU is too slow at this model for the usual one."""
    with contextlib.suppress(ModelError):  # loading it in earnest will say more
        run = checked.load(file, reference, mode._replace(max_batch=1, padding=False), device).run
        rows = checked.sample(reference)[0]
        return mode._replace(
            max_batch=speed.largest_batch_within(GPU_CALL_SECONDS, run, rows, mode.max_batch)
        )
    return mode


def _cpu_seconds(run: Run, rows: Inputs) -> float:
    """Not wall time, since the other services are on the same cores."""
    return min(timeit.repeat(lambda: run(rows), timer=time.thread_time, number=1, repeat=3))


class Loader:
    """`auto` settles on a device when it has a model to time."""

    def __init__(
        self,
        settings: InferenceSettings,
        allocation: Allocation,
        metrics: InferenceMetrics,
        expected_batch: int = CPU_BATCH,
    ) -> None:
        self._settings, self._allocation, self._metrics, self._expected = (
            settings,
            allocation,
            metrics,
            expected_batch,
        )
        self.precision = settings.precision
        gpus.narrow_to(None)
        self.choice = self._choose(allocation)
        if self.choice.reason == "gpu_failed" and allocation.gpu:
            for adapter in adapters.on_card(
                allocation.gpu
            ):  # the same card, so that the placement still holds
                log.warning("trying %s, since %s", adapter.name, self.choice.why)
                self.choice = self._choose(allocation._replace(gpu=adapter))
        self._settled = False
        if self.choice.reason != "untimed":
            self._settle_on(self.choice)
        self._modes: dict[tuple[str, Rules], Mode] = {}  # by model; an option that has failed once stays off
        self._built: dict[str, Built | None] = {}  # by model, for its next version
        self._one_at_a_time = threading.Lock()

    def _choose(self, allocation: Allocation) -> devices.Choice:
        def find_fault() -> str | None:
            self._device = Device(backend_for(allocation.gpu), self._metrics.model_cpu.inc)
            return self._device.fault()

        return devices.choose("inference.device", self._settings.device, allocation, find_fault)

    def _settle_on(self, choice: devices.Choice) -> None:
        self.choice, self._settled = choice, True
        if not choice.on_gpu:
            self._device = Device(backend_for(None), self._metrics.model_cpu.inc)
        devices.announce(choice, self._metrics)

    @property
    def workers(self) -> int:
        return workers_for(self._settings, self._allocation, self.choice.on_gpu)

    def serving_seconds_taken(self) -> float:
        """By the calling thread so far: its time on the device, and its share of the cores."""
        cores = 1 if LOADS_HOLD_THE_GIL else self._allocation.threads
        return self._device.seconds_used() + time.thread_time() / cores

    def settle(self, file: Path, own_model: bool) -> None:
        if self._settled:
            return
        choice, reference = self.choice, Model(file)
        with contextlib.suppress(ModelError):  # a model that cannot be timed stays on the GPU
            rules = Rules(own_model, alone=bool(independence.obstacle(reference)))
            try:
                on_gpu = checked.load(file, reference, self._first_mode(file, reference, rules), self._device)
            except ModelError as error:
                choice = devices.Choice(
                    devices.CPU, "gpu_failed", f"{choice.device} cannot run the model: {error}"
                )
            else:
                choice = self._race(on_gpu, reference)
        self._settle_on(choice)
        if not choice.on_gpu:
            log.info(
                "the cores were divided with a GPU in mind; inference.device=cpu divides them for the CPU"
            )

    def _race(self, on_gpu: Loaded, reference: Model) -> devices.Choice:
        """Between whole meshes, since on the CPU the model takes cores from its callers."""
        rows, cores = checked.sample(reference)[0], self._allocation.threads
        gpu_batch = min(self._expected, on_gpu.mode.max_batch)
        most = min(self._expected, mode_for(self._settings, 0).max_batch)
        cpu_batch = speed.largest_batch_within(devices.RACE_SECONDS, reference.run, rows, most)
        rate = functools.partial(speed.rows_per_second, rows=rows, seconds=devices.RACE_SECONDS)
        return devices.race(
            self.choice,
            f"in batches of {gpu_batch} (on the CPU, {cpu_batch}), a mesh of {cores} cores",
            lambda: min(
                rate(on_gpu.run, batch=gpu_batch, callers=GPU_WORKERS), cores / CALLER_SECONDS_PER_ROW
            ),
            lambda: cores / (1 / rate(reference.run, batch=cpu_batch, callers=1) + CALLER_SECONDS_PER_ROW),
        )

    def _first_mode(self, file: Path, reference: Model, rules: Rules) -> Mode:
        if rules.alone:
            mode = mode_for(self._settings, self._allocation.gpu_bytes * self.choice.on_gpu, rules.own_model)
            return mode._replace(alone=True, padding=False, cuda_graphs=False)
        mode = self._batched_mode(file, reference, rules.own_model)
        if rules.has_typical_rows and self.precision == "auto" and not self.choice.on_gpu:
            mode = self._with_int8_if_quicker(mode, file, reference)
        return mode._replace(max_batch=min(mode.max_batch, rules.max_batch or mode.max_batch))

    def _with_int8_if_quicker(self, mode: Mode, file: Path, reference: Model) -> Mode:
        narrow, rows = mode._replace(precision="int8"), checked.sample(reference)[0]
        run = checked.load(file, reference, narrow._replace(padding=False), self._device).run
        return narrow if INT8_GAIN * _cpu_seconds(run, rows) < _cpu_seconds(reference.run, rows) else mode

    def _batched_mode(self, file: Path, reference: Model, own_model: bool) -> Mode:
        mode = mode_for(self._settings, self._allocation.gpu_bytes * self.choice.on_gpu, own_model)
        if self._settings.max_batch != "auto":
            return mode
        if self.choice.on_gpu:
            return fitted(mode, file, reference, self._device)
        if own_model:
            rows = checked.sample(reference, CPU_BATCH)[0]
            most = CPU_BATCH * CPU_CALL_SECONDS / max(_cpu_seconds(reference.run, rows), 1e-9)
            return mode._replace(max_batch=next((n for n in LARGER_CPU_BATCHES if n <= most), CPU_BATCH))
        return mode

    def load(self, name: str, version: int, file: Path, reference: Model, rules: Rules) -> Served:
        with self._one_at_a_time:
            self.settle(file, rules.own_model)
            is_first, earlier = (name, rules) not in self._modes, self._built.get(name)
            asked = self._first_mode(file, reference, rules) if is_first else self._modes[name, rules]
            try:
                loaded = checked.load(file, reference, asked, self._device, earlier)
            except ModelError as error:
                # Without a first version no game is played, and so no other version comes.
                if self.choice.on_gpu and (
                    isinstance(error, DeviceLost) or (rules.own_model and not earlier)
                ):
                    raise PlaymeshError(
                        f"{self.choice.device} cannot run {name}: {error}. Run `playmesh doctor`, "
                        "raise inference.memory_gb, or set inference.device=cpu"
                    ) from None
                raise
            mode = self._modes[name, rules] = loaded.mode
            self._built[name] = loaded.built
        if is_first and not mode.alone:
            how = ", ".join(dict.fromkeys([mode.precision, *mode.options()]))
            log.info("%s runs in batches of up to %d, with %s", name, mode.max_batch, how)
        if loaded.on_cpu and (not earlier or loaded.on_cpu != earlier.sessions.on_cpu):
            nodes = ", ".join(f"{count} x {operator}" for operator, count in loaded.on_cpu.items())
            log.warning(
                "%s leaves nodes of %s to the CPU, which slows it: %s", self.choice.device, name, nodes
            )
        self._report(name, version, asked, loaded)
        max_batch = ALONE if mode.alone else mode.max_batch
        return Served(name, version, reference, loaded.run, max_batch, self._metrics.out_of_memory.inc)

    def forget(self, name: str) -> None:
        """The model is no longer in the repository."""
        with self._one_at_a_time:
            self._built.pop(name, None)
            self._modes = {key: mode for key, mode in self._modes.items() if key[0] != name}

    def _report(self, name: str, version: int, asked: Mode, loaded: Loaded) -> None:
        mode = loaded.mode
        if mode.max_batch < asked.max_batch:
            warn_of_memory(name, mode.max_batch)
            self._metrics.out_of_memory.inc()
        if loaded.fault and (lost := [option for option in asked.options() if option not in mode.options()]):
            log.warning(
                "turning off %s for %s from version %d on: %s",
                " and ".join(lost),
                name,
                version,
                loaded.fault,
            )
        for option in OPTIONS:
            self._metrics.options.labels(option).set(option in mode.options())
        self._metrics.cpu_nodes.set(sum(loaded.on_cpu.values()))
