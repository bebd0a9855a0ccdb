"""`playmesh trainer`. One thread takes the steps, one directs its feeders, and one does the chores."""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, Queue

import numpy as np
import torch

from playmesh.backends import typical
from playmesh.errors import InputError, PlaymeshError
from playmesh.hardware import memory, placement
from playmesh.launch import disk, heartbeat, lifetime
from playmesh.launch.service_metrics import published
from playmesh.learning.batches import Packed
from playmesh.learning.learner import Learner, Losses, is_lack_of_memory
from playmesh.models import resources
from playmesh.models.local import strategy_metadata
from playmesh.networks import build
from playmesh.networks.board import Board
from playmesh.networks.heads import WithHeads
from playmesh.rules.extensions import targets_of
from playmesh.store import files
from playmesh.store.run import PACE_LIFETIME_SECONDS, Pace
from playmesh.store.run_config import Config, record_changes
from playmesh.trainer import checkpoints, device, recovery, retention
from playmesh.trainer.feeders import Feeders
from playmesh.trainer.metrics import TrainerMetrics
from playmesh.trainer.publisher import Publisher
from playmesh.trainer.replay import Replay
from playmesh.trainer.rules_record import RulesRecord
from playmesh.trainer.starting import Start
from playmesh.trainer.threads import IDLE_SECONDS, BackgroundThreads, PeriodicTask

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.25
TIDY_SECONDS = 10
MERGE_SECONDS = 1
# Self-play waits while the trainer owes more than this much work. Games arrive in bursts, two seconds apart.
MAX_BACKLOG_SECONDS = 4.0
MAX_SKIPPED_STEPS = 50  # in a row
VALIDATION_BATCH = 1024
# With more files unread, as at a start, and that share of its size in them, the window is too incomplete.
MAX_UNREAD, UNREAD_SHARE = 16, 0.25
# Of batches prepared ahead: enough to go on stepping while a file is read. More would only be staler.
AHEAD_SECONDS, AHEAD_BATCHES, AHEAD_BYTES = 0.1, 64, 256e6
PACKED_TOGETHER = 2048  # rows; Python's part of the work, which holds the GIL, is the same for any number


class Trainer:
    def __init__(self, config: Config, metrics: TrainerMetrics, allocation: placement.Allocation) -> None:
        self._config, self._run, self._metrics = config, config.run, metrics
        self._settings = settings = config.settings.trainer
        self._game = game = config.game()
        name, options = config.settings.network.name, config.settings.network.options
        where = device.choose(settings, allocation, metrics)
        network = build.create(name, game, options, settings.seed)
        if not self._run.has_begun() and game.hidden and build.policy_sees_hidden(network, game.shape):
            raise InputError(
                f"the policy of {name} uses hidden features: it may read only rows[:, :shape.view]"
            )
        if targets_of(game) and not isinstance(network, WithHeads):
            log.warning("%s has no heads for the targets of %s, so they are not learned", name, game.name)
        self.learner = Learner(game, network, config.settings.method_for(game), settings, where)
        self.learner.on_out_of_memory = metrics.out_of_memory.inc
        self._feeders = Feeders(config, game, allocation.feeders, metrics)
        self.replay = Replay(game, self._run, settings, self.learner, self._feeders)
        # First, since a network that cannot be exported must not begin a run, which would freeze its name.
        self._publisher = Publisher(game, self.learner.average, self._run.models)
        self._outage, self._rules = disk.Outage("training"), RulesRecord(config, game)
        start = Start(config, game, self.learner, self.replay, self._publisher)
        self._is_new = not start.resume(self._outage)
        self._went_back = start.go_back()
        self._built_for, self._version = start.built_for, start.version
        self._rng = np.random.default_rng([settings.seed, self.learner.steps])
        # Not SimpleQueue: in Python 3.11, a signal near the end of its timed wait makes it wait for ever.
        self._ahead: Queue[tuple[Future[list[Packed]], int]] = Queue()  # each batch's place in its group
        self._room, self._most_ahead, self._batch_bytes = threading.Event(), 2, 1
        self.replay.on_replayed = self._room.set
        self.replay.staleness.note_version(self._version, self.learner.steps)
        self._held_out: Packed | None = None  # for the next version
        self._last_batch: Packed | None = None
        self._unpublished: deque[Losses] = deque(maxlen=1000)
        self._step_seconds: deque[float] = deque(maxlen=200)
        self._skipped, self._all_read = 0, time.monotonic()
        self._debt_rose_at = 0.0  # when games last added to it
        self._saved_steps = self.learner.steps
        self._merger = retention.Merger(self._run)
        self._outage.insist(self._begin)

    def _begin(self) -> None:
        record_changes(self._config)
        if self._is_new or self._went_back:
            self._save()
        # With no model to serve there would be no games, and so no next version.
        if self._went_back or not self._publisher.is_usable(self._version):
            self._publish_version()
            log.info("published version %d", self._version)
        self._run.go_back_file.unlink(missing_ok=True)  # last: after a kill, it is all done again
        self._rules.write()

    def _publish_version(self) -> None:
        steps = self.learner.steps
        metadata = {recovery.STEPS: str(steps), recovery.CHECKPOINT: str(self._saved_steps)}
        metadata |= strategy_metadata(self.learner.method.is_stochastic)
        if self._last_batch:
            rows, moves, *_ = (column[: 2 * typical.COUNT] for column in self._last_batch.to(device.CPU))
            positions = typical.Positions.of(rows.numpy(), moves.numpy(), self._game.shape)
            metadata |= typical.as_metadata(positions, calibrates=isinstance(self.learner.network, Board))
        self._version = self._publisher.publish(self.learner.average_weights(), self._version, metadata)
        recovery.note_version(self._run, self._version)
        self.replay.staleness.note_version(self._version, steps)

    def run(self, stopped: Callable[[], bool]) -> None:
        looking = PeriodicTask(LOOK_SECONDS, self.look, longest=PACE_LIFETIME_SECONDS / 2)
        chores = [
            # First, since it can make the room that the others are waiting for.
            PeriodicTask(TIDY_SECONDS, self._enforce_retention),
            PeriodicTask(LOOK_SECONDS, self.report, longest=PACE_LIFETIME_SECONDS / 2),
            PeriodicTask(self._settings.publish_seconds, self.publish),
            PeriodicTask(self._settings.checkpoint_seconds, self.checkpoint),
            PeriodicTask(TIDY_SECONDS, self._merger.begin_if_due),
            PeriodicTask(MERGE_SECONDS, self._merge, longest=MERGE_SECONDS),
        ]

        def feed() -> None:
            self._room.clear()
            looking.do_if_due()
            if not self.prepare(wait=False):
                self._room.wait(IDLE_SECONDS)

        def do_chores() -> None:
            if self._outage.ongoing:
                self._merger.abandon()
            for chore in chores:
                chore.do_if_due()
            time.sleep(IDLE_SECONDS)

        self._metrics.begin_training()
        turns = {"feed": (feed, disk.Outage("reading")), "chores": (do_chores, self._outage)}
        with contextlib.closing(self._feeders), BackgroundThreads(turns) as helpers:
            self._step_until(stopped, helpers)
        self._merger.abandon()
        self.checkpoint()
        self.publish()
        self._run.write_pace(Pace(self.replay.games, hold=False))

    def _step_until(self, stopped: Callable[[], bool], helpers: BackgroundThreads) -> None:
        while not stopped():
            began, was_owed, seconds = time.monotonic(), self.training_debt >= self._settings.batch, 0.0
            helpers.check()
            if self._outage.ongoing:
                time.sleep(IDLE_SECONDS)
            else:
                seconds = self.step(patience=IDLE_SECONDS)
            outside = time.monotonic() - began - seconds
            idle = (
                0
                if was_owed
                else min(self._debt_rose_at - began if self._debt_rose_at > began else outside, outside)
            )
            self._metrics.waited.inc(idle)
            self._metrics.stalled.inc(outside - idle)

    @property
    def training_debt(self) -> float:
        """Positions, counting those in the batches that are ready."""
        return self.replay.training_debt + self._ahead.qsize() * self._settings.batch

    # The stepping thread's

    def step(self, patience: float = 0) -> float:
        """Returns the seconds that the step took, or 0 if no batch came in time."""
        try:
            group, place = self._ahead.get(timeout=patience)
        except Empty:
            return 0
        batch = group.result()[place]
        if self._ahead.qsize() <= self._most_ahead // 2:  # waking the feed for each would cost more
            self._room.set()
        began = time.monotonic()
        self._last_batch, self._batch_bytes = batch, batch.bytes
        self.learner.train(batch)
        seconds = time.monotonic() - began
        self._step_seconds.append(seconds)
        self._metrics.stepping.inc(seconds)
        return seconds

    # The feed's

    def look(self) -> None:
        if not self.replay.unread:
            self._all_read = time.monotonic()
        with self._metrics.stage("replay"):
            if fresh := self.replay.look():
                self._debt_rose_at = time.monotonic()
        self._metrics.fresh.inc(fresh)

    def prepare(self, wait: bool = True) -> bool:
        """Top up the batches, and read a file while they are trained on. False if nothing could be done."""
        replay = self.replay
        if not (replay.unread or (replay.ready and self._ahead.qsize() < self._most_ahead)):
            return False
        with self._metrics.stage("replay"):
            is_incomplete = len(replay.unread) > MAX_UNREAD and (
                sum(part.positions for part in replay.unread) > UNREAD_SHARE * replay.size
            )
            has_packed = not is_incomplete and self._top_up()
            has_read = bool(replay.unread) and replay.read_next(wait)
            if not self._held_out and (examples := replay.draw_held_out(VALIDATION_BATCH, self._rng)):
                self._held_out = self.learner.pack(examples)
        return has_packed or has_read

    def _top_up(self) -> bool:
        batch, room = self._settings.batch, self._most_ahead - self._ahead.qsize()
        together = max(min(PACKED_TOGETHER // batch, self._most_ahead // (2 * self._feeders.count)), 1)
        left = (
            min(room - room % together, int(self.replay.training_debt // batch)) if self.replay.ready else 0
        )
        for done in range(0, left, together):
            group = self.replay.start_packing(count := min(together, left - done), self._rng)
            for place in range(count):
                self._ahead.put((group, place))
        return left > 0

    # The chores

    def _enforce_retention(self) -> None:
        with self._metrics.stage("store"), self.replay.ledger_lock:
            retention.enforce(self._config, self.replay.window_size)
            self._run.chunks.warn_of_strays()

    def _merge(self) -> None:
        with self._metrics.stage("store"), self.replay.ledger_lock:
            self._merger.work()

    def _read_losses(self) -> None:
        for losses in self.learner.read_losses():
            self._skipped = 0 if losses else self._skipped + 1
            if losses:
                self._unpublished.append(losses)
                self._metrics.trained.inc(self._settings.batch)
                continue
            self._metrics.skipped.inc()
            if self._skipped == MAX_SKIPPED_STEPS:
                raise PlaymeshError(
                    f"the loss was not finite for {MAX_SKIPPED_STEPS} steps in a row, and nothing was "
                    "published from them. Lower trainer.learning_rate and start again, from the last "
                    "checkpoint"
                )

    def report(self) -> None:
        """Tell self-play whether to wait, and bring the metrics up to date."""
        self._read_losses()
        if heartbeat.is_supervised():  # or the file may be left from a run that was killed
            with contextlib.suppress(files.Damaged, TypeError, ValueError):
                self.learner.progress = float(files.read_json(self._run.progress_file))
        steps = self.training_debt // self._settings.batch if self.replay.size else 0
        step_seconds = float(np.median(self._step_seconds.copy() or [0]))
        if step_seconds:
            limits = (AHEAD_SECONDS / step_seconds, AHEAD_BATCHES, AHEAD_BYTES / self._batch_bytes)
            self._most_ahead = max(int(min(limits)), 2)
        behind = steps * step_seconds > MAX_BACKLOG_SECONDS
        behind |= time.monotonic() > self._all_read + MAX_BACKLOG_SECONDS and bool(self.replay.unread)
        self._run.write_pace(Pace(self.replay.games, hold=behind))
        self._metrics.behind.set(behind)
        self._metrics.window.set(self.replay.size)
        self._metrics.learning_rate.set(self.learner.learning_rate)
        for stat, steps_old in self.replay.staleness.figures().items():
            self._metrics.staleness.labels(stat).set(steps_old)
        self._metrics.count_training()

    def publish(self) -> None:
        self._read_losses()
        if not self._unpublished or self._skipped:
            # Without a model, an inference service that restarts could give no games, and so no steps.
            if not self._run.models.versions(self._game.name):
                self._publish_version()
            return
        with self._metrics.stage("publish"):
            self._publish_version()
            self._metrics.record_losses("training", self._unpublished)
            self._unpublished.clear()
            if self._held_out:
                self._metrics.record_losses("validation", [self.learner.validate(self._held_out)])
                self._held_out = None

    def checkpoint(self) -> None:
        self._read_losses()
        if (steps := self.learner.steps) != self._saved_steps and not self._skipped:
            with self._metrics.stage("store"):
                self._save()
                self._rules.refresh(self.replay.games)
            self._saved_steps = steps

    def _save(self) -> None:
        counters = {"positions": self.replay.positions, "owed": self.training_debt}
        checkpoints.save(
            self._run.checkpoints,
            {
                **self.learner.state(),
                **counters,
                "built_for": self._built_for,
                "abandoned": self.replay.abandoned,
            },
        )


def main(config: Config) -> None:
    plan = resources.enter("trainer", config.settings)
    memory.check(config.settings, plan, ["trainer"], game := config.game())
    if not heartbeat.is_supervised():  # or `up` has done it
        lifetime.announce_method(config, game)
    torch.set_num_threads(plan.trainer.threads)
    torch.set_flush_denormal(True)  # the moments of dead units decay into them, and they are slow
    metrics, signals = TrainerMetrics(), list[None]()
    with config.run.sole("trainer"), published(metrics, config.run.metrics):
        try:
            trainer = Trainer(config, metrics, plan.trainer)
            lifetime.on_stop(lambda: signals.append(None))
            trainer.run(lambda: bool(signals))
        except (MemoryError, RuntimeError) as error:
            if not is_lack_of_memory(error):
                raise
            raise PlaymeshError(
                "the learning pool has no memory for the network and its optimiser; "
                "raise trainer.memory_gb, or free the device"
            ) from None
