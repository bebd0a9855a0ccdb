"""`playmesh compare`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from playmesh.config import sources
from playmesh.config.sources import Options
from playmesh.errors import InputError
from playmesh.matches.contest import Result, budget
from playmesh.models import versions
from playmesh.reports import charts, page
from playmesh.reports.page import Section, Table
from playmesh.stats import intervals, trend
from playmesh.store.summary import RunSummary, shown
from playmesh.studies.ladder import Entrant, Ladder
from playmesh.telemetry.activity import STAGE_NAMES

MAX_RUNS = 8


def _head_to_head(ladder: Ladder, first: RunSummary, other: RunSummary, simulations: int) -> Result | str:
    """The other run's latest version, against a table of the first's; or why they cannot play."""
    if other.config.settings.game.short_name != first.config.settings.game.short_name:
        return "they play different games"
    ours, theirs = (Entrant(run.config.run.path, "latest") for run in (other, first))
    try:
        judge = ladder.source(theirs.run)
    except InputError:  # the game has been changed since, perhaps for the other run
        if not versions.other_rules(first.config.run, other.config.run):
            raise
        judge = ladder.source(ours.run)
    try:
        return ladder.play(judge, ours, theirs, simulations)
    except InputError as error:
        return str(error)


def _verdict(first: str, other: str, match: Result | str) -> str:
    if isinstance(match, str):
        return f"{other} cannot play {first}: {match}."
    margin = intervals.number(match.margin, match.margin_ci95)
    result = (
        f"version {match.version} ({budget(match.simulations)}) scores "
        f"{intervals.share(match.score, match.score_ci95)} against version {match.opponent_version} "
        f"({budget(match.opponent_simulations or 0)}), with {margin} "
        f"points a game, over {match.games:,} games{' before an interrupt' * match.interrupted}"
    )
    if match.caveat:
        return f"{other} against {first}: {result}. {match.caveat}"
    if abs(match.score - 0.5) <= match.score_ci95:
        return f"{other} and {first} cannot be told apart: {result}."
    return f"{other} is {'stronger' if match.score > 0.5 else 'weaker'} than {first}: {result}."


def _strength(run: RunSummary) -> str:
    """The arena's last trial may be of a version long past."""
    trial = run.last_trial
    return f"{trend.rating(trial)}, at version {trial.version} of {run.latest}" if trial else "-"


def _tables(runs: Sequence[RunSummary], differing: dict[str, list[Any]]) -> list[Table]:
    names, figures = [run.name for run in runs], [run.figures() for run in runs]

    def side_by_side(title: str, columns: Sequence[Any], labels: dict[str, str]) -> Table:
        rows = [[label, *(shown(column.get(key)) for column in columns)] for key, label in labels.items()]
        return Table(title, ["", *names], [row for row in rows if set(row[1:]) != {"-"}])

    labels = {key: label for key, label in runs[0].figure_names().items() if key != "rating"}
    general = side_by_side("Figures", figures, labels)
    peaks = [run.history.peak_memory_mb for run in runs]
    services = {service: service for peak in peaks for service in sorted(peak) if service != "all"}
    return [
        Table(
            "Settings that differ",
            ["", *names],
            [[key, *map(str, values)] for key, values in differing.items()],
        ),
        general._replace(
            rows=[*general.rows, *[["strength", *map(_strength, runs)]] * any(r.trials for r in runs)]
        ),
        side_by_side(
            "CPU microseconds per evaluation", [run.stage_microseconds() for run in runs], STAGE_NAMES
        ),
        side_by_side("Peak memory, MB", peaks, services),
    ]


def main(
    paths: Sequence[Path],
    out: Path,
    games: int,
    seed: int,
    as_json: bool,
    budgets: tuple[int, int] = (0, 0),
    options: Options | None = None,
) -> None:
    """`budgets` are the simulations of each other run, and of the first."""
    if not 2 <= len(paths) <= MAX_RUNS:
        raise InputError(f"give from 2 to {MAX_RUNS} run directories")
    page.check_replaceable(out)
    runs = [RunSummary.read(path) for path in paths]
    if len({run.name for run in runs}) < len(runs):
        runs = [run._replace(name=f"{run.name} ({number})") for number, run in enumerate(runs, 1)]
    settings = [run.config.settings.flat() for run in runs]
    columns = {key: [values.get(key) for values in settings] for keys in settings for key in keys}
    differing = {key: values for key, values in columns.items() if any(v != values[0] for v in values)}
    ladder, played = (
        Ladder(games, budgets[0], seed, sources.asked(options or Options())),
        dict[str, Result | str](),
    )
    is_interrupted = False
    for run in runs[1:]:
        match = (
            "an earlier match was interrupted"
            if is_interrupted
            else _head_to_head(ladder, runs[0], run, budgets[1])
        )
        played[run.name], is_interrupted = match, is_interrupted or getattr(match, "interrupted", False)
    verdicts, tables = (
        [_verdict(runs[0].name, name, match) for name, match in played.items()],
        _tables(runs, differing),
    )
    rules = {run.name: versions.other_rules(runs[0].config.run, run.config.run) for run in runs[1:]}
    rules = {name: sentence for name, sentence in rules.items() if sentence}
    verdicts += rules.values()
    sections = [
        Section("Head to head", " ".join(verdicts), (), [table for table in tables if table.rows]),
        Section("Learning", "By time spent running.", charts.learning(runs)),
        Section(
            "Speed", "Comparable only if the runs had the same machine to themselves.", charts.speed(runs)
        ),
    ]
    title = " against ".join(run.name for run in runs)
    page.write(out, title, "Each run's latest network plays the first run's.", {}, sections)
    if as_json:
        described = [
            {"run": run.name, **run.figures(), "stage_cpu_microseconds": run.stage_microseconds()}
            for run in runs
        ]
        matches = {name: {"error": m} if isinstance(m, str) else asdict(m) for name, m in played.items()}
        differences = {"differing_settings": differing, "differing_rules": rules}
        print(json.dumps({"runs": described, **differences, "head_to_head": matches}))
    else:
        page.print_tables(tables)
        print(*verdicts, f"The curves are in {out}", sep="\n")
    if is_interrupted:
        raise KeyboardInterrupt
