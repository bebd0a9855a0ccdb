"""`playmesh grow`: moves a run to another network, which first learns from the run's stored games."""

import contextlib
import logging
import math
import sys
import time
import timeit
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from playmesh.config import resolve, sources
from playmesh.config.sources import Layer, Options
from playmesh.errors import InputError, PlaymeshError
from playmesh.hardware import machine
from playmesh.learning.learner import Learner
from playmesh.models import resources
from playmesh.models.local import model_metadata, strategy_metadata
from playmesh.networks import registry
from playmesh.rules.base import Game, Reads
from playmesh.store import run_config
from playmesh.store.run_config import Config
from playmesh.trainer import checkpoints, device, recovery
from playmesh.trainer.feeders import Feeders
from playmesh.trainer.metrics import TrainerMetrics
from playmesh.trainer.publisher import Publisher
from playmesh.trainer.replay import Replay
from playmesh.trainer.trainee import Trainee

log = logging.getLogger(__name__)

PREFIX = "network."
RETIME_SECONDS, TIMED_STEPS = 20, 3
HELD_OUT = 4096  # positions on which the two networks are compared
MOST_PASSES = 20  # over the window
CLOSE_ENOUGH = 1.01  # times the old network's loss
CHECK_SECONDS = 10
STEADY = sources.from_values({"trainer.window": 0, "trainer.batch": 0}, "grow")  # so that neither rises


def configs(options: Options) -> tuple[Config, Config]:
    """The run as it is, and with the network that is asked for."""
    asked, stored = sources.asked(options), run_config.path_of(options)
    old = run_config.as_stored(stored, import_game=True, asked=asked)
    wanted: Layer = {key: given for key, given in asked.items() if key.startswith(PREFIX)}
    grown = (checkpoints.load_newest(old.run.checkpoints)[0] or {}).get("size", {})
    kept = present = old.layer | sources.from_values({"network.options": grown}, "the run's growth")
    if "network.name" in wanted and wanted["network.name"].value != old.settings.network.name:
        kept = {key: given for key, given in kept.items() if not key.startswith(registry.OPTIONS)}
    layer = kept | {key: given for key, given in asked.items() if not key.startswith("game.")}
    settings = resolve.resolve(layer, old.calibration, True, machine.for_defaults(layer)).settings
    new = old._replace(layer=layer, settings=settings)
    own = old.settings.game.create().__declaration__.networks
    if (reads := registry.reads(settings.network.name, own)) != registry.reads(
        old.settings.network.name, own
    ) and (old.units.lists or reads == Reads.ACTIVE):
        raise InputError(
            f"{settings.network.name} reads other features than the run's network, so it needs a new run"
        )
    before, after = (
        resolve.checked_options(resolve.network_options(config.settings), given)
        for config, given in ((old, present), (new, layer))
    )
    if (old.settings.network.name, before) == (new.settings.network.name, after):
        raise InputError(
            "give the new network, as in --set network.options.width=64, or --set network.name=NAME"
        )
    network = new.settings.network.model_copy(update={"options": after})
    return old, new._replace(settings=new.settings.model_copy(update={"network": network}))


def main(options: Options, seconds: float) -> None:
    old, new = configs(options)
    run, game, settings = new.run, old.game(), new.settings.trainer
    run.refuse_if_repeatable()
    if run.is_in_use():
        raise InputError(f"the run in {run.path} is training; stop it first")
    with run.sole("trainer"):
        checkpoints.settle_growth(run.checkpoints, old.settings.network.model_dump_json())
        if not (state := checkpoints.load_newest(run.checkpoints)[0]):
            raise InputError(f"{run.path} has no checkpoint that can be read; start it with `playmesh up`")
        torch.set_flush_denormal(True)
        allocation, metrics = resources.plan(new.settings).trainer, TrainerMetrics()
        where = device.choose(settings, allocation, metrics)
        method = new.settings.method_for(game).imitation()
        teacher, pupil = (
            Trainee(old, game, where, state.get("size", {}), method),
            Trainee(new, game, where, {}, method),
        )
        teacher.learner.restore({**state, "network": state["average"], "optimiser": None})
        pupil.take_over_from(teacher)
        whole = settings.model_copy(update={"window_share": 1, "replay_ratio": 1})
        reading = new._replace(settings=new.settings.model_copy(update={"trainer": whole}))
        with contextlib.closing(Feeders(old, game, allocation.feeders, metrics)) as feeders:
            replay = Replay(reading._replace(layer=old.layer | STEADY), game, teacher.learner, feeders)
            replay.abandoned = state.get("abandoned", [])
            replay.study.through = sys.maxsize  # `up` sees to the imported games
            replay.look()
            while replay.has_unread:
                replay.read_next()
        log.info("training %s in place of %s, on %s positions", pupil, teacher, f"{replay.size:,}")
        _catch_up(pupil.learner, teacher.learner, replay, seconds, settings.batch)
        kept: dict[str, Any] = {key: state[key] for key in ("abandoned", "studied") if key in state}
        _adopt(
            old,
            new,
            game,
            {**pupil.state(), **kept, "positions": replay.positions, "owed": 0},
            pupil.publisher,
        )


def _use_quickest_threads(step: Callable[[], None]) -> None:
    """Every thread waits for the slowest, so with a core that is busy, fewer are many times quicker."""
    seconds = {}
    for threads in {max(machine.cores() >> halvings, 1) for halvings in range(8)}:
        torch.set_num_threads(threads)
        seconds[threads] = timeit.timeit(step, number=TIMED_STEPS)
    torch.set_num_threads(min(seconds, key=seconds.__getitem__))


def _catch_up(pupil: Learner, teacher: Learner, replay: Replay, seconds: float, batch: int) -> None:
    rng, deadline = np.random.default_rng(0), time.monotonic() + seconds
    if not replay.size or not (held_out := replay.draw_held_out(HELD_OUT, rng)):
        raise InputError("the run has too few games to grow from; train it for longer first")
    check, most_steps = pupil.pack(held_out), math.ceil(MOST_PASSES * replay.size / batch)
    each_pass, most_steps = most_steps // MOST_PASSES + 1, pupil.steps + most_steps
    bar, timed = teacher.loss_of_average(check), -math.inf

    def step() -> None:
        pupil.train(pupil.pack(replay.draw(rng)))

    while True:
        pause, last = (
            min(time.monotonic() + CHECK_SECONDS, deadline),
            min(pupil.steps + each_pass, most_steps),
        )
        while time.monotonic() < pause and pupil.steps < last:
            if time.monotonic() > timed + RETIME_SECONDS and pupil.steps:
                timed = time.monotonic()
                _use_quickest_threads(step)
            step()
        if not any(pupil.read_losses()) and time.monotonic() < deadline:
            raise PlaymeshError(
                "the loss is not finite, and the run is unchanged; lower trainer.learning_rate"
            )
        loss = pupil.loss_of_average(check)
        log.info("step %d: the loss on held-out games is %.3f, and was %.3f", pupil.steps, loss, bar)
        if loss <= CLOSE_ENOUGH * bar:
            return
        if pupil.steps >= most_steps:
            log.warning("it has learned all that these games can teach it, and may be weaker at first")
            return
        if time.monotonic() >= deadline:
            raise PlaymeshError("it has not caught up in time, and the run is unchanged; give more --seconds")


def _adopt(old: Config, new: Config, game: Game, state: Mapping[str, Any], publisher: Publisher) -> None:
    """Writing run.toml decides it. A kill before that leaves the old network, and one after it the new."""
    run, network = new.run, new.settings.network
    publisher.export(state["average"])  # which may refuse it
    built_for = {**model_metadata(game), "network.name": network.name}
    checkpoints.save_grown(run.checkpoints, {**state, "built_for": built_for}, network.model_dump_json())
    # Any other setting was for this command alone.
    layer = {k: g for k, g in old.layer.items() if not k.startswith(PREFIX)}
    trainer = old.settings.trainer.model_copy(update={"grow": False})  # a size that the user set stays
    settings = old.settings.model_copy(update={"network": network, "trainer": trainer})
    run_config.record_changes(old._replace(layer=layer, settings=settings))
    checkpoints.settle_growth(run.checkpoints, network.model_dump_json())
    metadata = dict.fromkeys((recovery.STEPS, recovery.CHECKPOINT), str(state["steps"]))
    metadata |= strategy_metadata(old.settings.method_for(game).is_stochastic)
    version = publisher.publish(state["average"], recovery.last_version(run, game), metadata)
    recovery.note_version(run, version)
    log.info("version %d is the new network's. `playmesh up` goes on with it", version)
