"""`playmesh trainer`."""

import json
import logging
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from playmesh import plugins
from playmesh.errors import InputError, PlaymeshError
from playmesh.games import fingerprint
from playmesh.runtime import disk, lifeline, lifetime, memory, placement
from playmesh.runtime.config import Config, record_changes
from playmesh.runtime.evaluators import model_metadata
from playmesh.store import damage, files
from playmesh.store.run import PACE_LIFETIME_SECONDS, Pace, RunDirectory
from playmesh.trainer import checkpoints, device, tidying
from playmesh.trainer.feed import Feed
from playmesh.trainer.learner import Learner, Losses, is_lack_of_memory
from playmesh.trainer.meters import TrainerMeters
from playmesh.trainer.publisher import Publisher

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.25
IDLE_SECONDS = 0.05
TIDY_SECONDS = 10
MERGE_SECONDS = 1
CHORE_SHARE = 0.03  # of the trainer's time, for each chore
# Self-play waits while the trainer owes more than this much work. Games arrive in bursts, two seconds apart.
MAX_BACKLOG_SECONDS = 4.0
MAX_SKIPPED_STEPS = 50  # in a row
VALIDATION_BATCH = 1024


class Chore:
    """Work that comes round every so often, or less often if it would take over CHORE_SHARE of the time."""

    def __init__(self, seconds: float, work: Callable[[], None], longest: float = 120) -> None:
        self._seconds, self._work, self._longest = seconds, work, longest
        self._due = time.monotonic() + seconds

    def do_if_due(self) -> None:
        if (began := time.monotonic()) >= self._due:
            self._work()
            self._due = began + max(
                self._seconds, min((time.monotonic() - began) / CHORE_SHARE, self._longest)
            )


class Trainer:
    def __init__(self, config: Config, meters: TrainerMeters, post: placement.Post) -> None:
        self._config, self._run, self._meters = config, config.run, meters
        self._settings = settings = config.settings.trainer
        self._game = game = config.game()
        self._built_for = {**model_metadata(game), "network.name": config.settings.network.name}
        network = config.settings.network.name
        self.learner = Learner(game, network, settings, device.choose(game, network, settings, post, meters))
        self.learner.on_out_of_memory = meters.out_of_memory.inc
        self.feed = Feed(game, self._run, settings, self.learner)
        # First, since a network that cannot be exported must not begin a run, which would freeze its name.
        self._publisher = Publisher(game, self.learner.average, self._run.models)
        self._outage = disk.Outage("training")
        self._is_new = not self._resume()
        self._rng = np.random.default_rng([settings.seed, self.learner.steps])
        self._unpublished: deque[Losses] = deque(maxlen=1000)
        self._step_seconds: deque[float] = deque(maxlen=200)
        self._skipped, self._all_read = 0, time.monotonic()
        self._saved_steps = self.learner.steps
        self._merger = tidying.Merger(self._run)
        self._outage.insist(self._begin)

    def _begin(self) -> None:
        record_changes(self._config)
        # With no model to serve there would be no games, and so no next version.
        if not self._publisher.newest_is_usable():
            log.info("published version %d", self._publisher.publish(self.learner.average))
        if self._is_new:
            self._save()
        if not self._run.fingerprint_file.exists():
            files.write(self._run.fingerprint_file, json.dumps(fingerprint.take(self._game)).encode())

    def _resume(self) -> bool:
        """Whether the run has a checkpoint of its own."""
        if state := checkpoints.load_newest(self._run.checkpoints, self._set_aside):
            self._restore(state, self._run.path)
            self.feed.positions, self.feed.owed = state["positions"], state["owed"]
            log.info("resumed at step %d", self.learner.steps)
            return True
        if source := self._settings.init_from:
            state = checkpoints.load_newest(RunDirectory(Path(source)).checkpoints)
            if state is None:
                raise InputError(f"trainer.init_from: there is no checkpoint in {source}")
            self._restore({**state, "network": state["average"], "optimiser": None, "steps": 0}, Path(source))
        log.info("starting from %s", f"the weights of {source}" if source else "random weights")
        return False

    def _set_aside(self, checkpoint: files.Damaged) -> None:
        self._outage.insist(lambda: damage.set_aside(self._run, checkpoint))

    def _restore(self, state: dict[str, Any], source: Path) -> None:
        theirs = state["built_for"]
        for key, ours in reversed(self._built_for.items()):
            if theirs.get(key) != ours:
                raise InputError(
                    f"the weights in {source} do not fit this run: they have {key} {theirs.get(key)}, "
                    f"not {ours}. The game.* and network.* settings must agree"
                )
        with plugins.blamed_on(f"the network has changed since the weights in {source} were saved"):
            self.learner.restore(state)

    def run(self, stopped: Callable[[], bool]) -> None:
        chores = [
            # First, since it can make the room that the others are waiting for.
            Chore(TIDY_SECONDS, lambda: tidying.tidy(self._config, self.feed.reach)),
            Chore(LOOK_SECONDS, self.look, longest=PACE_LIFETIME_SECONDS / 2),
            Chore(self._settings.publish_seconds, self.publish),
            Chore(self._settings.checkpoint_seconds, self.checkpoint),
            Chore(TIDY_SECONDS, self._merger.begin_if_due),
            Chore(MERGE_SECONDS, self._merge, longest=MERGE_SECONDS),
        ]

        def turn() -> None:
            lifeline.beat()
            if self._outage.ongoing:
                self._merger.abandon()
            for chore in chores:
                chore.do_if_due()
            if not self.work():
                time.sleep(IDLE_SECONDS)
                self._meters.waited.inc(IDLE_SECONDS)

        while not stopped():
            self._outage.insist(turn, give_up=stopped)
        self._merger.abandon()
        self.checkpoint()
        self.publish()
        self._run.write_pace(Pace(self.feed.games, hold=False))

    def _merge(self) -> None:
        with self._meters.stage("store"):
            self._merger.work()

    def work(self) -> bool:
        """Read a file or take a step. False if there is nothing to do."""
        if self.feed.unread:
            with self._meters.stage("replay"):
                self.feed.read_next()
        elif self.feed.ready:
            with self._meters.stage("train"):
                self._step()
        else:
            return False
        return True

    def _step(self) -> None:
        began = time.monotonic()
        losses = self.learner.train(self.feed.draw(self._rng))
        self._step_seconds.append(time.monotonic() - began)
        self._skipped = 0 if losses else self._skipped + 1
        if losses:
            self._unpublished.append(losses)
            self._meters.trained.inc(self._settings.batch)
            return
        self._meters.skipped.inc()
        if self._skipped == MAX_SKIPPED_STEPS:
            raise PlaymeshError(
                f"the loss was not finite for {MAX_SKIPPED_STEPS} steps in a row, and nothing was published "
                "from them. Lower trainer.learning_rate and start again, from the last checkpoint"
            )

    def look(self) -> None:
        if not self.feed.unread:
            self._all_read = time.monotonic()
        self._meters.fresh.inc(self.feed.look())
        step_seconds = float(np.median(self._step_seconds or [0]))
        behind = (
            self.feed.owed / self._settings.batch * step_seconds > MAX_BACKLOG_SECONDS and self.feed.ready
        )
        behind |= time.monotonic() > self._all_read + MAX_BACKLOG_SECONDS and bool(self.feed.unread)
        self._run.write_pace(Pace(self.feed.games, hold=behind))
        self._meters.behind.set(behind)
        self._meters.window.set(self.feed.size)
        self._meters.learning_rate.set(self.learner.learning_rate)

    def publish(self) -> None:
        if not self._unpublished or self._skipped:
            return
        with self._meters.stage("publish"):
            self._publisher.publish(self.learner.average)
        self._meters.record_losses("training", self._unpublished)
        self._unpublished.clear()
        if held_out := self.feed.draw_held_out(VALIDATION_BATCH, self._rng):
            self._meters.record_losses("validation", [self.learner.validate(held_out)])

    def checkpoint(self) -> None:
        if self.learner.steps != self._saved_steps and not self._skipped:
            self._save()
            self._saved_steps = self.learner.steps

    def _save(self) -> None:
        counters = {"positions": self.feed.positions, "owed": self.feed.owed}
        checkpoints.save(
            self._run.checkpoints, {**self.learner.state(), **counters, "built_for": self._built_for}
        )


def main(config: Config) -> None:
    plan = placement.enter("trainer", config.settings)
    memory.check(config.settings, plan, ["trainer"], config.game())
    torch.set_num_threads(plan.trainer.threads)
    torch.set_flush_denormal(True)  # the moments of dead units decay into them, and they are slow
    meters, signals = TrainerMeters(), list[None]()
    with config.run.sole("trainer"), meters.published(config.run.metrics):
        try:
            trainer = Trainer(config, meters, plan.trainer)
            lifetime.on_stop(lambda: signals.append(None))
            trainer.run(lambda: bool(signals))
        except (MemoryError, RuntimeError) as error:
            if not is_lack_of_memory(error):
                raise
            raise PlaymeshError(
                "the learning pool has no memory for the network and its optimiser; "
                "raise trainer.memory_gb, or free the device"
            ) from None
