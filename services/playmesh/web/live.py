"""The run as `status` describes it, with the charts of `report`."""

import threading
import time
from typing import Any

from playmesh.reports import charts, status
from playmesh.reports.chart import Chart, Lines
from playmesh.store import metric_files
from playmesh.store.run_config import Config
from playmesh.store.summary import shown
from playmesh.telemetry import snapshots

FRESH_SECONDS = 0.9  # for which every page gets the same answer


def _plain(chart: Chart) -> dict[str, Any]:
    named = (
        {"named": {k: line._asdict() for k, line in chart.named.items()}} if isinstance(chart, Lines) else {}
    )
    return chart._asdict() | named


def _services(now: status.Snapshots) -> dict[str, str]:
    """By each one's newest process."""
    states = {}
    for snapshot in sorted(now.values(), key=lambda one: (snapshots.is_live(one), -snapshots.silence(one))):
        quiet = "stopped" if snapshot["closed"] else "not responding"
        states[snapshot["service"]] = "running" if snapshots.is_live(snapshot) else quiet
    return {name: states[name] for name in sorted(states) if name != snapshots.EARLIER}


class Live:
    def __init__(self, config: Config) -> None:
        self._config, self._reader = config, metric_files.SnapshotReader(config.run.metrics)
        self._readings: list[tuple[float, status.Snapshots]] = []  # of the last seconds, for rates
        self._answer: dict[str, Any] = {}
        self._lock = threading.Lock()

    def look(self) -> dict[str, Any]:
        with self._lock:
            now = time.monotonic()
            if not self._readings or now > self._readings[-1][0] + FRESH_SECONDS:
                recent = [reading for reading in self._readings if reading[0] > now - status.WINDOW_SECONDS]
                self._readings = [*recent, (now, self._reader.read())]
                self._answer = self._described()
            return self._answer

    def _described(self) -> dict[str, Any]:
        (began, before), (ended, after) = self._readings[0], self._readings[-1]
        now = status.status(run := status.summary(self._config, after), before, after)
        is_running, figures = now["running"], run.figures()
        has_rates = ended - began > status.FIRST_SECONDS / 2
        title, sentences, lines = status.described(now | {"running": is_running and has_rates})
        if is_running and not has_rates:
            sentences[0] = "Measuring its speed..."
        return {
            "title": title,
            "running": is_running,
            "sentences": sentences,
            "lines": lines,
            "figures": {meaning: shown(figures[name]) for name, meaning in run.figure_names().items()},
            "services": _services(after),
            "sections": {
                "Is it learning?": [*map(_plain, charts.learning([run]))],
                "How fast is it?": [*map(_plain, charts.speed([run]))],
            },
        }
