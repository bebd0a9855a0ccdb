"""The trainer's metrics."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from prometheus_client import Counter, Gauge

from playmesh.learning.learner import Losses
from playmesh.telemetry.metrics import Metrics


class TrainerMetrics(Metrics):
    def __init__(self) -> None:
        super().__init__("trainer")

        def counter(name: str, meaning: str) -> Counter:
            return Counter(f"playmesh_trainer_{name}", meaning, registry=self.registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"playmesh_trainer_{name}", meaning, labels, registry=self.registry)

        self.trained = counter("positions", "Positions trained on, repeats included.")
        self.fresh = counter("fresh_positions", "New positions from self-play.")
        self.skipped = counter("skipped_steps", "Steps dropped for a loss or gradient that was not finite.")
        self.waited = counter("wait_seconds", "Time spent waiting for self-play.")
        self.stepping = counter("step_seconds", "Time spent in steps.")
        self.stalled = counter("stall_seconds", "Time spent outside steps while training was owed.")
        self.behind = gauge("behind", "1 while self-play is held back for the trainer.")
        self.repeatable = gauge("repeatable", "1 while self-play and training take turns.")
        self.window = gauge("window_positions", "Positions that training draws from.")
        self.unstudied = gauge("imported_positions_left", "Imported positions that are still to be learned.")
        self.parameters = gauge("parameters", "The network's size.")
        self.learning_rate = gauge("learning_rate", "The present learning rate.")
        self.staleness = gauge(
            "staleness_steps", "The age of the networks that played the newest games.", "stat"
        )
        self._loss = gauge("loss", "Mean loss since the previous version.", "head", "split")
        self._entropy = gauge("policy_entropy", "Of the network's policy, in nats.", "split")
        self._lock, self._staged = threading.Lock(), 0.0

    def record_losses(self, split: str, losses: Sequence[Losses]) -> None:
        for head in losses[0].by_head:
            self._loss.labels(head, split).set(fmean(step.by_head[head] for step in losses))
        self._entropy.labels(split).set(fmean(step.entropy for step in losses))

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """For work on the calling thread alone."""
        began = time.thread_time()
        yield
        self._count(name, lambda: time.thread_time() - began)

    def count_other_process(self, stage: str, seconds: float) -> None:
        self.stage_seconds.labels(stage).inc(seconds)
        self._cpu.inc(seconds)

    def count_stage(self, stage: str, seconds: float) -> None:
        """For work in this process that has timed itself."""
        self._count(stage, lambda: seconds)

    def begin_training(self) -> None:
        self._staged = time.process_time()

    def count_training(self) -> None:
        """Steps also use torch's own threads, so they are given the time that no other stage has had."""
        self._count("train", lambda: max(time.process_time() - self._staged, 0))

    def _count(self, name: str, measure: Callable[[], float]) -> None:
        with self._lock:
            seconds = measure()
            self._staged += seconds
        self.stage_seconds.labels(name).inc(seconds)
