"""`playmesh exporter`."""

import asyncio
import time

from prometheus_client import Counter

from playmesh.exporter.summary import summarise
from playmesh.runtime import lifetime, metrics, scrape
from playmesh.runtime.config import Config
from playmesh.runtime.gpu_meters import GpuCollector
from playmesh.store import files

SUMMARY_SECONDS = 10
# At a stop, the other services get this long to report their last totals.
LINGER_SECONDS = 1.5


def main(config: Config) -> None:
    run, meters = config.run, metrics.Meters("exporter")
    meters.registry.register(GpuCollector())
    reader = metrics.SnapshotReader(run.metrics)
    run_seconds = Counter(
        "playmesh_run_seconds", "Time for which the run has been up.", registry=meters.registry
    )

    def write_summary() -> None:
        files.write_json(run.summary_file, summarise(config, reader.totals()))

    async def keep_time() -> None:
        summarised = last = time.monotonic()
        while True:
            await asyncio.sleep(metrics.PERIOD_SECONDS / 4)
            now = time.monotonic()
            run_seconds.inc(now - last)
            last = now
            if now > summarised + SUMMARY_SECONDS:
                summarised = now
                write_summary()

    with (
        scrape.endpoint(config.settings.exporter.address, reader.totals) as address,
        meters.published(run.metrics),
    ):
        run.record_address("exporter", address)
        lifetime.run_until_stopped(keep_time())
    deadline = time.monotonic() + LINGER_SECONDS
    while time.monotonic() < deadline and any(map(metrics.is_live, reader.read().values())):
        time.sleep(0.05)
    write_summary()
