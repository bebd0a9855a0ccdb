"""`playmesh report`."""

from collections.abc import Sequence
from pathlib import Path

from playmesh.config.sources import Options
from playmesh.reports import charts, page, results
from playmesh.reports.page import Section, Table
from playmesh.stats import trend
from playmesh.store import guesses, run_config
from playmesh.store.summary import RunSummary, shown
from playmesh.telemetry.activity import STAGE_NAMES


def is_it_learning(run: RunSummary) -> str:
    level = [
        f"Version {trial.version} has {trend.rating(trial)}."
        + f" It has gained {trend.gain(trial)}." * bool(trial.gain)
        for trial in run.trials[-1:]
    ]
    return " ".join([trend.of(run.trials).sentence, *level, guesses.sentence(run.config.run)]).strip()


def _how_fast(run: RunSummary) -> str:
    if not (stages := run.stage_microseconds()):
        return "No position has been evaluated yet."
    stage, cost = next(iter(stages.items()))
    held = run.totals.get("playmesh_selfplay_wait_seconds_total")
    return (
        f"The largest part of the CPU time, {cost / sum(stages.values()):.0%}, "
        f"went to {STAGE_NAMES.get(stage, stage)}. "
        f"Self-play's processes waited {held:,.0f} s for the trainer."
    )


def _sections(run: RunSummary) -> list[Section]:
    values, chosen = run.config.settings.flat(), run.config.chosen
    machine = [
        (key.replace("_", " "), "; ".join(value) or "none" if isinstance(value, list) else value)
        for key, value in run.machine.items()
    ]
    settings = [
        Table(
            title,
            ("setting", "value"),
            [(key, value) for key, value in values.items() if (key in chosen) == own],
        )
        for title, own in (("Set for this run", True), ("Left at their defaults", False))
    ]
    return [
        Section("Is it learning?", is_it_learning(run), charts.learning([run])),
        Section("How fast is it?", _how_fast(run), charts.speed([run])),
        Section(
            "Settings and hardware",
            "As of the run's last start.",
            (),
            [settings[0], Table("Machine", (), machine), settings[1]],
        ),
    ]


def main(options: Options, out: Path, result_files: Sequence[Path]) -> None:
    """With results, a run is shown only if it is named."""
    page.check_replaceable(out)
    measured = [results.section(path) for path in result_files]
    if measured and not (options.run_dir or options.game):
        page.write(out, "Measurements", "Of playmesh's speed on one machine.", {}, measured)
    else:
        run = RunSummary.read(run_config.existing(options, import_game=False).run.path)
        settings, figures = run.config.settings, run.figures()
        game = settings.game.short_name
        subtitle = f"The network {settings.network.name}, learning {game} by playing against itself."
        headline = {meaning: shown(figures[name]) for name, meaning in run.figure_names().items()}
        page.write(out, run.name, subtitle, headline, [*_sections(run), *measured])
    print(out)
