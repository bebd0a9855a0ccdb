"""`playmesh compare`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import rich.table
from rich.console import Console

from playmesh.config import released
from playmesh.errors import InputError
from playmesh.evaluation import versions
from playmesh.evaluation.evaluate import play_match
from playmesh.reports import charts, page
from playmesh.reports.page import Section, Table
from playmesh.reports.run_summary import FIGURE_NAMES, RunSummary, shown
from playmesh.store import run_config
from playmesh.telemetry.activity import STAGE_NAMES

MAX_RUNS = 8


def _head_to_head(first: RunSummary, other: RunSummary, games: int, seed: int) -> dict[str, Any]:
    """The other run's latest version, against a table of the first's. Both play as bare networks."""
    game = run_config.as_stored(first.config.run.path, import_game=True).game()
    if other.config.settings.game.short_name != game.name:
        return {"error": "they play different games"}
    try:
        challenger, holder = (versions.load(game, run.config.run, "latest") for run in (other, first))
    except InputError as error:
        return {"error": str(error)}
    return asdict(play_match(challenger, holder, games, 0, {}, seed))


def _verdict(first: str, other: str, match: dict[str, Any]) -> str:
    if "error" in match:
        return f"{other} cannot play {first}: {match['error']}."
    result = "{margin:+.2f} ±{margin_ci95:.2f} points a game, over {games:,} games".format_map(match)
    if round(abs(match["margin"]) - match["margin_ci95"], 6) <= 0:
        return f"{other} and {first} cannot be told apart: {result}."
    return f"{other} is {'stronger' if match['margin'] > 0 else 'weaker'} than {first}: {result}."


def _tables(runs: Sequence[RunSummary], differing: dict[str, list[Any]]) -> list[Table]:
    names, figures = [run.name for run in runs], [run.figures() for run in runs]

    def side_by_side(title: str, columns: Sequence[Any], labels: dict[str, str]) -> Table:
        rows = [[label, *(shown(column.get(key)) for column in columns)] for key, label in labels.items()]
        return Table(title, ["", *names], [row for row in rows if set(row[1:]) != {"-"}])

    peaks = [run.history.peak_memory_mb for run in runs]
    services = {service: service for peak in peaks for service in sorted(peak) if service != "all"}
    return [
        Table(
            "Settings that differ",
            ["", *names],
            [[key, *map(str, values)] for key, values in differing.items()],
        ),
        side_by_side("Figures", figures, FIGURE_NAMES),
        side_by_side(
            "CPU microseconds per evaluation", [run.stage_microseconds() for run in runs], STAGE_NAMES
        ),
        side_by_side("Peak memory, MB", peaks, services),
    ]


def main(paths: Sequence[Path], out: Path, games: int, seed: int, as_json: bool) -> None:
    if not 2 <= len(paths) <= MAX_RUNS:
        raise InputError(f"give from 2 to {MAX_RUNS} run directories")
    page.check_replaceable(out)
    runs = [RunSummary.read(path) for path in paths]
    if len({run.name for run in runs}) < len(runs):
        runs = [run._replace(name=f"{run.name} ({number})") for number, run in enumerate(runs, 1)]
    settings = [released.as_released(run.config.settings.flat()) for run in runs]
    columns = {key: [values.get(key) for values in settings] for keys in settings for key in keys}
    differing = {key: values for key, values in columns.items() if any(v != values[0] for v in values)}
    played = {run.name: _head_to_head(runs[0], run, games, seed) for run in runs[1:]}
    verdicts, tables = (
        [_verdict(runs[0].name, name, match) for name, match in played.items()],
        _tables(runs, differing),
    )
    sections = [
        Section("Head to head", " ".join(verdicts), (), [table for table in tables if table.rows]),
        Section("Learning", "By time spent running.", charts.learning(runs)),
        Section(
            "Speed", "Comparable only if the runs had the same machine to themselves.", charts.speed(runs)
        ),
    ]
    title = " against ".join(run.name for run in runs)
    page.write(out, title, "Each run's latest network plays the first run's, without search.", {}, sections)
    if as_json:
        described = [
            {"run": run.name, **run.figures(), "stage_cpu_microseconds": run.stage_microseconds()}
            for run in runs
        ]
        print(json.dumps({"runs": described, "differing_settings": differing, "head_to_head": played}))
        return
    console = Console(highlight=False, markup=False, emoji=False)
    for title, heads, rows in tables:
        table = rich.table.Table(title, *heads[1:], box=None)
        for row in rows or [["none"]]:
            table.add_row(*map(str, row))
        console.print(table, "")
    print(*verdicts, f"The curves are in {out}", sep="\n")
