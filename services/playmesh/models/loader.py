"""How this process runs its models: on which device, in what precision, and with how many workers."""

import contextlib
import logging
import threading
import time
import timeit
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from playmesh.backends import agreement, checked, precision, speed, typical
from playmesh.backends.base import Inputs, Run
from playmesh.backends.checked import Loaded
from playmesh.backends.device import Device, backend_for
from playmesh.backends.errors import DeviceLost, ModelError
from playmesh.backends.mode import OPTIONS, Mode
from playmesh.backends.model import LOADS_HOLD_THE_GIL, Model
from playmesh.backends.typical import Positions
from playmesh.config.settings import InferenceSettings
from playmesh.errors import PlaymeshError
from playmesh.hardware import adapters
from playmesh.hardware.placement import CPU_BATCH, Allocation
from playmesh.models import devices
from playmesh.models.local import SIZE
from playmesh.models.metrics import ModelMetrics

log = logging.getLogger(__name__)

AROUND_A_CALL_SECONDS = 6e-5  # in Python
CPU_CALL_SECONDS = 0.01  # at most, for a larger batch than the usual: outside callers wait behind a call
LARGER_CPU_BATCHES = (512, 1024, 2048)
GPU_BATCH = 4096
GPU_CALL_SECONDS = 0.25  # at most: callers wait behind a call, and a desktop's driver resets a long one
GPU_WORKERS = 2  # one assembles the next batch while the other's runs
INT8_GAIN = 1.3  # that is worth its rounding


class Rules(NamedTuple):
    """What is known of a model before it is put on the device."""

    own_model: bool  # it is a run's
    alone: bool = False  # each request needs a call of its own
    max_batch: int | None = None  # its own limit
    has_typical_rows: bool = False
    swapped: bool = True  # later versions will replace it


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
        compact=on_gpu,
        nhwc=on_gpu,
    )


def workers_for(settings: InferenceSettings, allocation: Allocation, on_gpu: bool) -> int:
    # On a CPU, single-threaded calls side by side beat one call on every core.
    return (GPU_WORKERS if on_gpu else allocation.threads) if settings.threads == "auto" else settings.threads


def fitted(mode: Mode, file: Path, reference: Model, device: Device) -> Mode:
    """With a smaller batch, if the GPU is too slow at this model for the usual one."""
    with contextlib.suppress(ModelError):  # loading it in earnest will say more
        run = checked.load(file, reference, mode._replace(max_batch=1, padding=False), device).run
        rows = agreement.sample(reference).inputs
        return mode._replace(
            max_batch=speed.largest_batch_within(GPU_CALL_SECONDS, run, rows, mode.max_batch)
        )
    return mode


def _cpu_seconds(run: Run, rows: Inputs) -> float:
    """Not wall time, since the other services are on the same cores."""
    return min(timeit.repeat(lambda: run(rows), timer=time.thread_time, number=1, repeat=3))


def _quickest_cpu_batch(reference: Model) -> int:
    """A larger one spreads the cost of a call, until it falls out of the cache."""
    costs = {}
    for size in (CPU_BATCH, *LARGER_CPU_BATCHES):
        seconds = _cpu_seconds(reference.run, agreement.sample(reference, size).inputs)
        costs[size] = (seconds + AROUND_A_CALL_SECONDS) / size
        if 2 * seconds > CPU_CALL_SECONDS:
            break
    return min(costs, key=costs.__getitem__)


def _is_int8_quicker(file: Path, reference: Model) -> bool:
    try:
        narrow = Model(precision.converted(file, "int8", typical.calibration_rows(reference)))
    except ModelError:
        return False
    rows = agreement.sample(reference).inputs
    return INT8_GAIN * _cpu_seconds(narrow.run, rows) < _cpu_seconds(reference.run, rows)


def warn_of_memory(name: str, max_batch: int) -> None:
    log.warning(
        "the acting pool ran out of memory, so %s now runs in batches of up to %d; "
        "raise inference.memory_gb, or lower inference.max_batch",
        name,
        max_batch,
    )


class _Last(NamedTuple):
    """What a model's next version needs to know of the one before."""

    rules: Rules
    reported: frozenset[Mode]  # each only once, since versions may pass and fail a precision in turn
    next_mode: Mode
    built: checked.Built
    on_cpu: Mapping[str, int]
    size: str | None  # a network that has grown is timed afresh


class Loader:
    def __init__(self, settings: InferenceSettings, allocation: Allocation, metrics: ModelMetrics) -> None:
        self._settings, self._allocation, self.metrics = settings, allocation, metrics
        self.precision = settings.precision
        choice = self._choose(allocation)
        if choice.reason == "gpu_failed" and allocation.gpu:
            for adapter in adapters.on_card(allocation.gpu):  # the same card, so the placement still holds
                log.warning("trying %s, since %s", adapter.name, choice.why)
                choice = self._choose(allocation._replace(gpu=adapter))
        self._adopt(choice)
        self._last: dict[str, _Last] = {}  # by model
        self.first_loads = 0  # of a network, or of a new size of it: only these time the ways to run it
        self._one_at_a_time = threading.Lock()

    def _choose(self, allocation: Allocation) -> devices.Choice:
        def find_fault() -> str | None:
            self._device = Device(backend_for(allocation.gpu), self.metrics, self._settings.cuda_graphs)
            return self._device.fault()

        return devices.choose("inference.device", self._settings.device, allocation, find_fault)

    def _adopt(self, choice: devices.Choice) -> None:
        self.choice = choice
        if not choice.on_gpu:
            self._device = Device(backend_for(None), self.metrics)
        devices.announce(choice, self.metrics)

    @property
    def workers(self) -> int:
        return workers_for(self._settings, self._allocation, self.choice.on_gpu)

    def serving_seconds_taken(self) -> float:
        """By the calling thread so far: its time on the device's thread, and its share of the cores."""
        cores = 1 if LOADS_HOLD_THE_GIL else self._allocation.threads
        return self._device.seconds_used() + time.thread_time() / cores

    def _first_mode(self, file: Path, reference: Model, rules: Rules) -> Mode:
        mode = mode_for(self._settings, self._allocation.gpu_bytes * self.choice.on_gpu, rules.own_model)
        mode = mode._replace(swapped=rules.swapped, max_batch=min(mode.max_batch, rules.max_batch or 2**31))
        if rules.alone:
            return mode._replace(alone=True, padding=False, cuda_graphs=False)
        if self.choice.on_gpu:
            return fitted(mode, file, reference, self._device) if self._settings.max_batch == "auto" else mode
        # A model with lists is quick, but makes so much of each row that more would fall out of the cache.
        if rules.own_model and self._settings.max_batch == "auto" and not reference.has_lists:
            batch = _quickest_cpu_batch(reference)
            mode = mode._replace(max_batch=min(batch, rules.max_batch or batch))
        if rules.has_typical_rows and self.precision == "auto" and _is_int8_quicker(file, reference):
            return mode._replace(precision="int8")
        return mode

    def load(
        self,
        name: str,
        version: int,
        file: Path,
        reference: Model,
        rules: Rules,
        positions: Positions | None = None,
    ) -> Loaded:
        """`positions` are for a game's model that carries none."""
        with self._one_at_a_time:
            try:
                return self._load(name, version, file, reference, rules, positions)
            except ModelError as error:
                if not self.choice.on_gpu:
                    raise
                why = f"{self.choice.device} cannot run {name}: {error}"
                if self.first_loads or self._settings.device != "auto":
                    # Without a first version no game is played, and so no other version comes.
                    if isinstance(error, DeviceLost) or (rules.own_model and name not in self._last):
                        remedy = (
                            "Run `playmesh doctor`, raise inference.memory_gb, or set inference.device=cpu"
                        )
                        raise PlaymeshError(f"{why}. {remedy}") from None
                    raise
            self._adopt(devices.Choice(devices.CPU, "gpu_failed", why))
            return self._load(name, version, file, reference, rules, positions)

    def _load(
        self, name: str, version: int, file: Path, reference: Model, rules: Rules, positions: Positions | None
    ) -> Loaded:
        earlier = self._last.get(name)
        size = reference.metadata.get(SIZE) if rules.own_model else None
        last = earlier if earlier and (earlier.rules, earlier.size) == (rules, size) else None
        asked = last.next_mode if last else self._first_mode(file, reference, rules)
        loaded = checked.load(
            file, reference, asked, self._device, earlier.built if earlier else {}, positions
        )
        reported = last.reported if last else frozenset()
        self._last[name] = _Last(
            rules, reported | {loaded.mode}, loaded.next_mode, loaded.built, loaded.on_cpu, size
        )
        self.first_loads += last is None
        if loaded.on_cpu and (not earlier or loaded.on_cpu != earlier.on_cpu):
            nodes = ", ".join(f"{count} x {operator}" for operator, count in loaded.on_cpu.items())
            log.warning(
                "%s leaves nodes of %s to the CPU, which slows it: %s", self.choice.device, name, nodes
            )
        if loaded.mode not in reported:
            self._report_change(name, version, asked, loaded)
        for option in OPTIONS:
            self.metrics.options.labels(option).set(option in loaded.mode.options())
        self.metrics.cpu_nodes.set(sum(loaded.on_cpu.values()))
        return loaded

    def forget(self, name: str) -> None:
        """The model is no longer in the repository."""
        with self._one_at_a_time:
            self._last.pop(name, None)

    def _report_change(self, name: str, version: int, asked: Mode, loaded: Loaded) -> None:
        mode = loaded.mode
        if mode.max_batch < asked.max_batch:
            warn_of_memory(name, mode.max_batch)
            self.metrics.out_of_memory.inc()
        if loaded.fault and (lost := " and ".join(loaded.lost)):
            until = "until a version passes" if loaded.next_mode != mode else f"from version {version} on"
            log.warning("turning off %s for %s %s: %s", lost, name, until, loaded.fault)
        if not mode.alone:
            how = ", ".join(dict.fromkeys([mode.precision, *mode.options()]))
            log.info("%s runs in batches of up to %d, with %s", name, mode.max_batch, how)
