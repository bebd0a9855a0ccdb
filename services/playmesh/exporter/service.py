"""`playmesh exporter`."""

import asyncio
import logging
import re
import time

from playmesh.errors import PlaymeshError
from playmesh.exporter.metrics import ExporterMetrics
from playmesh.hardware.placement import POOLS
from playmesh.launch import disk, lifetime, scrape, service_metrics
from playmesh.launch.service_metrics import published
from playmesh.store import history, metric_files
from playmesh.store.history import Point
from playmesh.store.run_config import Config
from playmesh.store.summary import RunSummary
from playmesh.telemetry import snapshots
from playmesh.telemetry.activity import Activity
from playmesh.telemetry.snapshots import Totals

log = logging.getLogger(__name__)

POINT_SECONDS = 5
WRITE_EVERY_SECONDS = 10
# At a stop, the other services get this long to report their last totals.
LINGER_SECONDS = 1.5


def point_of(activity: Activity, totals: Totals, span: float) -> Point:
    means = {name: value for name, value in activity._asdict().items() if isinstance(value, int | float)}
    means |= {f"{service}_memory_mb": size for service, size in activity.memory_mb.items()}
    return Point(
        time=time.time(),
        seconds=totals.get("playmesh_run_seconds_total"),
        span=span,
        means={**means, **activity.losses, "memory_mb": sum(activity.memory_mb.values())},
    )


class Exporter:
    def __init__(self, config: Config) -> None:
        self._config, self._run = config, config.run
        self._devices: list[str] = []
        self.metrics = ExporterMetrics(config.run.path, lambda: self._devices)
        self._reader = metric_files.SnapshotReader(self._run.metrics)
        self._outage = disk.Outage("saving the history")
        self._before = self._reader.read()
        self._history = history.Recorder(self._run)
        # Grafana writes the label into queries, so it holds nothing that could end a string.
        self._label = re.sub(r"[^\w .-]", "_", self._run.name)[:64]

    def scraped(self) -> snapshots.Totals:
        processes = self._reader.read().values()
        totals = snapshots.add_up(processes)
        for family in totals.families:
            if family.name == "playmesh_selfplay_games":
                # A process that is killed has counted games that it never saved.
                family.samples = []
                family.add_sample(f"{family.name}_total", {}, self._run.chunks.listing().games)
            if family.name == "playmesh_processes":
                live = totals.by_label(family.name, "service")
                for service in sorted(
                    {snapshot["service"] for snapshot in processes} - {*live, snapshots.EARLIER}
                ):
                    family.add_sample(
                        family.name, {"service": service, "pool": POOLS.get(service, "none")}, 0
                    )
        return totals.labelled(run=self._label)

    def _note(self, span: float) -> None:
        before, self._before = self._before, self._reader.read()
        rates = snapshots.rates(before, self._before)
        self._devices = list(snapshots.add_up(self._before.values()).by_label("playmesh_device", "device"))
        if rates.get("playmesh_cpu_seconds_total"):  # or no process has reported twice yet
            activity = Activity.of(rates)
            self._history.add(
                point_of(activity, snapshots.add_up(self._before.values()), span), activity.memory_mb
            )

    def save(self) -> None:
        def write() -> None:
            self._history.save()
            RunSummary.of(self._config, self._reader.totals()).save()

        try:
            self._outage.attempt(write)
        except PlaymeshError as error:
            log.warning("%s", error)

    async def keep_time(self) -> None:
        saved = noted = last = time.monotonic()
        while True:
            await asyncio.sleep(service_metrics.PERIOD_SECONDS / 4)
            now = time.monotonic()
            self.metrics.seconds.inc(now - last)
            last = now
            if now > noted + POINT_SECONDS:
                self._note(now - noted)
                noted = now
            if now > saved + WRITE_EVERY_SECONDS:
                saved = now
                self.save()

    def wait_for_last_totals(self) -> None:
        deadline = time.monotonic() + LINGER_SECONDS
        while time.monotonic() < deadline and any(map(snapshots.is_live, self._reader.read().values())):
            time.sleep(0.05)


def main(config: Config) -> None:
    with config.run.sole("exporter"):
        _serve(config, Exporter(config))


def _serve(config: Config, exporter: Exporter) -> None:
    with (
        scrape.endpoint(config.settings.exporter.address, exporter.scraped) as address,
        published(exporter.metrics, config.run.metrics),
    ):
        disk.Outage("the start").insist(lambda: config.run.record_address("exporter", address))
        lifetime.run_until_stopped(exporter.keep_time())
    exporter.wait_for_last_totals()
    exporter.save()
