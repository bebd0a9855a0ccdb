"""Prints the dashboard, built with Grafana's own SDK. `make dashboard` saves it."""

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.common import BigValueColorMode, StackingMode, TooltipDisplayMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")


def over_time(function: str, metric: str, only: str = "") -> str:
    """The window grows with the time range, so that a week's view averages rather than samples."""
    return f'{function}(playmesh_{metric}{{run="$run"{only}}}[$__rate_interval])'


def rate(metric: str, by: str = "", only: str = "") -> str:
    return f"sum by ({by}) ({over_time('rate', metric, only)})"


def level(metric: str, by: str = "") -> str:
    return f"sum by ({by}) ({over_time('avg_over_time', metric)})"


def mean(histogram: str) -> str:
    return f"{rate(f'inference_{histogram}_sum')} / {rate(f'inference_{histogram}_count')}"


GAMES = f"60 * {rate('selfplay_games_total')}"
P99 = f"histogram_quantile(0.99, {rate('inference_request_seconds_bucket', 'le')})"
GPU_BUSY = level("gpu_utilization_ratio", "device")
MODEL_BUSY = f"{rate('inference_busy_seconds_total')} / {level('inference_threads')}"
SERVING = 'playmesh_device{run="$run", service="inference"}'
# Grafana opens on the first. The last part is for a run that began and ended between two of the steps.
NEWEST_FIRST = (
    "sort_desc(max by (run) (timestamp(playmesh_processes))"
    " or max by (run) (max_over_time(timestamp(playmesh_processes)[$__range:5m]))"
    " or group by (run) (last_over_time(playmesh_processes[$__range])))"
)
SELFPLAY_PROCESSES = 'sum(playmesh_processes{run="$run", service="selfplay"} > 0)'
RATING, INTERVAL = level("arena_rating"), level("arena_rating_ci95")


def described(panel, title: str, unit: str, good: str, queries: dict[str, str], **query_options):
    for index, (legend, expression) in enumerate(queries.items()):
        query = prometheus.Dataquery().expr(expression).legend_format(legend).ref_id(chr(ord("A") + index))
        for option, value in query_options.items():
            getattr(query, option)(value)
        panel.with_target(query.instant() if isinstance(panel, stat.Panel) else query.range())
    return panel.title(title).description(good).unit(unit).datasource(SOURCE)


def headline(title: str, unit: str, good: str, expression: str, width: int = 5):
    panel = stat.Panel().color_mode(BigValueColorMode.NONE).height(5).span(width)
    panel.reduce_options(common.ReduceDataOptions().calcs(["last"])).no_value("not running")
    # The window of a rate outlasts the run, by hours in a week's view.
    return described(panel, title, unit, good, {title: f"({expression}) and on () {SELFPLAY_PROCESSES}"})


def lines(title: str, unit: str, good: str, queries: dict[str, str], stacked: bool = False):
    panel = timeseries.Panel().height(8).span(8).legend(common.VizLegendOptions().show_legend(True))
    panel.tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI))
    if stacked:
        panel.stacking(common.StackingConfig().mode(StackingMode.NORMAL)).fill_opacity(40).min(0)
    return described(panel, title, unit, good, queries)


def batch_sizes():
    panel = heatmap.Panel().height(8).span(8).calculate(False).max_data_points(200)
    panel.y_axis(heatmap.YAxisConfig().unit("short"))
    good = "Good: most calls in the top rows, at 128 or more. Calls of a few rows waste the device."
    queries = {"{{le}}": rate("inference_batch_size_bucket", "le")}
    return described(panel, "Batch sizes", "cps", good, queries, format=PromQueryFormat.HEATMAP)


HEADLINES = [
    headline(
        "Games a minute", "locale", "Good: steady, and near what playmesh tune measured.", GAMES
    ).decimals(0),
    headline("Mean batch", "suffix: rows", "Good: 128 rows or more.", mean("batch_size")).decimals(0),
    headline(
        "p99 latency", "s", "Good: steady. Self-play's large requests take tens of milliseconds.", P99, 4
    ),
    headline(
        "Device utilisation",
        "percentunit",
        "Good: over 70% on a GPU. On the CPU, this is the model's share of the time, and a third is usual.",
        f"avg({GPU_BUSY} and on (device) {SERVING}) or {MODEL_BUSY}",
    ),
    headline("Strength", "suffix: Elo", "Good: rising, then level. Random play is 0.", RATING).decimals(0),
]
ROWS = {
    "Speed": [
        lines(
            "Games a minute",
            "locale",
            "Good: level. It falls if games or searches grow longer.",
            {"games": GAMES},
        ),
        batch_sizes(),
        lines(
            "Latency: queue and compute",
            "s",
            "Good: some queue, which keeps the model fed. "
            "Far more queue than compute: the model is the limit.",
            {
                "queue": mean("queue_seconds"),
                "compute, per call": mean("compute_seconds"),
                "whole request": mean("request_seconds"),
                "p99": P99,
            },
        ),
        lines(
            "Time per stage",
            "suffix: cores",
            "Good: the total is near the machine's cores, and most of it is the model, search and training.",
            {
                "{{stage}}": rate("stage_cpu_seconds_total", "stage"),
                "gRPC, other": f"clamp_min({rate('cpu_seconds_total')} - "
                f"{rate('stage_cpu_seconds_total')}, 0)",
            },
            stacked=True,
        ),
        lines(
            "Self-play held for the trainer",
            "percentunit",
            "Good: near 0. Above that, the trainer is the bottleneck.",
            {"held": f"{rate('selfplay_wait_seconds_total')} / {SELFPLAY_PROCESSES}"},
        ),
        lines(
            "Errors by cause",
            "suffix: /min",
            "Good: 0. INVALID_ARGUMENT is a caller's mistake; the logs explain the others.",
            {
                "inference {{code}}": f"60 * {rate('inference_errors_total', 'code')}",
                "agent {{code}}": f"60 * {rate('agent_errors_total', 'code')}",
                "version refused": "60 * " + rate("model_loads_total", only=', result="refused"'),
                "out of memory": f"60 * {rate('batch_halvings_total')}",
                "step not finite": f"60 * {rate('trainer_skipped_steps_total')}",
            },
        ),
    ],
    "Learning": [
        lines(
            "Rating",
            "suffix: Elo",
            "Good: rising. A change inside the 95% interval is noise.",
            {"rating": RATING, "upper": f"{RATING} + {INTERVAL}", "lower": f"{RATING} - {INTERVAL}"},
        ),
        lines(
            "Margin over fixed opponents",
            "suffix: points",
            "Good: rising, and above 0 against all.",
            {"{{opponent}}": level("arena_margin", "opponent")},
        ),
        lines(
            "Losses",
            "short",
            "Good: falling or level, with validation close to training. A widening gap is overfitting.",
            {"{{head}}, {{split}}": level("trainer_loss", "head, split")},
        ),
        lines(
            "Policy entropy",
            "suffix: nats",
            "Good: falling slowly. A quick fall to 0 means that exploration has stopped.",
            {"{{split}}": level("trainer_policy_entropy", "split")},
        ),
        lines(
            "Replay ratio",
            "suffix:x",
            "Good: close to trainer.replay_ratio.",
            {"ratio": f"{rate('trainer_positions_total')} / {rate('trainer_fresh_positions_total')}"},
        ),
        lines(
            "Staleness",
            "suffix: steps",
            "Good: level. It is how far the networks that played the newest games lag behind training.",
            {"{{stat}}": level("trainer_staleness_steps", "stat")},
        ),
        lines(
            "Model age",
            "s",
            "Good: within a few times trainer.publish_seconds. A ramp means that no new version is served.",
            {"age": f"max({over_time('max_over_time', 'model_age_seconds')})"},
        ),
    ],
    "Machine": [
        lines(
            "Memory per pool",
            "bytes",
            "Good: level, once the replay window is full.",
            {"{{pool}}": level("memory_bytes", "pool")},
            stacked=True,
        ),
        lines(
            "CPU per service",
            "suffix: cores",
            "Good: the total is near the machine's cores.",
            {"{{service}}": rate("cpu_seconds_total", "service")},
            stacked=True,
        ),
        lines(
            "Free disk", "bytes", "Good: enough for days at this slope.", {"free": level("disk_free_bytes")}
        ),
        lines(
            "GPU utilisation", "percentunit", "Good: over 70%. Empty without a GPU.", {"{{device}}": GPU_BUSY}
        ),
        lines(
            "GPU memory",
            "bytes",
            "Good: level, and below the total. Empty without a GPU.",
            {
                f"{{{{device}}}} {part}": level(f"gpu_memory_{part}_bytes", "device")
                for part in ("used", "total")
            },
        ),
        lines(
            "GPU temperature",
            "celsius",
            "Good: under about 83 degrees, where many cards slow down. Empty without a GPU.",
            {"{{device}}": level("gpu_temperature_celsius", "device")},
        ),
    ],
}


def build() -> str:
    runs = dashboard.QueryVariable("run").label("Run").datasource(SOURCE)
    runs.query(f"query_result({NEWEST_FIRST})").regex('/run="(.*)"/').sort(models.VariableSort.DISABLED)
    runs.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
    board = dashboard.Dashboard("playmesh").uid("playmesh").time("now-1h", "now").refresh("30s")
    board.tooltip(models.DashboardCursorSync.CROSSHAIR)
    board.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    board.with_variable(runs)
    numbers = iter(range(1, 1000))
    for title, panels in {"": HEADLINES, **ROWS}.items():
        if title:
            board.with_row(dashboard.Row(title).id(next(numbers)))
        for panel in panels:
            board.with_panel(panel.id(next(numbers)))
    built = board.build()
    for (
        variable
    ) in built.templating.list_val:  # the SDK gives them an interval's keys, which Grafana's types lack
        variable.auto = variable.auto_count = variable.auto_min = None
    return JSONEncoder(sort_keys=True, indent=1).encode(built)


if __name__ == "__main__":
    print(build())
