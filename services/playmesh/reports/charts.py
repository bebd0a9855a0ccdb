"""The charts of one run, or of several overlaid."""

import itertools
import re
from collections.abc import Sequence

from playmesh.hardware.placement import POOLS
from playmesh.reports.chart import Bars, Chart, Line, Lines
from playmesh.stats.results import is_fixed
from playmesh.store.summary import RunSummary
from playmesh.telemetry.activity import STAGE_NAMES


def _name(run: RunSummary, runs: Sequence[RunSummary], part: str) -> str:
    return part if len(runs) == 1 else f"{run.name}: {part}".removesuffix(": ")


def _curves(runs: Sequence[RunSummary], title: str, caption: str, unit: str, parts: dict[str, str]) -> Chart:
    """`parts` gives a legend for each figure in the history. Overlaid runs show only the first."""
    shown = list(parts.items()) if len(runs) == 1 else [(next(iter(parts)), "")]
    named = {_name(run, runs, legend): Line(*run.curve(figure)) for run in runs for figure, legend in shown}
    return Lines(title, caption, unit, named)


def _margins(run: RunSummary, opponent: str) -> Line:
    run = run.with_trials([trial for trial in run.trials if opponent in trial.matches])
    intervals = run.over_trials(lambda trial: trial.matches[opponent].margin_ci95)[1]
    return Line(*run.over_trials(lambda trial: trial.matches[opponent].margin), intervals)


def _ratings(run: RunSummary) -> Line:
    run = run.with_trials([trial for trial in run.trials if trial.scale == run.trials[-1].scale])
    return Line(*run.over_trials(lambda t: t.rating), run.over_trials(lambda t: t.rating_ci95)[1])


def _gains(run: RunSummary) -> Line:
    run = run.with_trials([trial for trial in run.trials if trial.gain])
    widths = run.over_trials(lambda trial: trial.gain.ci95 if trial.gain else 0)[1]
    return Line(*run.over_trials(lambda trial: trial.gain.elo if trial.gain else 0), widths)


def learning(runs: Sequence[RunSummary]) -> list[Chart]:
    ratings = {_name(run, runs, ""): _ratings(run) for run in runs}
    meaning, unit = "Its rating in the arena; random play is 0", "Elo"
    if runs[0].is_rated_by_result:
        meaning, unit = "Its mean result in the arena", "mean result"
    figures = {name for run in runs for point in run.history.points for name in point.means}
    heads = {name.removesuffix("_loss") for name in figures if re.fullmatch("(?!validation_).*_loss", name)}
    opponents = list(dict.fromkeys(n for run in runs for t in run.trials for n in t.matches if is_fixed(n)))
    margins = {
        _name(run, runs, f"against {opponent}"): _margins(run, opponent)
        for run in runs
        for opponent in (opponents if len(runs) == 1 else opponents[-1:])
    }
    return [
        Lines(
            "Strength",
            f"{meaning}. Bands are 95% intervals. Higher is better.",
            unit,
            ratings,
        ),
        Lines(
            "Gain over the last anchor",
            "An anchor is kept each time the version's number doubles. A band above 0 is a real gain.",
            "Elo",
            {_name(run, runs, ""): _gains(run) for run in runs},
        ),
        Lines(
            "Against fixed opponents",
            "Its points a game, less its opponents' mean. Above 0, the network is the better player.",
            "points a game",
            margins,
        ),
        *(
            _curves(
                runs,
                f"{head.capitalize()} loss",
                f"How far the network is from {target}. It can rise as play gets sharper. "
                "Held-out games should stay close to training.",
                unit,
                {f"{head}_loss": "training", f"validation_{head}_loss": "held-out games"},
            )
            for head, target, unit in (
                ("policy", "the moves that the search prefers", "nats"),
                ("value", "foreseeing the result", "squared error"),
                *((head, "this term's aim", "loss") for head in sorted(heads - {"policy", "value"})),
            )
        ),
        _curves(
            runs,
            "Policy entropy",
            "How unsure the network is of its move. It should fall, but not to 0.",
            "nats",
            {"entropy": ""},
        ),
    ]


def _distribution(run: RunSummary, histogram: str, scale: float) -> dict[str, float]:
    """Percentages by bucket, from the first that has any to the last."""
    buckets = sorted((float(le), n) for le, n in run.totals.by_label(f"{histogram}_bucket", "le").items())
    shares = [
        (
            f"over {scale * low:,g}" if high == float("inf") else f"up to {scale * high:,g}",
            100 * (count - below) / buckets[-1][1],
        )
        for (low, below), (high, count) in itertools.pairwise([(0.0, 0.0), *buckets])
        if buckets[-1][1]
    ]
    seen = [index for index, (_, share) in enumerate(shares) if share >= 0.1]
    return dict(shares[seen[0] : seen[-1] + 1]) if seen else {}


def speed(runs: Sequence[RunSummary]) -> list[Chart]:
    stages = {
        run.name: {STAGE_NAMES.get(stage, stage): cost for stage, cost in run.stage_microseconds().items()}
        for run in runs
    }
    charts: list[Chart] = [
        _curves(
            runs,
            "Games a minute",
            "Self-play's speed. It should be level.",
            "games/min",
            {"games_per_minute": ""},
        ),
        Bars(
            "Where the time goes",
            "CPU time in each stage, for each position that the network evaluates. "
            "The longest bar limits the run.",
            "microseconds per evaluation",
            stages,
        ),
        _curves(
            runs,
            "Memory",
            "It should be level once the trainer's store of recent positions is full.",
            "MB",
            {"memory_mb": "all", **{f"{service}_memory_mb": service for service in POOLS}},
        ),
    ]
    if len(runs) > 1:
        return charts
    return [
        *charts[:2],
        Bars(
            "Batch sizes",
            "Positions in each call to the network. Large batches, of 128 or more, use the device best.",
            "% of calls",
            {"": _distribution(runs[0], "playmesh_inference_batch_size", 1)},
        ),
        Bars(
            "Latency",
            "Milliseconds that a request waits for its answer. Self-play's hold many positions each.",
            "% of requests",
            {"": _distribution(runs[0], "playmesh_inference_request_seconds", 1000)},
        ),
        _curves(
            runs, "Mean batch", "Positions in a call to the network, on average.", "rows", {"mean_batch": ""}
        ),
        _curves(
            runs,
            "Latency over time",
            "How long a request waits for its answer.",
            "ms",
            {"request_ms": "mean", "request_p99_ms": "p99"},
        ),
        _curves(
            runs,
            "Utilisation",
            "How busy the machine is. If nothing is near 100%, the run could go faster.",
            "share of the time",
            {"cpu_utilization": "cores", "model_utilization": "the model", "gpu_utilization": "GPU"},
        ),
        charts[2],
    ]
