"""Keeps the run directory small. It falls to the trainer, since a run has only one."""

import contextlib
import time
from collections.abc import Generator

from playmesh.store import damage, merging, metric_files, standings
from playmesh.store.files import Damaged
from playmesh.store.run import RunDirectory
from playmesh.store.run_config import Config

STRETCH_SECONDS = 0.25


def enforce(config: Config, window_positions: int) -> None:
    run, settings = config.run, config.settings
    run.chunks.finish()
    in_use = standings.read(run).versions_in_use()
    run.models.thin(settings.game.short_name, {*settings.store.keep_versions, *in_use})
    if settings.store.max_gb:
        run.chunks.trim(settings.store.max_gb * 1e9, window_positions)
    run.sweep()  # these two last, since they write, and the disk may be full
    metric_files.fold(run.metrics)


class Merger:
    """Merges a little at a time, so that neither training nor a stop has to wait for a large file."""

    def __init__(self, run: RunDirectory) -> None:
        self._run, self._last = run, time.monotonic()
        self._steps: Generator[None, None, None] | None = None

    def begin_if_due(self) -> None:
        with contextlib.suppress(FileNotFoundError):  # deleted by hand
            if not self._steps and (sources := merging.due(self._run.chunks, time.monotonic() - self._last)):
                self._steps, self._last = merging.merge(self._run.chunks, sources), time.monotonic()

    def work(self) -> None:
        steps, self._steps, deadline = self._steps, None, time.monotonic() + STRETCH_SECONDS
        try:
            for _ in steps or ():
                if time.monotonic() > deadline:
                    self._steps = steps
                    return
        except merging.SourceGone:
            pass
        except Damaged as damaged:
            damage.set_aside(self._run, damaged)

    def abandon(self) -> None:
        if self._steps:
            self._steps.close()
        self._steps = None
