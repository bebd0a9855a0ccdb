"""`playmesh up`: the whole mesh, with a line of progress every few seconds."""

import logging
import math
import time

from playmesh.runtime import config, lifetime, placement, ports, security
from playmesh.runtime.metrics import SnapshotReader, Totals
from playmesh.tools.processes import Services

log = logging.getLogger(__name__)

SERVICES = ("trainer", "selfplay", "inference", "agent", "arena", "exporter")  # slowest to start first
POLL_SECONDS = 0.1
REPORT_SECONDS = 5


def main(options: config.Options, duration: float | None, until_games: int | None) -> None:
    began, signals = time.monotonic(), list[None]()
    lifetime.on_stop(lambda: signals.append(None))
    settings = config.load(options).settings
    security.check_exposure("inference.address", settings.inference.address, settings.security)
    security.check_exposure("agent.address", settings.agent.address, settings.security)
    for service in ("inference", "agent", "exporter"):
        ports.check_free(f"{service}.address", getattr(settings, service).address)
    names = placement.plan(settings).processes(SERVICES)
    _, run, _ = lifetime.join("up", options)
    with run.sole("trainer"):
        games_before = run.chunks.listing().games
    log.info(
        "%s %s", f"resuming after {games_before:,} games in" if games_before else "starting in", run.path
    )

    reader = SnapshotReader(run.metrics)
    previous, reported = reader.totals(), time.monotonic()
    uncounted = games_before - previous.get("playmesh_selfplay_games_total")
    games, deadline = games_before, began + (duration or math.inf)
    if until_games is None or games < until_games:
        with Services(names, options) as services:
            while not signals and time.monotonic() < deadline and games < (until_games or math.inf):
                services.check()
                time.sleep(POLL_SECONDS)
                due = time.monotonic() > reported + REPORT_SECONDS
                if due or until_games:
                    totals = reader.totals()
                    games = int(uncounted + totals.get("playmesh_selfplay_games_total"))
                if due:
                    log.info("%s", progress(games, previous, totals, time.monotonic() - reported))
                    previous, reported = totals, time.monotonic()
    log.info("stopped, with %s games in %s", f"{run.chunks.listing().games:,}", run.path)


def progress(games: int, before: Totals, after: Totals, seconds: float) -> str:
    def rise(name: str) -> float:
        return after.get(f"playmesh_{name}") - before.get(f"playmesh_{name}")

    def mean(histogram: str) -> float:
        return rise(f"{histogram}_sum") / max(rise(f"{histogram}_count"), 1)

    if not after.get("playmesh_selfplay_games_per_minute") and not rise("inference_batch_size_count"):
        return "waiting for the first games (the very first start also compiles the game and the search)"
    parts = [
        f"{games:,} games",
        f"{after.get('playmesh_selfplay_games_per_minute'):,.0f} games/min",
        f"mean batch {mean('inference_batch_size'):.0f}",
        f"latency {1000 * mean('inference_request_seconds'):.1f} ms",
        f"version {after.get('playmesh_model_version'):.0f}",
    ]
    if stored := rise("selfplay_stored_bytes_total"):
        parts.append(f"{stored / seconds * 86_400 / 1e9:.1f} GB/day")
    return " | ".join(parts)
