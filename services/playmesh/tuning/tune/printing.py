"""The result of `tune`, for people."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

RATE = "rows_per_second"
NO_TIME = "no time was left"


def show(result: Mapping[str, Any]) -> None:
    console = Console(highlight=False, markup=False)

    def say(text: str = "") -> None:
        console.print(text, soft_wrap=True)

    def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        grid = Table(*heads, box=None)
        for column in grid.columns:
            column.justify = "right"
        for row in rows:
            grid.add_row(*row)
        if grid.row_count:
            console.print(grid, "")

    def scaling(what: str, unit: str, steps: Sequence[Mapping[str, Any]]) -> None:
        shares = ("" if step["efficiency"] is None else f"{step['efficiency']:.0%}" for step in steps)
        rows = ((str(s["count"]), f"{s[RATE]:,.0f}", share) for s, share in zip(steps, shares, strict=True))
        table((what, unit, "efficiency of the step"), rows if len(steps) > 1 else ())

    say(f"{result['workload']} ({result['weights']}), on {result['hardware']['cores']} cores\n")
    for device, found in result["devices"].items():
        say(f"The model alone on {device}. It reaches 90% of its best speed at {found['knee']} rows a batch.")
        table(
            ("batch", "rows/s", "ms a call"),
            ((str(b["batch"]), f"{b[RATE]:,.0f}", f"{b['latency_ms']:.2f}") for b in found["batches"]),
        )
        table(
            ("precision", "rows/s", f"same move as fp32, in {found['positions']:,} positions"),
            (
                (name, "", p["fault"]) if "fault" in p else (name, f"{p[RATE]:,.0f}", f"{p['same_move']:.1%}")
                for name, p in found["precisions"].items()
            ),
        )
        scaling("threads", "rows/s", found["threads"])
    say(f"{result['verdict']}\n")

    say("The mesh, without training.")
    if result["single_process"]:
        say(f"With one self-play process and one device: {result['single_process']:,.0f} evaluations/s.")
    scaling("self-play processes", "evaluations/s", result["selfplay_processes"])
    scaling("inference processes", "evaluations/s", result["inference_processes"])
    table(
        ("games at once", "evaluations/s"), ((f"{g['value']:,}", f"{g[RATE]:,.0f}") for g in result["games"])
    )
    for skipped in result["skipped"]:
        say(f"Not measured: {skipped}")
    compared = result["comparison"]
    table(
        ("settings", "evaluations/s", "of tuned"),
        (
            (name, f"{compared[name]:,.0f}", f"{compared[name] / max(compared['tuned'], 1):.0%}")
            for name in ("yours", "defaults", "tuned")
        ),
    )

    training, request = result["training"], result["request"]
    say(f"With training on: {training['games_per_minute']:,.0f} games/min.")
    say(f"Bottleneck: {training['bottleneck']['name']}. {training['bottleneck']['sentence']}")
    time = "a time that is unknown, since too few games ended"
    if minutes := request["minutes"]:
        time = f"{minutes // 60}:{minutes % 60:02}:00 of wall time"
    say(
        f"For {request['games']:,} games, ask for {request['cores']} cores, "
        f"{request['memory_gb']} GB of memory, {request['gpus']} GPUs and {time}.\n"
    )
    changed = [
        f"{key} = {value}" for key, value in result["settings"].items() if value != result["defaults"][key]
    ]
    say(
        f"The quickest has {', '.join(changed)}."
        if changed
        else "Nothing that was measured beat the defaults."
    )
    if any(skipped.endswith(NO_TIME) for skipped in result["skipped"]):
        say("Some trials did not fit in the time; more --seconds would let them run.")
    run_dir = ["--run-dir", result["run_dir"]] if result["run_dir"] else []
    say(f"Use the settings with: {shlex.join(['playmesh', 'up', *run_dir, '--config', result['out']])}")
