"""What the exporter keeps of a run: a summary of its whole life, and points of its history."""

import time
from typing import Any

from playmesh.config import released, sources
from playmesh.hardware import machine
from playmesh.store import standings
from playmesh.store.history import Point
from playmesh.store.run_config import Config
from playmesh.telemetry.activity import Activity, cpu_by_stage, throughput
from playmesh.telemetry.snapshots import Totals


def summarise(config: Config, totals: Totals) -> dict[str, Any]:
    run, arena = config.run, standings.read(config.run)
    listing, versions = run.chunks.listing(), run.models.usable_versions(config.settings.game.short_name)
    return {
        "settings": sources.nested({**released.KEYS, **released.as_released(config.settings.flat())}),
        "hardware": machine.describe(),
        "software": machine.software(),
        "versions": {"latest": max(versions, default=None), "best": arena.best, "anchors": arena.anchors},
        "seconds": round(totals.get("playmesh_run_seconds_total"), 1),
        "games": listing.games,
        "positions": listing.positions,
        "throughput": throughput(totals, listing.games),
        "stage_cpu_seconds": cpu_by_stage(totals),
        "service_cpu_seconds": totals.by_label("playmesh_cpu_seconds_total", "service"),
        "strength": arena.trials[-1].model_dump() if arena.trials else None,
    }


def point_of(activity: Activity, totals: Totals, span: float) -> Point:
    means = {name: value for name, value in activity._asdict().items() if isinstance(value, int | float)}
    means |= {f"{service}_memory_mb": size for service, size in activity.memory_mb.items()}
    return Point(
        time=time.time(),
        seconds=totals.get("playmesh_run_seconds_total"),
        span=span,
        means={**means, **activity.losses, "memory_mb": sum(activity.memory_mb.values())},
    )
