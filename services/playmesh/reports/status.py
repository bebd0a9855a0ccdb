"""`playmesh status`."""

import contextlib
import json
import shutil
import time
from collections import deque
from typing import Any, NamedTuple

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from playmesh.stats import trend
from playmesh.stats.results import Trial
from playmesh.store import guesses, metric_files
from playmesh.store.run_config import Config
from playmesh.store.summary import RunSummary
from playmesh.telemetry import snapshots
from playmesh.telemetry.activity import Activity, bottleneck

FIRST_SECONDS = 3  # watched before anything is shown
WINDOW_SECONDS = 20  # that the live view averages over

Snapshots = dict[str, dict[str, Any]]


def summary(config: Config, now: Snapshots) -> RunSummary:
    return RunSummary.of(config, snapshots.add_up(now.values()))


def status(run: RunSummary, before: Snapshots, after: Snapshots) -> dict[str, Any]:
    config, totals = run.config, run.totals
    running = any(map(snapshots.is_live, after.values()))
    activity = Activity.of(snapshots.rates(before, after))
    return {
        "run": run.name,
        "game": config.settings.game.short_name,
        "running": running,
        "seconds": run.seconds,
        "games": run.games,
        "imported": guesses.sentence(config.run),
        "stalled_games": int(totals.get("playmesh_selfplay_stalled_games_total")),
        "latest_version": run.latest,
        "served_version": int(totals.get("playmesh_model_version")) or None,
        "strength": run.last_trial and run.last_trial.model_dump(),
        "trend": trend.of(run.trials)._asdict(),
        "disk_free_gb": shutil.disk_usage(config.run.path).free / 1e9,
        "bottleneck": bottleneck(activity)._asdict() if running else None,
        **activity._asdict(),
        "model_age_seconds": totals.get("playmesh_model_age_seconds"),
        "pool_memory_mb": {k: v / 1e6 for k, v in totals.by_label("playmesh_memory_bytes", "pool").items()},
        "devices": {
            service: sorted(totals.by_label("playmesh_device", "device", service=service))
            for service in ("inference", "trainer")
        },
        "errors": {
            f"{service} {code}": int(count)
            for service in ("inference", "agent")
            for code, count in totals.by_label(f"playmesh_{service}_errors_total", "code").items()
            if count
        },
    }


def _listed(values: dict[str, float], form: str) -> str:
    return ", ".join(f"{name} {value:{form}}" for name, value in sorted(values.items(), key=lambda v: -v[1]))


def _strength(found: dict[str, Any] | None) -> dict[str, str]:
    if found is None:
        return {"strength": "not measured yet"}
    trial = Trial.model_validate(found)
    level = f"{trend.rating(trial)}, at version {trial.version}"
    return {"strength": level, "gain": trend.gain(trial), "margins": trend.margins(trial)}


def _while_running(now: dict[str, Any]) -> dict[str, str]:
    gpu = "" if now["gpu_utilization"] is None else f", GPU {now['gpu_utilization']:.0%}"
    where = ", ".join(f"{service} on {'+'.join(on)}" for service, on in now["devices"].items() if on)
    ratio = (
        now["trained_positions_per_second"] / now["fresh_positions_per_second"]
        if now["fresh_positions_per_second"]
        else 0
    )
    return {
        "speed": "{games_per_minute:,.0f} games/min, {evaluations_per_second:,.0f} evaluations/s".format_map(
            now
        ),
        "mean batch": f"{now['mean_batch']:.0f} rows",
        "latency": "p99 {request_p99_ms:.1f} ms; mean {request_ms:.1f}, of which queue {queue_ms:.1f}; "
        "a model call {compute_ms:.1f}".format_map(now),
        "busy": f"cores {now['cpu_utilization']:.0%}, model {now['model_utilization']:.0%}{gpu} ({where})",
        "cores by stage": _listed({k: v for k, v in now["stage_cores"].items() if v >= 0.005}, ".2f"),
        "training": f"{now['trained_positions_per_second']:,.0f} positions/s, "
        f"{ratio:.1f} for each fresh one; the served model is {now['model_age_seconds']:.0f} s old",
        "losses": ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in now["losses"].items()),
        "memory, MB": _listed({k: v for k, v in now["pool_memory_mb"].items() if k != "none"}, ",.0f"),
        "processes": _listed(now["processes"], ".0f"),
    }


class Described(NamedTuple):
    title: str
    sentences: list[str]
    lines: dict[str, str]


def described(now: dict[str, Any]) -> Described:
    minutes, seconds = divmod(int(now["seconds"]), 60)
    title = (
        f"{now['run']}: "
        f"{now['games']:,} games of {now['game']} in {minutes // 60}:{minutes % 60:02}:{seconds:02}, "
        f"version {now['served_version'] or now['latest_version'] or 'none'}"
    )
    lines = _strength(now["strength"]) | (_while_running(now) if now["running"] else {})
    if now["imported"]:
        lines["imported"] = now["imported"]
    if now["stalled_games"]:
        lines["stalled"] = f"{now['stalled_games']:,} games reached `longest`, and were ended as draws"
    lines |= {
        "errors so far": _listed(now["errors"], ",") or "none",
        "disk": f"{now['disk_free_gb']:.1f} GB free",
    }
    stopped = "The run is stopped; `playmesh up`, with the same --game or --run-dir, resumes it."
    sentences = [now["bottleneck"]["sentence"] if now["running"] else stopped, now["trend"]["sentence"]]
    return Described(title, sentences, {name: text or "none yet" for name, text in lines.items()})


def view(now: dict[str, Any]) -> Group:
    (title, sentences, lines), table = described(now), Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    for name, text in lines.items():
        table.add_row(name, Text(text))
    return Group(Text(title, "bold"), *map(Text, sentences), Text(), table)


def main(config: Config, as_json: bool) -> None:
    reader, console = metric_files.SnapshotReader(config.run.metrics), Console()
    readings = deque([reader.read()], maxlen=WINDOW_SECONDS + 1)

    def look(seconds: float) -> dict[str, Any]:
        time.sleep(seconds)
        readings.append(reader.read())
        return status(summary(config, readings[-1]), readings[0], readings[-1])

    first = look(FIRST_SECONDS * any(not snapshot["closed"] for snapshot in readings[0].values()))
    if as_json:
        print(json.dumps(first))
    elif not console.is_terminal:
        Console(width=200).print(view(first))
    else:
        with (
            Live(view(first), console=console, auto_refresh=False) as live,
            contextlib.suppress(KeyboardInterrupt),
        ):
            while True:
                live.update(view(look(1)), refresh=True)
