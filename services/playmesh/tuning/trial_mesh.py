"""A throw-away mesh of real services, measured from its own metrics."""

import contextlib
import math
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from playmesh.config.sources import Options
from playmesh.errors import PlaymeshError
from playmesh.launch.processes import Launch, Services
from playmesh.models import resources
from playmesh.store import metric_files
from playmesh.store.run_config import Config
from playmesh.telemetry import snapshots
from playmesh.telemetry.activity import Activity
from playmesh.tuning.workload import Workload

POLL_SECONDS = 0.1
START_SECONDS = 180  # compilation included
PLAYING = ("inference", "selfplay", "exporter")


class Mesh:
    def __init__(self, config: Config, options: Options, services: Services, log: Path) -> None:
        self.settings, self.run, self.plan = config.settings, config.run, resources.plan(config.settings)
        self.game = config.game
        self.options, self._services, self._log = options, services, log
        self._reader = metric_files.SnapshotReader(config.run.metrics)

    def _fresh_snapshots(self) -> dict[str, dict[str, Any]]:
        """Wait for every process to report again."""
        self._reader.read()
        asked = time.monotonic()
        while True:
            self._services.check()
            latest = self._reader.read()
            if len(latest) == len(self._services.children) and all(
                snapshot["heard"] > asked for snapshot in latest.values()
            ):
                return latest
            time.sleep(POLL_SECONDS)

    def warm_up(self, seconds: float = math.inf) -> bool:
        """Wait until half of the first games have ended, but no longer than `seconds` of play."""
        wanted, deadline = self.plan.selfplay_processes * self.plan.games / 2, math.inf
        must_begin = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            totals = snapshots.add_up(self._fresh_snapshots().values())
            if totals.get("playmesh_selfplay_games_total") >= wanted:
                return True
            if totals.get("playmesh_inference_batch_size_count"):
                deadline = min(deadline, time.monotonic() + seconds)
            elif time.monotonic() > must_begin or totals.get("playmesh_model_loads_total", result="refused"):
                raise PlaymeshError(f"the mesh evaluates nothing:\n{self._last_words()}")
        return False

    def _last_words(self) -> str:
        return "\n".join(self._log.read_text(errors="replace").splitlines()[-5:])

    def gpus_in_use(self, **only: str) -> list[str]:
        devices = self._reader.totals().by_label("playmesh_device", "device", **only)
        return sorted(device for device in devices if device != "cpu")

    def measure(self, seconds: float) -> Activity:
        before, end, gpu_utilization = self._fresh_snapshots(), time.monotonic() + seconds - 0.5, []
        while True:
            activity = Activity.of(snapshots.rates(before, self._fresh_snapshots()))
            gpu_utilization += [] if activity.gpu_utilization is None else [activity.gpu_utilization]
            if time.monotonic() > end:
                return activity._replace(
                    gpu_utilization=sum(gpu_utilization) / len(gpu_utilization) if gpu_utilization else None
                )

    def pause(self) -> None:
        self._services.send(signal.SIGSTOP)

    def resume(self) -> None:
        self._services.send(signal.SIGCONT)


@contextlib.contextmanager
def started(workload: Workload, services: Sequence[str] = PLAYING) -> Iterator[Mesh]:
    with tempfile.TemporaryDirectory(prefix="playmesh-") as name:
        folder, log = Path(name) / "run", Path(name) / "log"
        run, options = workload.new_run(folder), workload.options(folder)
        with (
            log.open("w") as file,
            Services(resources.plan(run.settings).processes(services), Launch(options, file)) as up,
        ):
            try:
                yield Mesh(run, options, up, log)
            finally:
                for child in up.children:
                    child.kill()  # there is nothing to save
