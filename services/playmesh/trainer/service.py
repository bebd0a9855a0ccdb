"""`playmesh trainer`. One thread takes the steps, one directs its feeders, and one does the chores."""

import contextlib
import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, Queue

import numpy as np
import torch
from numpy.random import Generator

from playmesh.backends import typical
from playmesh.errors import PlaymeshError
from playmesh.hardware import memory, placement
from playmesh.launch import disk, heartbeat, lifetime
from playmesh.launch.service_metrics import published
from playmesh.learning.batches import Packed
from playmesh.learning.learner import Losses, is_lack_of_memory
from playmesh.models import resources
from playmesh.models.local import SIZE, strategy_metadata
from playmesh.networks.board import Board
from playmesh.networks.heads import WithHeads
from playmesh.rules.extensions import targets_of
from playmesh.store import files, guesses
from playmesh.store.guesses import Guesses
from playmesh.store.run import PACE_LIFETIME_SECONDS, Pace
from playmesh.store.run_config import Config, record_changes
from playmesh.trainer import checkpoints, device, recovery, retention
from playmesh.trainer.feeders import Feeders
from playmesh.trainer.growth import Growth
from playmesh.trainer.metrics import TrainerMetrics
from playmesh.trainer.replay import Replay
from playmesh.trainer.rules_record import RulesRecord
from playmesh.trainer.starting import Start
from playmesh.trainer.threads import IDLE_SECONDS, BackgroundThreads, PeriodicTask
from playmesh.trainer.trainee import Trainee

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.25
TIDY_SECONDS = 10
MERGE_SECONDS = 1
# Self-play waits while the trainer owes more than this much work. Games arrive in bursts, two seconds apart.
MAX_BACKLOG_SECONDS = 4.0
MAX_SKIPPED_STEPS = 50  # in a row
VALIDATION_BATCH = 1024
# Of batches prepared ahead: enough to go on stepping while a file is read. More would only be staler.
AHEAD_SECONDS, AHEAD_BATCHES, AHEAD_BYTES = 0.1, 64, 256e6
PACKED_TOGETHER = 2048  # rows; Python's part of the work, which holds the GIL, is the same for any number


class Trainer:
    def __init__(
        self,
        config: Config,
        metrics: TrainerMetrics,
        allocation: placement.Allocation,
        follows_goal: bool = True,
    ) -> None:
        """If it `follows_goal`, its learning rate falls towards the end that `up` was given."""
        self._config, self._run, self._metrics = config, config.run, metrics
        self._settings = settings = config.settings.trainer
        self._game = game = config.game()
        trainee = Trainee(config, game, device.choose(settings, allocation, metrics))
        if targets_of(game) and not isinstance(trainee.learner.network, WithHeads):
            name = config.settings.network.name
            log.warning("%s has no heads for the targets of %s, so they are not learned", name, game.name)
        self._feeders = Feeders(config, game, allocation.feeders, metrics)
        self.replay = Replay(config, game, trainee.learner, self._feeders)
        self._outage, self._rules = disk.Outage("training"), RulesRecord(config, game)
        start = Start(config, game, trainee, self.replay)
        self._is_new = not start.resume(self._outage)
        self._went_back = start.go_back()
        self._built_for, self._version = start.built_for, start.version
        self._take_on(start.trainee)
        self.growth = Growth(config, start.tried_at)
        self._unseen: Packed | None = None  # imported positions, on which the next version is tried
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
        self._saved_steps, self._saved_study = self.learner.steps, self.replay.study.through
        self._follows_goal = follows_goal
        self._merger = retention.Merger(self._run)
        self._outage.insist(self._begin)

    def _take_on(self, trainee: Trainee) -> None:
        self.trainee, self.learner, self.replay.learner = trainee, trainee.learner, trainee.learner
        self.learner.on_out_of_memory = self._metrics.out_of_memory.inc
        self._metrics.parameters.set(trainee.parameters)

    def _begin(self) -> None:
        record_changes(self._config)
        self.replay.study.look()
        if self.replay.study.is_on:
            self.report()  # so that self-play waits from the first
        if self._is_new or self._went_back:
            self._save()
        # With no model to serve there would be no games, and so no next version.
        if self._went_back or not self.trainee.publisher.is_usable(self._version):
            self._publish_version()
            log.info("published version %d", self._version)
        self._run.go_back_file.unlink(missing_ok=True)  # last: after a kill, it is all done again
        self._rules.write()

    def _publish_version(self) -> None:
        steps = self.learner.steps
        metadata = {recovery.STEPS: str(steps), recovery.CHECKPOINT: str(self._saved_steps)}
        metadata |= {SIZE: json.dumps(self.trainee.size)} if self.trainee.size else {}
        metadata |= strategy_metadata(self.learner.method.is_stochastic)
        if self._last_batch:
            rows, moves, *_ = (column[: 2 * typical.COUNT] for column in self._last_batch.to(device.CPU))
            positions = typical.Positions.of(rows.numpy(), moves.numpy(), self._game.shape)
            metadata |= typical.as_metadata(positions, calibrates=isinstance(self.learner.network, Board))
        self._version = self.trainee.publisher.publish(
            self.learner.average_weights(), self._version, metadata
        )
        recovery.note_version(self._run, self._version)
        self.replay.staleness.note_version(self._version, steps)

    def run(self, stopped: Callable[[], bool]) -> None:
        looking = PeriodicTask(LOOK_SECONDS, self.look, longest=PACE_LIFETIME_SECONDS / 2)
        chores = [
            # First, since it can make the room that the others are waiting for.
            PeriodicTask(TIDY_SECONDS, self._enforce_retention),
            PeriodicTask(LOOK_SECONDS, self.report, longest=PACE_LIFETIME_SECONDS / 2),
            PeriodicTask(LOOK_SECONDS, self.adopt_winner),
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

        def grow() -> None:
            with self._metrics.stage("growth"):
                is_busy = self.growth.work(self.trainee, self.replay.games * (not self.replay.study.is_on))
            time.sleep(0 if is_busy else 4 * IDLE_SECONDS)

        self._metrics.begin_training()
        turns = {"feed": (feed, disk.Outage("reading")), "chores": (do_chores, self._outage)}
        turns |= {"growth": (grow, disk.Outage("growth"))} if self._settings.grow else {}
        with contextlib.closing(self._feeders), BackgroundThreads(turns) as helpers:
            self._step_until(stopped, helpers)
        self._merger.abandon()
        self.checkpoint()
        self.publish()
        self._run.write_pace(Pace(self.replay.games, False, self.replay.positions))

    def _step_until(self, stopped: Callable[[], bool], helpers: BackgroundThreads) -> None:
        while not stopped():
            began, was_owed, seconds = time.monotonic(), self.training_debt >= self.replay.batch, 0.0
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
        return self.replay.training_debt + self._ahead.qsize() * self.replay.batch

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
        self.growth.train(batch, self.learner.progress)
        seconds = time.monotonic() - began
        self._step_seconds.append(seconds)
        self._metrics.stepping.inc(seconds)
        return seconds

    def learn_all(self, rng: Generator) -> None:
        """Trains on all that is owed, on this thread alone, so that `rng` decides the result."""
        replay = self.replay
        while True:
            while replay.has_unread:
                replay.read_next()
            if ready := min(replay.batches_ready, max(PACKED_TOGETHER // replay.batch, 1)):
                for batch in replay.start_packing(ready, rng).result():
                    self.learner.train(batch)
                    self._last_batch = batch
                heartbeat.beat()
            elif not self._study_next_load():
                break
        if examples := replay.draw_held_out(VALIDATION_BATCH, self._rng):
            self._held_out = self.learner.pack(examples)

    def pass_over(self) -> None:
        """In place of `publish`, for steps whose version an earlier start has published."""
        self._read_losses()
        self._unpublished.clear()

    def tidy(self) -> None:
        self._enforce_retention()
        self._merger.begin_if_due()
        self._merge()

    # The feed's

    def look(self) -> None:
        if not self.replay.fresh.unread:
            self._all_read = time.monotonic()
        with self._metrics.stage("replay"):
            if fresh := self.replay.look():
                self._debt_rose_at = time.monotonic()
        self._metrics.fresh.inc(fresh)

    def prepare(self, wait: bool = True) -> bool:
        """Top up the batches, and read a file while they are trained on. False if nothing could be done."""
        replay = self.replay
        # With batches still to be trained on, a checkpoint would take the load as learned.
        if replay.study.is_on and self._ahead.empty():
            self._study_next_load()
        if not (replay.has_unread or (self._ahead.qsize() < self._most_ahead and replay.batches_ready)):
            return False
        with self._metrics.stage("replay"):
            has_packed = self._top_up()
            has_read = replay.has_unread and replay.read_next(wait)
            if not self._held_out and (examples := replay.draw_held_out(VALIDATION_BATCH, self._rng)):
                self._held_out = self.learner.pack(examples)
        return has_packed or has_read

    def _study_next_load(self) -> bool:
        """Of the imported games, if the present one is learned."""
        if is_learned := self.replay.study.go_on_if_learned():
            self._unseen = self.learner.pack(examples) if (examples := self.replay.unseen()) else None
        return is_learned

    def _top_up(self) -> bool:
        batch, room = self.replay.batch, self._most_ahead - self._ahead.qsize()
        together = max(min(PACKED_TOGETHER // batch, self._most_ahead // (2 * self._feeders.count)), 1)
        left = min(room - room % together, self.replay.batches_ready)
        for done in range(0, left, together):
            group = self.replay.start_packing(count := min(together, left - done), self._rng)
            for place in range(count):
                self._ahead.put((group, place))
        return left > 0

    # The chores

    def _enforce_retention(self) -> None:
        with self._metrics.stage("store"), self.replay.ledger_lock:
            retention.enforce(self._config, min(self.replay.window_size, self._settings.window))
            self._run.chunks.warn_of_strays()

    def _merge(self) -> None:
        with self._metrics.stage("store"), self.replay.ledger_lock:
            self._merger.work()

    def _read_losses(self) -> None:
        for losses in self.learner.read_losses():
            self._skipped = 0 if losses else self._skipped + 1
            if losses:
                self._unpublished.append(losses)
                self._metrics.trained.inc(self.replay.batch)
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
        # Without `up`, the file may be left from a run that was killed.
        if heartbeat.is_supervised() and self._follows_goal:
            with contextlib.suppress(files.Damaged, TypeError, ValueError):
                self.learner.progress = float(files.read_json(self._run.progress_file))
        steps = self.training_debt // self.replay.batch if self.replay.size else 0
        step_seconds = float(np.median(self._step_seconds.copy() or [0]))
        if step_seconds:
            limits = (AHEAD_SECONDS / step_seconds, AHEAD_BATCHES, AHEAD_BYTES / self._batch_bytes)
            self._most_ahead = max(int(min(limits)), 2)
        behind = steps * step_seconds > MAX_BACKLOG_SECONDS
        behind |= time.monotonic() > self._all_read + MAX_BACKLOG_SECONDS and bool(self.replay.fresh.unread)
        behind |= self.replay.study.is_on
        self._metrics.unstudied.set(self.replay.study.positions_left)
        self._run.write_pace(Pace(self.replay.games, behind, self.replay.positions))
        self._metrics.behind.set(behind)
        self._metrics.window.set(self.replay.size)
        self._metrics.learning_rate.set(self.learner.learning_rate)
        for stat, steps_old in self.replay.staleness.figures().items():
            self._metrics.staleness.labels(stat).set(steps_old)
        self._metrics.count_training()

    def publish(self, even_if_same: bool = False) -> None:
        self._read_losses()
        if not even_if_same and (not (self._unpublished or self._unseen) or self._skipped):
            # Without a model, an inference service that restarts could give no games, and so no steps.
            if not self._run.models.versions(self._game.name):
                self._publish_version()
            return
        with self._metrics.stage("publish"):
            self._publish_version()
            if self._unpublished:
                self._metrics.record_losses("training", self._unpublished)
            self._unpublished.clear()
            if self._held_out:
                self._metrics.record_losses("validation", [self.learner.validate(self._held_out)])
                self._held_out = None
            if unseen := self._unseen:
                self._unseen, share = None, self.learner.share_guessed(unseen)
                guesses.write(self._run, Guesses(version=self._version, moves=unseen.size, share=share))
                log.info(
                    "version %d guesses %.1f%% of the moves in imported games that it has not seen",
                    self._version,
                    100 * share,
                )

    def adopt_winner(self) -> None:
        """Its first checkpoint decides it: a kill before that leaves the smaller network."""
        if winner := self.growth.winner:
            self._read_losses()
            # Beyond any step that the other is still taking, since checkpoints are named by their steps.
            winner.learner.steps, winner.learner.progress = self.learner.steps + 2, self.learner.progress
            self._take_on(winner)
            self.growth.winner = None
            self.checkpoint()

    def checkpoint(self) -> None:
        self._read_losses()
        steps, studied = self.learner.steps, self.replay.study.through
        if (steps, studied) != (self._saved_steps, self._saved_study) and not self._skipped:
            with self._metrics.stage("store"):
                self._save()
                self._rules.refresh(self.replay.games)
            self._saved_steps, self._saved_study = steps, studied

    def _save(self) -> None:
        counters = {"positions": self.replay.positions, "owed": self.training_debt}
        checkpoints.save(
            self._run.checkpoints,
            {
                **self.trainee.state(),
                **counters,
                "built_for": self._built_for,
                "abandoned": self.replay.abandoned,
                "studied": self.replay.study.through,
                "tried_at": self.growth.tried_at,
            },
        )


def main(config: Config) -> None:
    config.run.refuse_if_repeatable()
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
