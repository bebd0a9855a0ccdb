"""A run's facts and figures: for summary.json, `status`, `report`, `compare` and `train`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from playmesh.config import sources
from playmesh.hardware import machine
from playmesh.stats.results import Trial
from playmesh.store import files, history, metric_files, run_config, standings
from playmesh.store.history import History
from playmesh.store.run_config import Config
from playmesh.store.standings import Standings
from playmesh.telemetry import snapshots
from playmesh.telemetry.activity import cpu_by_stage, quantile, throughput


class RunSummary(NamedTuple):
    name: str
    config: Config
    totals: snapshots.Totals
    history: History
    standings: Standings
    games: int
    positions: int
    latest: int | None  # of the versions that can be served

    @classmethod
    def read(cls, path: Path) -> "RunSummary":
        return cls.of(run_config.as_stored(path))

    @classmethod
    def of(cls, config: Config, totals: snapshots.Totals | None = None) -> "RunSummary":
        run, listing = config.run, config.run.chunks.listing()
        totals = metric_files.SnapshotReader(run.metrics).totals() if totals is None else totals
        latest = max(run.models.usable_versions(config.settings.game.short_name), default=None)
        return cls(
            run.name,
            config,
            totals,
            history.read(run),
            standings.read(run),
            listing.games,
            listing.positions,
            latest,
        )

    @property
    def trials(self) -> list[Trial]:
        return self.standings.trials

    def with_trials(self, trials: list[Trial]) -> "RunSummary":
        return self._replace(standings=self.standings.model_copy(update={"trials": trials}))

    @property
    def last_trial(self) -> Trial | None:
        return self.trials[-1] if self.trials else None

    @property
    def machine(self) -> dict[str, Any]:
        """That it last ran on."""
        saved = files.read_json(self.config.run.summary_file) or {}
        return {**saved.get("hardware", {}), **saved.get("software", {})}

    def save(self) -> None:
        """As summary.json, with this machine's description."""
        arena = self.standings
        saved = {
            "settings": sources.nested(self.config.settings.flat()),
            "hardware": machine.describe(),
            "software": machine.software(),
            "versions": {"latest": self.latest, "best": arena.best, "anchors": arena.anchors},
            "seconds": round(self.seconds, 1),
            "games": self.games,
            "positions": self.positions,
            "throughput": throughput(self.totals, self.games),
            "stage_cpu_seconds": cpu_by_stage(self.totals),
            "service_cpu_seconds": self.totals.by_label("playmesh_cpu_seconds_total", "service"),
            "strength": self.last_trial and self.last_trial.model_dump(),
        }
        files.write_json(self.config.run.summary_file, saved)

    @property
    def seconds(self) -> float:
        return self.totals.get("playmesh_run_seconds_total")

    @property
    def is_rated_by_result(self) -> bool:
        return any(trial.scale == "result" for trial in self.trials[-1:])

    def figure_names(self) -> dict[str, str]:
        return FIGURE_NAMES | ({"rating": "mean result"} if self.is_rated_by_result else {})

    def curve(self, name: str) -> tuple[list[float], list[float]]:
        """Seconds of running, and the figure's values."""
        points = [point for point in self.history.points if name in point.means]
        return [point.seconds for point in points], [point.means[name] for point in points]

    def over_trials(self, figure: Callable[[Trial], float]) -> tuple[list[float], list[float]]:
        """Time for which the run was stopped does not count."""
        points = self.history.points
        if not points:
            return [], []
        clock, running = [point.time for point in points], [point.seconds for point in points]
        clock, running = [clock[0] - running[0], *clock, clock[-1] + 1], [0, *running, self.seconds]
        seconds = [
            float(np.interp(t.time, clock, running)) if t.seconds is None else t.seconds for t in self.trials
        ]
        return seconds, [*map(figure, self.trials)]

    def stage_microseconds(self) -> dict[str, float]:
        """CPU time for each evaluation, largest first."""
        stages = cpu_by_stage(self.totals)
        rows = self.totals.get("playmesh_inference_batch_size_sum")
        return {s: 1e6 * stages[s] / rows for s in sorted(stages, key=lambda s: -stages[s])} if rows else {}

    def figures(self) -> dict[str, float | None]:
        """Over the whole run."""
        p99 = quantile(self.totals.by_label("playmesh_inference_request_seconds_bucket", "le"), 0.99)
        last = self.last_trial
        return {
            "seconds": self.seconds,
            "games": self.games,
            **throughput(self.totals, self.games),
            "request_p99_ms": 1000 * p99 or None,
            "rating": last.rating if last else None,
            "rating_ci95": last.rating_ci95 if last else None,
            "rating_version": last.version if last else None,
            "peak_memory_mb": self.history.peak_memory_mb.get("all"),
        }


FIGURE_NAMES = {
    "seconds": "seconds of running",
    "games": "games",
    "games_per_minute": "games a minute",
    "evaluations_per_second": "evaluations a second",
    "mean_batch": "rows in a mean batch",
    "request_p99_ms": "ms p99 latency",
    "rating": "Elo above random play",
    "peak_memory_mb": "MB peak memory",
}


def shown(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 100 or value == 0 else f"{value:.3g}"
