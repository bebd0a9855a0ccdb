"""Runs the benchmark's parts in turn, and prints the result."""

import json
import logging
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from playmesh.config.sources import Options
from playmesh.hardware import adapters, machine, placement
from playmesh.launch import lifetime
from playmesh.models import resources
from playmesh.models.loader import mode_for
from playmesh.models.local import LocalEvaluator, finish
from playmesh.selfplay.cohort import Cohort
from playmesh.selfplay.service import options_of
from playmesh.telemetry import logs
from playmesh.telemetry.activity import Activity
from playmesh.tuning import model_benchmark, trial_mesh
from playmesh.tuning.bench import baselines
from playmesh.tuning.bench.ceiling import Arrangement, Ceiling
from playmesh.tuning.workload import Workload, asked_for, fresh_model, real_positions

log = logging.getLogger(__name__)

ROUNDS = 3
WARM_SECONDS, SAMPLE_GAMES, SAMPLE_SECONDS = 40, 16, 20
NAIVE_WORKERS = 4
GPU_TARGET = 0.7
# Blob's workload, where the user's settings are silent.
REFERENCE: dict[str, Any] = {
    "network.name": "blobnet-small",
    "search.worlds": 3,
    "search.simulations": 30,
    "search.candidates": 0,
}


def _workload(options: Options, folder: Path) -> Workload:
    asked = asked_for(options, folder / "none")
    resources.plan(asked.settings)
    reference = REFERENCE if asked.settings.game.name == "blob" and not asked.run.has_begun() else {}
    values = asked.settings.flat() | {
        key: value for key, value in reference.items() if key not in asked.chosen
    }
    values["selfplay.cache_mb"] = 0  # the ceiling and the baselines have none
    game = asked.game()
    return Workload(
        values,
        fresh_model(
            game, values["network.name"], values["trainer.seed"], folder, asked.settings.network.options
        ),
        asked,
    )


def _take_turns(mesh: trial_mesh.Mesh, seconds: float) -> tuple[list[Activity], list[float], Arrangement]:
    """The mesh's stretches, and the ceiling after each."""
    settings, cards = mesh.settings, mesh.gpus_in_use()
    game, allocation = mesh.game(), mesh.plan.inference[0]
    file, rows = mesh.run.models.file(game.name, 1), game.encode(real_positions(game))
    activities, ceilings = [], []
    mesh.pause()
    # Where CUDA has failed, the mesh is on the same card's adapter.
    same_card = [allocation.gpu, *adapters.on_card(allocation.gpu)] if allocation.gpu else []
    gpu = next((gpu for gpu in same_card if gpu.name in cards), None)
    with model_benchmark.on(gpu) as process:
        log.info("finding the best arrangement for ONNX Runtime alone")
        mode = mode_for(settings.inference, allocation.gpu_bytes if gpu else 0)
        mode = process.call(model_benchmark.working, file, mode, settings.inference.max_batch == "auto")
        ceiling = Ceiling(process, file, mode, rows)
        for number in range(1, ROUNDS + 1):
            mesh.resume()
            activities.append(mesh.measure(seconds))
            mesh.pause()
            top, arrangement = ceiling.measure(seconds)
            ceilings.append(top * (len(cards) or 1))
            rates = (activities[-1].evaluations_per_second, ceilings[-1])
            log.info("round %d of %d: mesh %.0f, ceiling %.0f evaluations/s", number, ROUNDS, *rates)
    return activities, ceilings, arrangement


def _evaluations_in_a_game(mesh: trial_mesh.Mesh) -> float | None:
    """None if even a few games take too long."""
    game, settings = mesh.game(), mesh.settings
    model = baselines.Stoppable(LocalEvaluator.load(game, mesh.run.models, 1).on_all_cores(), SAMPLE_SECONDS)
    cohort = Cohort(game, model, SAMPLE_GAMES, np.random.default_rng(0), options_of(settings, game))
    try:
        finish(cohort.play_once(settings.search.plan(settings.method_for(game))))
    except TimeoutError:
        return None
    return cohort.search.cost.rows / SAMPLE_GAMES


def _baselines(workload: Workload, games: int, seconds: float) -> dict[str, float]:
    cores, rates = machine.cores(), {}
    with trial_mesh.started(workload, ["inference"]) as server:
        for name, baseline in {
            "baseline": baselines.Baseline(baselines.own_torch_network, cores, 1),
            "naive_server": baselines.Baseline(baselines.naive_client, NAIVE_WORKERS, 1),
            "unbatched": baselines.Baseline(baselines.own_onnx_model_unbatched, cores, 1),
            "in_process": baselines.Baseline(
                baselines.own_onnx_model, cores, max(games // placement.COHORTS, 1)
            ),
        }.items():
            log.info("measuring: %s", name.replace("_", " "))
            rates[name] = baselines.evaluations_per_second(baseline, server.options, seconds)
    return rates


def measure(workload: Workload, seconds: float, quick: bool = False) -> dict[str, Any]:
    with trial_mesh.started(workload) as mesh:
        log.info(
            "warming up the mesh until games are ending, or for %.0f s",
            limit := 2 * seconds if quick else WARM_SECONDS,
        )
        is_warm = mesh.warm_up(limit)
        settings, plan, devices = mesh.settings, mesh.plan, mesh.gpus_in_use() or ["cpu"]
        activities, ceilings, arrangement = _take_turns(mesh, seconds)
        rates = [max(activity.evaluations_per_second, 1e-9) for activity in activities]
        each_game = speed = None
        if finished := is_warm * sum(activity.games_per_minute for activity in activities) / 60:
            each_game, speed = sum(rates) / finished, median(a.games_per_minute for a in activities)
        elif not quick:  # until the first games have ended, fewer end than begin
            log.info("playing a few whole games, since the mesh's have not ended")
            each_game = _evaluations_in_a_game(mesh)
            speed = each_game and 60 * median(rates) / each_game
    others = {} if quick else _baselines(workload, plan.games, seconds)
    busy = [activity.gpu_utilization for activity in activities if activity.gpu_utilization is not None]
    return {
        "kind": "bench",
        **{
            field: median(getattr(activity, field) for activity in activities)
            for field in ("evaluations_per_second", "mean_batch", "queue_ms", "request_ms")
        },
        "games_per_minute": speed,
        "games_are_estimated": bool(speed and not finished),
        "selfplay_memory_mb": activities[-1].memory_mb["selfplay"] / plan.selfplay_processes,
        "evaluations_per_game": each_game,
        "speedup_over_baseline": None if quick else median(rates) / others["baseline"],
        "share_of_ceiling": median(rate / top for rate, top in zip(rates, ceilings, strict=True)),
        "gpu_utilization": median(busy) if busy else None,
        "stage_cpu_microseconds": {
            stage: median(
                1e6 * p.stage_cores.get(stage, 0) / rate for p, rate in zip(activities, rates, strict=True)
            )
            for stage in ("search", "encode", "model", "store", "other")
        },
        "evaluations_per_second_of": {**others, "mesh": median(rates), "ceiling": median(ceilings)},
        "ceiling_arrangement": str(arrangement),
        "workload": (
            f"{settings.game.name} with {settings.network.name}, {settings.search.worlds} worlds x "
            f"{settings.search.simulations} simulations, {plan.selfplay_processes} x {plan.games} games, "
            f"on {', '.join(devices)} with {machine.cores()} cores"
        ),
    }


def show(result: dict[str, Any]) -> None:
    console, rates = Console(highlight=False, markup=False), result["evaluations_per_second_of"]
    table = Table("", "evaluations/s", "x baseline", "of ceiling", box=None)
    for column in table.columns[1:]:
        column.justify = "right"
    for name, rate in rates.items():
        table.add_row(
            name.replace("_", " "),
            f"{rate:,.0f}",
            f"{rate / rates['baseline']:.1f}" if "baseline" in rates else "",
            f"{rate / rates['ceiling']:.0%}",
        )
    stages = ", ".join(f"{stage} {time:.2f}" for stage, time in result["stage_cpu_microseconds"].items())
    console.print(result["workload"], "", table, "", sep="\n", soft_wrap=True)
    if result["evaluations_per_game"]:
        how = f", from the evaluations in {SAMPLE_GAMES} games" * result["games_are_estimated"]
        print(f"games/min             {result['games_per_minute']:,.0f}{how}")
        print(f"evaluations per game  {result['evaluations_per_game']:,.0f}")
    else:
        print("games/min             not known, since too few games have ended")
    print(f"mean batch            {result['mean_batch']:.0f}")
    print(
        f"share of ceiling      {result['share_of_ceiling']:.0%} "
        f"(median of the rounds; the ceiling at {result['ceiling_arrangement']})"
    )
    print(f"CPU us per evaluation {stages}")
    print(f"ms per request        {result['request_ms']:.1f}, of which queue {result['queue_ms']:.1f}")
    print(f"self-play memory      {result['selfplay_memory_mb']:.0f} MB a process")
    if (busy := result["gpu_utilization"]) is not None:
        print(f"GPU utilisation       {busy:.0%}, against a target of {GPU_TARGET:.0%}")


def main(options: Options, seconds: float, quick: bool, as_json: bool) -> None:
    logs.to_stderr("bench")
    lifetime.on_stop(lambda: sys.exit(1))  # by way of the clean-up below: the services may be paused
    lifetime.suspend_with_children()
    with tempfile.TemporaryDirectory(prefix="playmesh-bench-") as folder:
        result = measure(_workload(options, Path(folder)), seconds, quick)
    if as_json:
        print(json.dumps(result))
    else:
        show(result)
