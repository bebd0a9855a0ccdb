"""summary.json: a run's settings, machine, throughput and strength, over its whole life."""

from typing import Any

from playmesh.runtime import machine
from playmesh.runtime.config import Config
from playmesh.runtime.metrics import Totals
from playmesh.store import standings


def summarise(config: Config, totals: Totals) -> dict[str, Any]:
    run, arena = config.run, standings.read(config.run)
    listing, versions = run.chunks.listing(), run.models.versions(config.settings.game.name)
    seconds = totals.get("playmesh_run_seconds_total")
    rows, calls = (totals.get(f"playmesh_inference_batch_size_{part}") for part in ("sum", "count"))
    return {
        "settings": config.settings.model_dump(mode="json"),
        "hardware": machine.describe(),
        "software": machine.software(),
        "versions": {"latest": max(versions, default=None), "best": arena.best, "anchors": arena.anchors},
        "seconds": round(seconds, 1),
        "games": listing.games,
        "positions": listing.positions,
        "throughput": {
            "games_per_minute": 60 * listing.games / max(seconds, 1),
            "evaluations_per_second": rows / max(seconds, 1),
            "mean_batch": rows / max(calls, 1),
            "trained_positions_per_second": totals.get("playmesh_trainer_positions_total") / max(seconds, 1),
        },
        "stage_cpu_seconds": totals.by_label("playmesh_stage_seconds_total", "stage"),
        "service_cpu_seconds": totals.by_label("playmesh_cpu_seconds_total", "service"),
        "strength": arena.trials[-1].model_dump() if arena.trials else None,
    }
