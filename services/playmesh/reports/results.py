"""The saved JSON of `tune` and `bench`, as sections of a report."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from playmesh.errors import InputError
from playmesh.reports.chart import Bars, Chart, Line, Lines
from playmesh.reports.page import Section
from playmesh.telemetry.activity import STAGE_NAMES

MAX_BYTES = 2**20
RATE = "rows_per_second"


def section(path: Path) -> Section:
    try:
        with path.open("rb") as file:
            result = json.loads(file.read(MAX_BYTES))
        return {"tune": _tune, "bench": _bench}[result["kind"]](result)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f"{path} is not the output of `playmesh tune --json` or `playmesh bench --json`"
        ) from None


def _line(steps: list[dict[str, Any]], x: str, y: str = RATE) -> Line:
    return Line([float(step[x]) for step in steps], [float(step[y]) for step in steps])


def _numbers(values: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    return {"": {name.replace("_", " "): float(value) for name, value in values.items()}}


def _tune(result: Mapping[str, Any]) -> Section:
    devices = result["devices"]
    precisions = {
        f"{device} {name} ({found['same_move']:.1%})": found[RATE]
        for device, measured in devices.items()
        for name, found in measured["precisions"].items()
        if RATE in found
    }
    charts: list[Chart] = [
        Lines(
            "The model alone: speed",
            "Where a line flattens, larger batches gain nothing.",
            "positions/s",
            {device: _line(found["batches"], "batch") for device, found in devices.items()},
            "positions in a batch",
        ),
        Lines(
            "The model alone: latency",
            "The time that one call takes.",
            "ms",
            {device: _line(found["batches"], "batch", "latency_ms") for device, found in devices.items()},
            "positions in a batch",
        ),
        Bars(
            "Precisions", "In brackets: how often it picks fp32's move.", "positions/s", _numbers(precisions)
        ),
        Lines(
            "Games at once",
            "The whole mesh, without training.",
            "evaluations/s",
            {"": _line(result["games"], "value")},
            "games in each self-play process",
        ),
        Lines(
            "Scaling",
            "Measured until more processes stop helping.",
            "evaluations/s",
            {name: _line(result[f"{name}_processes"], "count") for name in ("selfplay", "inference")},
            "processes",
        ),
        Bars("Settings compared", "Measured in turns.", "evaluations/s", _numbers(result["comparison"])),
    ]
    text = f"{result['workload']}. {result['verdict']} {result['training']['bottleneck']['sentence']}"
    return Section("Tuning", text, charts)


def _bench(result: Mapping[str, Any]) -> Section:
    stages = {STAGE_NAMES.get(stage, stage): cost for stage, cost in result["stage_cpu_microseconds"].items()}
    charts: list[Chart] = [
        Bars(
            "The mesh beside other designs",
            "The baseline has a network in each worker. The ceiling is the network alone, "
            "with no games to play.",
            "evaluations/s",
            _numbers(result["evaluations_per_second_of"]),
        ),
        Bars(
            "Where the time goes", "CPU time in each stage.", "microseconds per evaluation", _numbers(stages)
        ),
    ]
    games, speedup = result["games_per_minute"], result["speedup_over_baseline"]  # `--quick` may have neither
    text = (
        f"{result['workload']}: "
        + (f"{games:,.0f} games a minute, " if games else "")
        + (f"{speedup:.0f} times the baseline and " if speedup else "")
        + f"{result['share_of_ceiling']:.0%} of the ceiling."
    )
    return Section("Benchmark", text, charts)
