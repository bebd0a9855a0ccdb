"""What a mesh did over a stretch of time, from its metrics, and what held it back."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from playmesh.hardware.placement import ACTING
from playmesh.telemetry.snapshots import Totals

BUSY = 0.85  # of a core, a pool or the model's workers
HELD = 0.1  # of self-play's time
STAGE_NAMES = {
    "model": "the model",
    "search": "the search",
    "encode": "encoding positions",
    "other": "gRPC and other overhead",
    "store": "saving games",
    "replay": "reading games for training",
    "train": "training",
    "growth": "matches of a larger network",
    "publish": "publishing versions",
    "arena": "the arena",
    "metrics": "metrics",
}


class Activity(NamedTuple):
    games_per_minute: float
    evaluations_per_second: float
    cached_per_second: float  # evaluations that the model was spared
    simulations_per_second: float
    mean_batch: float
    request_ms: float  # this and the next two are means
    queue_ms: float
    compute_ms: float
    request_p99_ms: float
    errors_per_second: float
    trained_positions_per_second: float
    fresh_positions_per_second: float
    selfplay_wait_share: float  # of its time, for the trainer
    model_utilization: float  # the share of their time that the model's workers were computing
    cpu_utilization: float  # of the cores that self-play can use
    gpu_utilization: float | None  # of the busiest of inference's GPUs
    stage_cores: dict[str, float]
    service_cores: dict[str, float]
    memory_mb: dict[str, float]  # by service
    processes: dict[str, float]
    losses: dict[str, float]  # the trainer's last, and its entropy
    imported_positions_left: float = 0
    repeatable: bool = False

    @classmethod
    def of(cls, rates: Totals) -> "Activity":
        """From counters per second: see `snapshots.rates`."""

        def rate(name: str) -> float:
            return rates.get(f"playmesh_{name}")

        def by(label: str, name: str) -> dict[str, float]:
            return dict(rates.by_label(f"playmesh_{name}", label))

        def mean(histogram: str) -> float:
            return rate(f"inference_{histogram}_sum") / (rate(f"inference_{histogram}_count") or math.inf)

        services = by("service", "cpu_seconds_total")
        cores, processes = by("pool", "cores"), by("service", "processes")
        serving = rates.by_label("playmesh_device", "device", service="inference")
        acting = cores.get(ACTING, 1)
        apart = acting < max(cores.values(), default=0)
        used = by("pool", "cpu_seconds_total").get(ACTING, 0) if apart else sum(services.values())
        return cls(
            games_per_minute=60 * rate("selfplay_games_total"),
            evaluations_per_second=rate("inference_batch_size_sum"),
            cached_per_second=rate("selfplay_cache_hits_total"),
            simulations_per_second=rate("selfplay_simulations_total"),
            mean_batch=mean("batch_size"),
            request_ms=1000 * mean("request_seconds"),
            queue_ms=1000 * mean("queue_seconds"),
            compute_ms=1000 * mean("compute_seconds"),
            request_p99_ms=1000 * quantile(by("le", "inference_request_seconds_bucket"), 0.99),
            errors_per_second=rate("inference_errors_total") + rate("agent_errors_total"),
            trained_positions_per_second=rate("trainer_positions_total"),
            fresh_positions_per_second=rate("trainer_fresh_positions_total"),
            selfplay_wait_share=min(
                rate("selfplay_wait_seconds_total") / max(processes.get("selfplay", 1), 1), 1
            ),
            model_utilization=min(
                rate("inference_busy_seconds_total") / max(rate("inference_threads"), 1), 1
            ),
            cpu_utilization=min(used / acting, 1),
            gpu_utilization=max(
                (busy for gpu, busy in by("device", "gpu_utilization_ratio").items() if gpu in serving),
                default=None,
            ),
            stage_cores=cpu_by_stage(rates),
            service_cores=services,
            memory_mb={service: size / 1e6 for service, size in by("service", "memory_bytes").items()},
            processes=processes,
            losses=_losses(rates),
            imported_positions_left=rates.get("playmesh_trainer_imported_positions_left"),
            repeatable=bool(rate("trainer_repeatable")),
        )


def cpu_by_stage(totals: Totals) -> dict[str, float]:
    stages = dict(totals.by_label("playmesh_stage_cpu_seconds_total", "stage"))
    return stages | {"other": max(totals.get("playmesh_cpu_seconds_total") - sum(stages.values()), 0)}


def throughput(totals: Totals, games: int) -> dict[str, float]:
    """Over a run's whole life."""
    seconds = totals.get("playmesh_run_seconds_total") or math.inf
    rows, calls = (totals.get(f"playmesh_inference_batch_size_{part}") for part in ("sum", "count"))
    return {
        "games_per_minute": 60 * games / seconds,
        "evaluations_per_second": rows / seconds,
        "mean_batch": rows / max(calls, 1),
        "trained_positions_per_second": totals.get("playmesh_trainer_positions_total") / seconds,
    }


def _losses(totals: Totals) -> dict[str, float]:
    figures = {
        f"{prefix}{head}_loss": loss
        for split, prefix in (("training", ""), ("validation", "validation_"))
        for head, loss in totals.by_label("playmesh_trainer_loss", "head", split=split).items()
    }
    entropy = totals.by_label("playmesh_trainer_policy_entropy", "split")
    return figures | ({"entropy": entropy["training"]} if entropy else {})


def quantile(buckets: Mapping[str, float], share: float) -> float:
    """From cumulative counts by upper bound, interpolated as Prometheus does. 0 if there are none."""
    wanted, lower, below = share * buckets.get("+Inf", 0), 0.0, 0.0
    for upper, count in sorted((float(bound), count) for bound, count in buckets.items()):
        if count >= wanted > 0:
            return (
                lower if math.isinf(upper) else lower + (upper - lower) * (wanted - below) / (count - below)
            )
        lower, below = upper, count
    return 0.0


class Bottleneck(NamedTuple):
    name: str
    sentence: str


def bottleneck(activity: Activity) -> Bottleneck:
    def per_process(service: str, less: float = 0) -> float:
        return (activity.service_cores.get(service, 0) - less) / activity.processes[service]

    if activity.repeatable:
        return Bottleneck("turns", "Self-play and training take turns, since the run is repeatable.")
    if missing := [service for service in ("inference", "selfplay") if not activity.processes.get(service)]:
        return Bottleneck("down", f"No games are played, since {missing[0]} is not running.")
    if activity.imported_positions_left:
        return Bottleneck("trainer", "Self-play waits until the trainer has learned from the imported games.")
    if activity.selfplay_wait_share > HELD:
        return Bottleneck(
            "trainer",
            f"Self-play waits for the trainer {activity.selfplay_wait_share:.0%} of the time: "
            "give the trainer a GPU or more cores, or lower trainer.replay_ratio.",
        )
    if not (activity.evaluations_per_second or activity.model_utilization):
        return Bottleneck(
            "stalled", "No position is being evaluated: the mesh is starting, or its logs say why."
        )
    # Requests that wait longer for the model than it takes over them leave no room for more games.
    is_model = activity.model_utilization > BUSY or (
        activity.model_utilization > 0.5 and activity.queue_ms > activity.compute_ms
    )
    if activity.cpu_utilization > BUSY and activity.model_utilization <= BUSY:
        stage = max(activity.stage_cores, key=activity.stage_cores.__getitem__)
        share = activity.stage_cores[stage] / sum(activity.stage_cores.values())
        return Bottleneck(
            "cores",
            f"The cores are {activity.cpu_utilization:.0%} busy, and the largest part, {share:.0%}, "
            f"is {STAGE_NAMES.get(stage, stage)}.",
        )
    if is_model:
        return Bottleneck(
            "model",
            f"The model is computing {activity.model_utilization:.0%} of the time: "
            "only a quicker device, a smaller network or a lower precision will help.",
        )
    if per_process("inference", less=activity.stage_cores.get("model", 0)) > BUSY:
        return Bottleneck(
            "transport", "gRPC fills a core of the inference service: raise inference.processes."
        )
    if per_process("selfplay") > BUSY:
        return Bottleneck("selfplay", "Self-play cannot keep the model fed: raise selfplay.processes.")
    return Bottleneck(
        "waiting",
        "Nothing is fully busy, since self-play and the model wait for each other: "
        "raise selfplay.games, or stop whatever else is using the machine.",
    )
