"""Which cores and which GPU each service gets. Every process works out the same plan for itself."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from playmesh.config.settings import Settings
from playmesh.errors import InputError, PlaymeshError
from playmesh.hardware import gpus
from playmesh.hardware.gpus import Gpu, Survey

ACTING, LEARNING = "acting", "learning"
POOLS = {"inference": ACTING, "selfplay": ACTING, "agent": ACTING, "trainer": LEARNING, "arena": LEARNING}
# Shares of a card's memory. On 8 GB, the rest holds two CUDA contexts and a desktop.
INFERENCE_SHARE, TRAINER_SHARE, SOLE_SHARE = 0.25, 0.5, 0.75
COHORTS = 3  # groups of games in a self-play process, so that one searches while others wait
TREES = 32_768  # in a self-play process. Each adds a row to a message, whose cost is mostly fixed.
CPU_BATCH = 256  # rows; larger model calls fall out of the CPU's cache
MOST_FEEDERS = 16
ASSUMED_GPU_BYTES = 8 * 2**30  # for a card that reports no size


class Hardware(NamedTuple):
    cpus: Sequence[tuple[int, ...]]  # by physical core
    cores: int  # fewer than the CPUs, under a cgroup's quota
    survey: Survey  # CUDA's, which the trainer can use too
    others: Mapping[str, Callable[[], Survey]] = {}  # by provider, best first; asked only if need be


class Pool(NamedTuple):
    cpus: tuple[int, ...]
    cores: int


class Allocation(NamedTuple):
    """What one process that runs a network may use."""

    threads: int
    gpu: Gpu | None = None
    gpu_bytes: int = 0
    no_gpu: str = ""  # why it has none, though it would take one
    broken: bool = False  # whether that is a fault
    feeders: int = 1  # the trainer's threads or processes that replay games and pack batches


class Placement(NamedTuple):
    pools: dict[str, Pool]
    inference: list[Allocation]  # one for each process
    trainer: Allocation
    selfplay_processes: int
    games: int  # at once, in each

    def rows_per_request(self, settings: Settings) -> int:
        """About how many self-play sends at a time: one from each tree of a cohort."""
        return max(1, self.games // COHORTS) * settings.search.worlds

    def processes(self, services: Sequence[str]) -> list[str]:
        """Each of `services`, as many times as it should run."""
        counts = {"inference": len(self.inference), "selfplay": self.selfplay_processes}
        return [name for name in services for _ in range(counts.get(name, 1))]


def plan(settings: Settings, hardware: Hardware) -> Placement:
    acting_gpus, learning_gpus = _divide_gpus(settings, hardware)
    pools = _divide_cores(settings, hardware, bool(learning_gpus))
    cores, without = pools[ACTING].cores, _without_gpu(hardware.survey)

    count = _or(settings.inference.processes, len(acting_gpus) or 1)
    cards = list(itertools.islice(itertools.cycle(acting_gpus), count))
    inference = [without._replace(threads=max(1, cores // count))] * count
    for number, gpu in enumerate(cards):
        share = (INFERENCE_SHARE if _is_among(gpu, learning_gpus) else SOLE_SHARE) / cards.count(gpu)
        inference[number] = Allocation(
            inference[0].threads, gpu, _budget(settings.inference.memory_gb, gpu, share)
        )

    threads = pools[LEARNING].cores if settings.placement.mode == "split" else max(1, hardware.cores // 4)
    trainer = without._replace(threads=threads)
    for gpu in learning_gpus:
        share = TRAINER_SHARE if _is_among(gpu, cards) else SOLE_SHARE
        trainer = Allocation(threads, gpu, _budget(settings.trainer.memory_gb, gpu, share))
    feeders = min(max(threads, 2), pools[LEARNING].cores, MOST_FEEDERS)
    trainer = trainer._replace(feeders=feeders)

    # Without a GPU, the model needs most of the cores. Every inference process gets as many callers.
    processes = _or(settings.selfplay.processes, count * max(1, cores // (2 if cards else 4) // count))
    if settings.selfplay.processes == "all":
        processes = count * max(1, cores // count)
    games = _or(settings.selfplay.games, max(1, TREES // settings.search.worlds))
    return Placement(pools, inference, trainer, processes, games)


def _or(setting: int | str, automatic: int) -> int:
    return automatic if isinstance(setting, str) else setting


def _is_among(gpu: Gpu, others: Sequence[Gpu]) -> bool:
    """The same card, under either provider."""
    return any(gpu.uuid == other.uuid for other in others)


def _budget(gigabytes: float | str, gpu: Gpu, share: float) -> int:
    if isinstance(gigabytes, str):
        return int(share * (gpu.memory_bytes or ASSUMED_GPU_BYTES))
    return int(gigabytes * 2**30)


def _without_gpu(survey: Survey) -> Allocation:
    if taken := [gpu.name for gpu in survey.gpus if gpu.exclusive and not gpu.fault]:
        return Allocation(1, no_gpu=f"{taken[0]} is in exclusive-process mode, and the other service has it")
    faults = [f"{gpu.name}: {gpu.fault}" for gpu in survey.gpus if gpu.fault]
    return Allocation(1, no_gpu=faults[0] if faults else survey.absence, broken=survey.broken or bool(faults))


def _named(key: str, setting: str, hardware: Hardware) -> list[Gpu] | None:
    """None for `auto`."""
    if setting in ("auto", "cpu"):
        return None if setting == "auto" else []
    provider, _, digits = setting.partition(":")
    if provider != "cuda" and provider not in hardware.others:
        known = ", ".join(f"{name}:N" for name in ("cuda", *hardware.others))
        raise InputError(f"{key} = {setting!r}: must be auto, cpu, {known}")
    survey, number = hardware.survey if provider == "cuda" else hardware.others[provider](), int(digits or 0)
    if number < len(survey.gpus):
        fault = survey.gpus[number].fault
    else:
        fault = survey.absence or f"the visible GPUs are {'; '.join(map(str, survey.gpus))}"
    if fault:
        raise PlaymeshError(f"{key}={setting} cannot work: {fault}. {key}=auto takes what there is")
    return [survey.gpus[number]]


def _divide_gpus(settings: Settings, hardware: Hardware) -> tuple[list[Gpu], list[Gpu]]:
    """For inference, and for the trainer, which uses one: the largest, and of equals the last."""
    acting = _named("inference.device", settings.inference.device, hardware)
    learning = _named("trainer.device", settings.trainer.device, hardware)
    usable = [gpu for gpu in hardware.survey.gpus if not gpu.fault]
    split = settings.placement.mode == "split" and bool(usable)

    def left_by(others: Sequence[Gpu]) -> list[Gpu]:
        """Exclusive-process mode concerns CUDA alone."""
        if split:
            return [gpu for gpu in usable if not _is_among(gpu, others)]
        return [gpu for gpu in usable if not (gpu.exclusive and gpu in others)]

    if learning is None:
        # Inference has the first claim to a lone card that cannot be shared.
        claimed = usable if acting is None and len(usable) == 1 and not split else acting or ()
        learning = sorted(left_by(claimed), key=lambda gpu: gpu.memory_bytes)[-1:]
    if acting is None:
        others = (gpus.best(survey()) for survey in (() if split else hardware.others.values()))
        acting = left_by(learning) or next(filter(None, others), [])
    both_want_one = "cpu" not in (settings.inference.device, settings.trainer.device)
    if split and both_want_one and (not acting or not learning or _is_among(learning[0], acting)):
        raise InputError(
            "placement.mode=split needs one GPU for inference and another for the trainer, and both would "
            f"be on {(acting or learning)[0].name}. Use placement.mode=standard, or set trainer.device or "
            "inference.device to cpu or another GPU"
        )
    return acting, learning


def _divide_cores(settings: Settings, hardware: Hardware, learns_on_gpu: bool) -> dict[str, Pool]:
    cpus = tuple(cpu for core in hardware.cpus for cpu in core)
    if settings.placement.mode == "standard":
        return dict.fromkeys((ACTING, LEARNING), Pool(cpus, hardware.cores))
    learning = _or(settings.placement.learning_cores, max(1, hardware.cores // (4 if learns_on_gpu else 2)))
    if learning >= hardware.cores:
        raise InputError(
            f"placement.mode=split needs {learning + 1} cores, {learning} of them for learning "
            f"(placement.learning_cores), and this process may use {hardware.cores}"
        )
    # Hyperthreads of one core are neighbours in the list, so they stay in one pool where the count allows.
    cut = len(cpus) - len(cpus) * learning // hardware.cores
    return {ACTING: Pool(cpus[:cut], hardware.cores - learning), LEARNING: Pool(cpus[cut:], learning)}
