"""`playmesh turns`. In each turn, some games are played to their ends, and then trained on.

A turn's chances are seeded by its number. So a stop needs to save nothing: the next start goes on from the
last turn that was saved, and takes the later ones again, writing only what is missing.
"""

import contextlib
import copy
import hashlib
import math
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from playmesh.backends.model import Model
from playmesh.errors import InputError
from playmesh.hardware import machine
from playmesh.hardware.placement import Allocation
from playmesh.launch import disk, heartbeat, lifetime
from playmesh.launch.service_metrics import published
from playmesh.models import resources
from playmesh.models.local import LocalEvaluator, finish
from playmesh.records.stored import Records
from playmesh.repeatable import saved
from playmesh.repeatable.metrics import TurnMetrics
from playmesh.rules.base import Array
from playmesh.rules.extensions import extensions_of
from playmesh.search.cache import Cache
from playmesh.search.evaluator import Prediction
from playmesh.selfplay.cohort import Cohort, SelfplayOptions
from playmesh.selfplay.service import measure_of, options_of, plan_after
from playmesh.store import parquet
from playmesh.store.run import LEAVING
from playmesh.store.run_config import Config
from playmesh.trainer import recovery
from playmesh.trainer.service import Trainer

WRITER = "0"  # in its files' names
# A turn adds a share of the run's games, so that a young run plays with new weights often.
FEWEST_POSITIONS, MOST_POSITIONS, GROWTH = 2048, 100_000, 1 / 8
FEWEST_GAMES = 16  # for a core
DECIDING = ("method.", "search.", "selfplay.", "trainer.")
SAVING_SHARE = 0.05  # of the time


def _terms_of(config: Config) -> dict[str, Any]:
    """All that the result depends on. A setting that the user has given may not rise, so that counts too."""
    flat = config.settings.flat()
    keys = [key for key in flat if key.startswith(DECIDING) and not key.endswith("_seconds")]
    terms = {key: f"{flat[key]}{' by default' * (key not in config.chosen)}" for key in keys}
    return terms | {"its imported games": config.run.imported.listing().games}


class Turns:
    def __init__(self, config: Config, metrics: TurnMetrics, cores: int) -> None:
        self._config, self._run, self._metrics, self._game = config, config.run, metrics, config.game()
        kept = saved.read(config.run.turn_file) if config.run.turn_file.exists() else None
        self._terms = _terms_of(config)
        for key, then in kept[0]["terms"].items() if kept else ():
            if (now := self._terms.get(key, then)) != then:
                raise InputError(f"a repeatable run cannot change {key} from {then} to {now}; {LEAVING}")
        self._trainer = Trainer(config, metrics, Allocation(cores), follows_goal=False)
        self._length, self._outage = measure_of(config, self._game).length, disk.Outage("the turn")
        self.turn, self._save_at = 0, 0.0
        # Each core's share of the games has chances, and a threshold for resigning, of its own. The shares
        # stay as they began, on any number of cores.
        options, count = (
            options_of(config.settings, self._game),
            len(kept[0]["resignations"]) if kept else cores,
        )
        self._shares = [
            options._replace(resignation=copy.deepcopy(options.resignation)) for _ in range(count)
        ]
        if kept:
            self._restore(*kept)
        else:
            self._save()
        self._threads = ThreadPoolExecutor(cores if extensions_of(self._game).threads else 1)

    @property
    def games(self) -> int:
        return self._trainer.replay.games

    def _save(self) -> None:
        began, replay = time.monotonic(), self._trainer.replay
        state = {
            "terms": self._terms,
            "learner": self._trainer.learner.state(),
            "counts": [self.turn, replay.games, replay.positions, replay.training_debt],
            "study": [replay.study.through, replay.study.read],
            "resignations": [share.resignation and share.resignation.state() for share in self._shares],
        }
        self._outage.insist(lambda: saved.write(self._run.turn_file, state, replay.training.state()))
        self._save_at = began + (time.monotonic() - began) / SAVING_SHARE

    def _restore(self, state: dict[str, Any], window: dict[str, Array]) -> None:
        replay = self._trainer.replay
        self._trainer.learner.restore(state["learner"])
        self.turn, replay.games, replay.positions, replay.training_debt = state["counts"]
        replay.study.restart(*state["study"])
        replay.training.restore(window)
        for share, kept in zip(self._shares, state["resignations"], strict=True):
            if share.resignation and kept:
                share.resignation.restore(kept)

    def _size(self) -> int:
        """For each share."""
        settings, replay = self._config.settings, self._trainer.replay
        positions = min(max(GROWTH * replay.positions, FEWEST_POSITIONS), MOST_POSITIONS, replay.capacity / 2)
        length = replay.positions / replay.games if replay.positions else self._length
        games = max(positions / length, FEWEST_GAMES * len(self._shares))
        if "selfplay.games" in self._config.chosen and settings.selfplay.games != "auto":
            games = min(games, settings.selfplay.games)
        return math.ceil(games / len(self._shares))

    def _play(self, model: LocalEvaluator, share: int, options: SelfplayOptions) -> list[Records]:
        async def evaluate(rows: Array, moves: Array) -> Prediction:
            self._metrics.model.batch_size.observe(len(rows))
            with self._metrics.stage("model"):
                return model.predict(rows, moves)

        settings, game, replay = self._config.settings, self._game, self._trainer.replay
        seed, megabytes = [settings.trainer.seed, self.turn, 1 + share], settings.selfplay.cache_mb
        cohort = Cohort(
            game,
            Cache(evaluate, game.shape, megabytes * 1e6) if megabytes else evaluate,
            self._size(),
            np.random.default_rng(seed),
            options,
            name=hashlib.blake2b(repr(seed).encode(), digest_size=10).hexdigest(),
        )
        batches = finish(cohort.play_once(plan_after(self._config, game, replay.games, replay.positions)))
        self._metrics.play.stalled.inc(cohort.stalled)
        for stage in ("search", "encode"):
            self._metrics.count_stage(stage, getattr(cohort.search.cost, stage))
        return batches

    def take_turn(self) -> None:
        """Turn 0 only learns from imported games. Turn n plays with version n, and publishes the next."""
        trainer, replay, metrics, data = self._trainer, self._trainer.replay, self._metrics, b""
        before = replay.games, replay.positions
        if self.turn:
            metrics.play.moves.inc()  # `up` counts its time from the first
            exported = trainer.trainee.publisher.export(trainer.learner.average_weights())
            model = LocalEvaluator(self._game, Model(exported), self.turn)
            metrics.model.version.set(self.turn)
            shares = self._threads.map(lambda share: self._play(model, *share), enumerate(self._shares))
            data = parquet.to_bytes([records for batches in shares for records in batches])
            replay.take(parquet.from_bytes(data, self._game.shape))
        rng = np.random.default_rng([self._config.settings.trainer.seed, self.turn])
        torch.manual_seed(int(rng.integers(2**63)))
        trainer.learn_all(rng)
        self._outage.insist(lambda: self._store(data, replay.games - before[0], replay.positions - before[1]))
        self.turn += 1
        if time.monotonic() > self._save_at:
            self._save()
        trainer.report()
        self._outage.insist(trainer.tidy)

    def _store(self, data: bytes, games: int, positions: int) -> None:
        """The games go last, since `up` stops the run once they are there."""
        trainer, stored = self._trainer, self._run.chunks.listing().games
        if self.games - games < stored < self.games:
            raise InputError(f"{self._run.path} has had other games or settings since its last saved turn")
        if self.turn and recovery.last_version(self._run, self._game) <= self.turn:
            trainer.checkpoint()
            trainer.publish(even_if_same=True)
        else:
            trainer.pass_over()
        if stored < self.games:
            disk.check_room(self._run.path, self._config.settings.store.min_free_gb)
            self._run.chunks.add(WRITER, games, positions, data)
            self._metrics.play.games.inc(games)
            self._metrics.play.moves.inc(positions)
            self._metrics.fresh.inc(positions)


def main(config: Config, until_games: int | None) -> None:
    resources.enter("trainer", config.settings)
    torch.set_num_threads(1)  # sums then come in one order
    torch.set_flush_denormal(True)
    metrics = TurnMetrics()
    with config.run.sole("trainer"), contextlib.ExitStack() as stack:
        stack.enter_context(published(metrics, config.run.metrics))
        lifetime.end_on_stop(stack.close)
        turns = Turns(config, metrics, machine.cores())
        metrics.begin_training()
        while turns.games < (until_games or math.inf):
            turns.take_turn()
        while heartbeat.is_supervised():  # or `up` would start it again
            heartbeat.beat()
            time.sleep(heartbeat.BEAT_SECONDS)
