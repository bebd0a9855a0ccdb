"""Publishes a process's metrics in the run directory."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from playmesh.errors import PlaymeshError
from playmesh.hardware.machine import node
from playmesh.launch import disk
from playmesh.store import files
from playmesh.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

PERIOD_SECONDS = 1.0


@contextlib.contextmanager
def published(metrics: Metrics, folder: Path) -> Iterator[None]:
    """Publish a snapshot every second, from a thread, and a last one on the way out."""
    path = folder / f"{metrics.service}-{node()}-{os.getpid()}-{metrics.id}.json"
    done, outage = threading.Event(), disk.Outage("publishing metrics")

    def publish(closed: bool) -> None:
        began = time.thread_time()
        try:
            outage.attempt(lambda: files.write_json(path, metrics.snapshot(closed), durable=False))
        except (PlaymeshError, OSError) as error:
            log.warning("%s", error)
        metrics.stage_seconds.labels("metrics").inc(time.thread_time() - began)

    def repeat() -> None:
        publish(False)
        while not done.wait(PERIOD_SECONDS):
            publish(False)
        publish(True)

    thread = threading.Thread(target=repeat, name="metrics", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
