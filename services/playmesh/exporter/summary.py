"""What the exporter keeps of a run: a summary of its whole life, and points of its history."""

import time
from typing import Any

from playmesh.runtime import machine
from playmesh.runtime.config import Config
from playmesh.runtime.metrics import Totals
from playmesh.runtime.pulse import Pulse
from playmesh.store import standings
from playmesh.store.history import Point


def summarise(config: Config, totals: Totals) -> dict[str, Any]:
    run, arena = config.run, standings.read(config.run)
    listing, versions = run.chunks.listing(), run.models.versions(config.settings.game.short_name)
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


def point_of(pulse: Pulse, totals: Totals, span: float) -> Point:
    means = {name: value for name, value in pulse._asdict().items() if isinstance(value, int | float)}
    means |= {f"{service}_memory_mb": size for service, size in pulse.memory_mb.items()}
    return Point(
        time=time.time(),
        seconds=totals.get("playmesh_run_seconds_total"),
        games=int(totals.get("playmesh_selfplay_games_total")),
        span=span,
        means={**means, **pulse.learning, "memory_mb": sum(pulse.memory_mb.values())},
    )
