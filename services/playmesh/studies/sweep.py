"""`playmesh sweep`: trains the runs, rates them, and says which differences are beyond the noise."""

import csv
import io
import itertools
import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from playmesh.config import sources
from playmesh.config.sources import Options
from playmesh.errors import InputError
from playmesh.reports import page
from playmesh.reports.chart import Line, Lines
from playmesh.reports.page import Section, Table
from playmesh.stats import intervals
from playmesh.stats.intervals import Estimate, Z
from playmesh.store import files, run_config
from playmesh.store.run import RunDirectory
from playmesh.store.summary import RunSummary, shown
from playmesh.studies import plan as plans
from playmesh.studies import training
from playmesh.studies.ladder import STAGES, Ladder, Rated
from playmesh.studies.plan import Plan, Variant

log = logging.getLogger(__name__)

PAGE, RESULTS = "sweep.html", "results.csv"
FALSE_CLAIMS = 0.05  # the chance of any, in a sweep whose variants are all as good


class Outcome(NamedTuple):
    variant: Variant
    rules: int  # variants with the same number have the same game, and so one scale
    runs: list[Rated]

    @property
    def finals(self) -> Any:
        return np.array([run.ratings[-1].mean for run in self.runs])

    @property
    def variance(self) -> float:
        """Of the mean. Seeds may agree by luck, but not more closely than their matches can show."""
        measured = np.mean([(run.error / Z) ** 2 for run in self.runs])
        return float(max(self.finals.var(ddof=1), measured, 1e-12) / len(self.runs))


def difference(one: Outcome, other: Outcome, comparisons: int) -> Estimate:
    """Welch's interval over the seeds, widened by Bonferroni's rule for the number of `comparisons`."""
    variance = one.variance + other.variance
    freedom = variance**2 / sum(side.variance**2 / (len(side.runs) - 1) for side in (one, other))
    width = stdtrit(freedom, 1 - FALSE_CLAIMS / 2 / comparisons) * variance**0.5
    return Estimate(float(one.finals.mean() - other.finals.mean()), float(width))


def _differences(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    pairs = [(a, b) for a, b in itertools.combinations(outcomes, 2) if a.rules == b.rules and len(a.runs) > 1]
    found = []
    for pair in pairs:
        better, worse = sorted(pair, key=lambda outcome: -outcome.finals.mean())
        gap, ci95 = difference(better, worse, len(pairs))
        names = {"better": better.variant.label, "worse": worse.variant.label}
        found.append({**names, "by": gap, "by_ci95": ci95, "beyond_noise": gap > ci95})
    return found


def _rating(mean: float, ci95: float, is_result: bool) -> str:
    return (
        intervals.number(mean, ci95, "")
        if is_result
        else f"{mean:.0f} ±{intervals.rounded_up(ci95, 0):.0f} Elo"
    )


def _verdicts(outcomes: Sequence[Outcome], differences: list[dict[str, Any]]) -> list[str]:
    is_result, seeds = outcomes[0].runs[0].is_result, len(outcomes[0].runs)
    real = [found for found in differences if found["beyond_noise"]]
    said = [
        f"{d['better']} is stronger than {d['worse']}, by {_rating(d['by'], d['by_ci95'], is_result)}."
        for d in real
    ]
    if len(real) < len(differences):
        said.append(f"No {'other ' * bool(real)}difference is beyond the noise of {seeds} seeds.")
    if seeds == 1:
        said.append("With one seed, a difference cannot be told from luck.")
    if len({outcome.rules for outcome in outcomes}) > 1:
        said.append(
            "Variants with other rules cannot play each other. `playmesh balance` compares their games."
        )
    return said


def _evaluations(run: RunSummary) -> float:
    return run.totals.get("playmesh_inference_batch_size_sum")


def _curve(outcome: Outcome, totals: list[float]) -> Line:
    along = np.array([np.array(run.shares) * total for run, total in zip(outcome.runs, totals, strict=True)])
    ratings = np.array([[rating.mean for rating in run.ratings] for run in outcome.runs])
    spread = ratings.std(axis=0, ddof=1).tolist() if len(ratings) > 1 else []
    return Line(along.mean(axis=0).tolist(), ratings.mean(axis=0).tolist(), spread)


def _rows(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    return [
        {
            **outcome.variant.values,
            "seed": seed,
            "run": name,
            "games": rated.run.games,
            "seconds": round(rated.run.seconds, 1),
            "evaluations": round(_evaluations(rated.run)),
            "rating": round(rated.ratings[-1].mean, 3),
            "rating_ci95": round(rated.ratings[-1].ci95, 3),
            "relative_ci95": round(rated.error, 3),
            **{f"score_against_{name}": round(match.score, 4) for name, match in rated.against.items()},
            **{
                f"{figure}_{stage}": round(value, 3)
                for stage, share, rating in zip(
                    range(1, len(STAGES)), rated.shares, rated.ratings, strict=False
                )
                for figure, value in (("share", share), ("rating", rating.mean))
            },
        }
        for outcome in outcomes
        for (seed, name), rated in zip(outcome.variant.runs.items(), outcome.runs, strict=True)
    ]


def as_csv(rows: list[dict[str, Any]]) -> str:
    def inert(value: Any) -> Any:
        """A spreadsheet takes text that begins with one of these for a formula, unless it is a number."""
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula and not re.fullmatch(r"[+-][0-9.]+(e[+-]?[0-9]+)?", value) else value

    columns, text = [*dict.fromkeys(key for row in rows for key in row)], io.StringIO()
    csv.writer(text).writerow(map(inert, columns))
    csv.writer(text).writerows([inert(row.get(key)) for key in columns] for row in rows)
    return text.getvalue()


def _table(outcomes: Sequence[Outcome]) -> Table:
    rows = []
    for outcome in outcomes:
        runs, (mean, ci95) = [rated.run for rated in outcome.runs], intervals.of_mean(outcome.finals)
        rating = _rating(mean, max(ci95, outcome.runs[0].error / len(runs) ** 0.5), outcome.runs[0].is_result)
        means = np.mean([(run.games, run.seconds, _evaluations(run)) for run in runs], axis=0)
        rows.append([outcome.variant.label, rating, *map(shown, means)])
    return Table(
        "Means over the seeds",
        ["", "last rating", "games", "seconds", "evaluations"],
        rows,
    )


def _write_page(out: Path, outcomes: Sequence[Outcome], verdicts: list[str]) -> None:
    unit = "mean result" if outcomes[0].runs[0].is_result else "Elo above random play"
    caption = "The mean over the seeds. Its band is their standard deviation."
    by_time = {o.variant.label: _curve(o, [rated.run.seconds for rated in o.runs]) for o in outcomes}
    by_work = {o.variant.label: _curve(o, [_evaluations(r.run) / 1e6 for r in o.runs]) for o in outcomes}
    charts = [
        Lines("Strength against time", caption, unit, by_time),
        Lines("Strength against evaluations", caption, unit, by_work, along="millions of evaluations"),
    ]
    subtitle = (
        f"{len(outcomes)} variants, with {len(outcomes[0].runs)} seeds each. "
        "A rating's ± leaves out the doubt about its distance to random play, which all of them share."
    )
    section = Section("Which is better?", " ".join(verdicts), charts, [_table(outcomes)])
    page.write(out / PAGE, out.resolve().name, subtitle, {}, [section])


def _resumed(out: Path, plan: Plan) -> Plan:
    if not (earlier := plans.read(out)):
        if set(files.names(out)) - {"live"} or out.is_file():
            raise InputError(f"--out: {out} exists, and is not a sweep; give another name")
        return plan
    for name in ("settings", "varied", "duration", "until_games", "repeatable"):
        if (then := getattr(earlier, name)) != getattr(plan, name):
            raise InputError(f"the sweep in {out} has {name} = {then}; give that again, or another --out")
    return plan.model_copy(update={"finished": earlier.finished})


def _rated(out: Path, variants: list[Variant], ladder: Ladder) -> list[Outcome]:
    def tell(done: int, count: int) -> None:
        if done % max(count // 5, 1) == 0:
            log.info("playing match %d of %d", done + 1, count)

    runs = {name: RunSummary.read(out / name) for variant in variants for name in variant.runs.values()}
    games = {name: run.config.settings.game.model_dump_json() for name, run in runs.items()}
    kinds, rated = [*dict.fromkeys(games.values())], dict[str, Rated]()
    # Seed by seed, so that a run's neighbours on the ladder are of other variants.
    order = [name for names in zip(*(v.runs.values() for v in variants), strict=True) for name in names]
    for number, kind in enumerate(kinds):
        names = [name for name in order if games[name] == kind]
        found = ladder.rate([runs[name] for name in names], out / f"matches-{number + 1}.json", tell)
        rated |= zip(names, found, strict=True)
    return [
        Outcome(v, kinds.index(games[next(iter(v.runs.values()))]), [rated[name] for name in v.runs.values()])
        for v in variants
    ]


def main(options: Options, out: Path, plan: Plan, games: int, simulations: int, as_json: bool) -> None:
    if not (plan.duration or plan.until_games) or options.run_dir:
        raise InputError(
            "a sweep needs --duration or --until-games, and makes its runs in --out, not --run-dir"
        )
    asked = sources.asked(options)
    given = {key: found.value for key, found in sorted(asked.items())}
    first_seed = run_config.load(options._replace(run_dir=out / "none")).settings.trainer.seed
    plan = _resumed(
        out, plan.model_copy(update={"settings": sources.as_assignments(given), "first_seed": first_seed})
    )
    variants = plan.variants()
    runs = {
        name: training.options_of(out, name, plan.assignments(variant, seed))
        for seeds in zip(*(variant.runs.items() for variant in variants), strict=True)
        for variant, (seed, name) in zip(variants, seeds, strict=True)
    }
    for first in [*runs.values()][: len(variants)]:  # so that a mistake shows before any training
        run_config.load(first).check_network_options()
    with RunDirectory(out).sole("sweep"):
        plans.write(out, plan)
        training.train(plan, out, runs)
        outcomes = _rated(out, variants, Ladder(games, simulations, first_seed, asked))
        rows, differences = _rows(outcomes), _differences(outcomes)
        files.write(out / RESULTS, as_csv(rows).encode(errors="replace"))
        _write_page(out, outcomes, verdicts := _verdicts(outcomes, differences))
    if as_json:
        print(json.dumps({"runs": rows, "differences": differences}))
    else:
        page.print_tables([_table(outcomes)])
        print(
            *verdicts, f"The curves are in {out / PAGE}, and each run's figures in {out / RESULTS}", sep="\n"
        )
