"""How this process runs its models: on which device, in what precision, and with how many workers."""

import contextlib
import logging
import threading
import time
import timeit
from pathlib import Path

from playmesh.errors import PlaymeshError
from playmesh.inference.meters import InferenceMeters
from playmesh.inference.served import Served, warn_of_memory
from playmesh.runtime import devices, gpus
from playmesh.runtime.backend import checked, model, speed
from playmesh.runtime.backend.checked import Mode
from playmesh.runtime.backend.model import CudaError, Model, ModelError
from playmesh.runtime.backend.padded import DeviceThread
from playmesh.runtime.placement import CPU_BATCH, Post
from playmesh.runtime.settings import InferenceSettings

log = logging.getLogger(__name__)

# For a model this quick, the Python around a call costs more than the cache does. With a slower one, the
# larger batch gains nothing, and outside callers wait twice as long behind it.
QUICK_ROWS_PER_SECOND, QUICK_CPU_BATCH = 310_000, 1024
GPU_BATCH = 4096
GPU_WORKERS = 2  # one assembles the next batch while the other's runs
OPTIONS = ("fp16", "int8", "padding", "cuda_graphs")


def mode_for(settings: InferenceSettings, gpu_bytes: int, own_model: bool = True) -> Mode:
    """`gpu_bytes` is the process's budget, or 0 on the CPU."""
    on_gpu, precision = bool(gpu_bytes), settings.precision
    if precision == "auto":  # other people's models keep their exact answers unless they ask
        precision = "fp16" if on_gpu and own_model else "fp32"
    return Mode(
        max_batch=(GPU_BATCH if on_gpu else CPU_BATCH)
        if settings.max_batch == "auto"
        else settings.max_batch,
        gpu_bytes=gpu_bytes // 2,  # two versions are loaded during a swap
        precision=precision,
        padding=on_gpu if settings.padding == "auto" else settings.padding,
        cuda_graphs=settings.cuda_graphs,
    )


def workers_for(settings: InferenceSettings, post: Post, on_gpu: bool) -> int:
    # On a CPU, single-threaded calls side by side beat one call on every core.
    return (GPU_WORKERS if on_gpu else post.threads) if settings.threads == "auto" else settings.threads


class Loader:
    """`auto` settles on a device when it has a model to time."""

    def __init__(
        self,
        settings: InferenceSettings,
        post: Post,
        meters: InferenceMeters,
        expected_batch: int = CPU_BATCH,
    ) -> None:
        self._settings, self._post, self._meters, self._expected = settings, post, meters, expected_batch
        gpus.narrow_to(post.gpu)
        self.choice = devices.choose("inference.device", settings.device, post, model.cuda_fault)
        self._settled = self.choice.reason != "untimed"
        if self._settled:
            devices.announce(self.choice, meters)
        self._device = DeviceThread(meters.model_cpu.inc)
        self._modes: dict[str, Mode] = {}  # by model; an option that has failed once stays off
        self._one_at_a_time = threading.Lock()

    @property
    def workers(self) -> int:
        return workers_for(self._settings, self._post, self.choice.on_gpu)

    def settle(self, file: Path, own_model: bool) -> None:
        if self._settled:
            return
        reference = Model(file)
        with contextlib.suppress(ModelError):  # a model that cannot be timed stays on the GPU
            rows, rates = checked.sample(reference)[0], []
            for gpu_bytes in (self._post.gpu_bytes, 0):
                try:
                    mode = mode_for(self._settings, gpu_bytes, own_model)
                    run, mode, _ = checked.load(file, reference, mode, self._device)
                except ModelError as error:
                    why = f"{self.choice.device} cannot run the model: {error}"
                    self.choice = devices.Choice(devices.CPU, "gpu_failed", why)
                    raise
                # On the CPU, the model would have to leave about half of the cores to its callers.
                callers = GPU_WORKERS if gpu_bytes else max(1, self._post.threads // 2)
                batch = min(self._expected, mode.max_batch)
                rates.append(speed.rows_per_second(run, rows, batch, callers, devices.RACE_SECONDS))
            self.choice = devices.race(self.choice, self._expected, *rates)
        self._settled = True
        devices.announce(self.choice, self._meters)

    def _first_mode(self, reference: Model, own_model: bool) -> Mode:
        mode = mode_for(self._settings, self._post.gpu_bytes * self.choice.on_gpu, own_model)
        if own_model and not self.choice.on_gpu and self._settings.max_batch == "auto":
            rows = checked.sample(reference, CPU_BATCH)[0]
            # In CPU time, since the other services are starting on the same cores.
            seconds = min(
                timeit.repeat(lambda: reference.run(rows), timer=time.thread_time, number=1, repeat=3)
            )
            if seconds * QUICK_ROWS_PER_SECOND < CPU_BATCH:
                return mode._replace(max_batch=QUICK_CPU_BATCH)
        return mode

    def load(self, name: str, version: int, file: Path, reference: Model, own_model: bool) -> Served:
        with self._one_at_a_time:
            self.settle(file, own_model)
            asked = self._modes.get(name) or self._first_mode(reference, own_model)
            try:
                run, mode, fault = checked.load(file, reference, asked, self._device)
            except ModelError as error:
                # Without a first version no game is played, and so no other version comes.
                if asked.gpu_bytes and (
                    isinstance(error, CudaError) or (own_model and name not in self._modes)
                ):
                    raise PlaymeshError(
                        f"{self.choice.device} cannot run {name}: {error}. Run `playmesh doctor`, "
                        "raise inference.memory_gb, or set inference.device=cpu"
                    ) from None
                raise
            if name not in self._modes:
                how = ", ".join(dict.fromkeys([mode.precision, *mode.options()]))
                log.info("%s runs in batches of up to %d, with %s", name, mode.max_batch, how)
            self._modes[name] = mode
        if mode.max_batch < asked.max_batch:
            warn_of_memory(name, mode.max_batch)
            self._meters.out_of_memory.inc()
        if fault and (lost := [option for option in asked.options() if option not in mode.options()]):
            log.warning(
                "turning off %s for %s from version %d on: %s", " and ".join(lost), name, version, fault
            )
        for option in OPTIONS:
            self._meters.options.labels(option).set(option in mode.options())
        return Served(name, version, reference, run, mode.max_batch, self._meters.out_of_memory.inc)
