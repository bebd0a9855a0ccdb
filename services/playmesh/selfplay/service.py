"""`playmesh selfplay`: one process, with several cohorts in flight so that one searches while others wait."""

import asyncio
import contextlib
import gc
import logging
import os
import time
from collections import deque
from pathlib import Path

import numpy as np

from playmesh.config.rising import Rising
from playmesh.config.settings import Settings
from playmesh.encoding.calibration import Calibration, random_games
from playmesh.errors import PlaymeshError
from playmesh.hardware import memory, placement
from playmesh.hardware.placement import Placement
from playmesh.launch import disk, lifetime
from playmesh.launch.service_metrics import published
from playmesh.models import resources
from playmesh.models.remote import RemoteEvaluator
from playmesh.records import book
from playmesh.records.stored import Records
from playmesh.rules.base import Game
from playmesh.rules.extensions import extensions_of
from playmesh.search.cache import Cache
from playmesh.search.evaluator import Evaluator
from playmesh.search.plan import Plan
from playmesh.search.pool import Cost
from playmesh.search.warm_up import compile_kernels
from playmesh.selfplay import sizing
from playmesh.selfplay.cohort import Cohort, SelfplayOptions
from playmesh.selfplay.metrics import SelfplayMetrics
from playmesh.selfplay.resignation import Resignation
from playmesh.selfplay.threads import Threads
from playmesh.store import parquet
from playmesh.store.files import DiskFull
from playmesh.store.run import Pace
from playmesh.store.run_config import Config
from playmesh_client._wire import LOW_PRIORITY

log = logging.getLogger(__name__)

WRITE_EVERY_SECONDS = 2.0
PACE_SECONDS, COUNT_SECONDS = 0.25, 2
NICENESS = 3  # outside callers and the trainer go first, and the model's workers after
RATE_SECONDS = 20  # the span of the games-per-minute gauge


def options_of(settings: Settings, game: Game) -> SelfplayOptions:
    own = settings.selfplay
    return SelfplayOptions(
        own.random_moves,
        own.fast_moves,
        own.opening_moves,
        None if own.resign == "never" else Resignation(stops=own.resign == "stop"),
        sorted(own.temperature),
        own.random_setups,
        book.read(game, Path(own.book), np.random.default_rng(settings.trainer.seed)) if own.book else None,
    )


def plan_after(config: Config, game: Game, games: int, positions: int) -> Plan:
    """Once the run has so many."""
    settings, own = config.settings, config.settings.selfplay
    plan = settings.search.plan(settings.method_for(game), games)
    simulations = Rising.of(settings, config.chosen, game).simulations(plan, positions)
    return plan._replace(simulations=simulations, noise=own.noise, dirichlet_alpha=own.dirichlet_alpha)


def measure_of(config: Config, game: Game) -> Calibration:
    """A run of format 1 has none."""
    return config.calibration or Calibration(length=len(random_games(game, 1, np.random.default_rng(0))[0]))


class Selfplay:
    def __init__(self, config: Config, game: Game, metrics: SelfplayMetrics) -> None:
        self._settings, self._run, self._game, self._metrics = config.settings, config.run, game, metrics
        self._config = config
        self._measured = measure_of(config, game)
        self._outage = disk.Outage("self-play")
        self._unsaved: list[Records] = []  # two seconds of games at most, since play waits for a full disk
        self._moves, self._finished, self._length = 0, 0, round(self._measured.length)
        # A number that the user has given is kept to from the start.
        self._grows = bool(config.calibration) and "selfplay.games" not in config.chosen
        self._games_in_run = (
            self._run.chunks.listing().games if self._settings.search.schedule or self._grows else 0
        )
        self._positions = 0
        self._plan = self._plan_after(Pace(0, False))
        self._processes = 1  # of self-play, in the whole mesh
        self._may_play = asyncio.Event()
        self._cache: Cache | None = None
        self._threads: Threads | None = None
        self._options = options_of(config.settings, game)

    def _plan_after(self, pace: Pace) -> Plan:
        self._games_in_run = max(pace.games, self._games_in_run, self._finished)
        self._positions = max(pace.positions, self._positions)
        return plan_after(self._config, self._game, self._games_in_run, self._positions)

    async def play(self, placed: Placement, replica: int) -> None:
        evaluator = RemoteEvaluator(self._game, self._config, LOW_PRIORITY, replica)
        if megabytes := self._settings.selfplay.cache_mb:
            self._cache = Cache(evaluator, self._game.shape, megabytes * 1e6)
        cores = placed.pools[placement.ACTING].cores // placed.selfplay_processes
        if cores > 1 and extensions_of(self._game).threads:
            self._threads = Threads(min(cores, placement.COHORTS))
        async with evaluator.connected():
            games = placed.games
            if "selfplay.games" not in self._config.chosen:
                sharing = placed.selfplay_processes / placed.pools[placement.ACTING].cores
                games = await sizing.games_at_once(
                    self._game, evaluator, self._plan, self._measured, games, sharing
                )
            most = placed.games if self._grows else games
            sizes = [len(part) for part in np.array_split(np.arange(most), min(placement.COHORTS, most))]
            worlds = f"{self._plan.worlds} worlds x " * (self._plan.worlds > 1)
            how = (
                f"at {worlds}{self._plan.simulations} simulations"
                if self._plan.simulations
                else "with no search"
            )
            log.info("playing %s%d games at once, %s", "up to " * self._grows, most, how)
            try:
                await lifetime.together(
                    self._keep_pace(),
                    self._keep_saving(),
                    self._keep_counting_processes(replica),
                    *(
                        self._play_cohort(self._cache or evaluator, size, placed.games, games)
                        for size in sizes
                    ),
                )
            finally:
                self._save_at_the_end()  # before the connection is closed, which could stall

    def is_stuck(self) -> bool:
        return bool(self._threads and self._threads.is_stuck())

    def _save_at_the_end(self) -> None:
        try:
            self._save(*self._encoded(self._unsaved))
        except DiskFull as error:
            lost = sum(len(batch.ids) for batch in self._unsaved)
            raise PlaymeshError(f"{lost:,} finished games were not saved: {error}") from None

    async def _play_cohort(self, evaluator: Evaluator, size: int, most: int, affordable: int) -> None:
        cohort = Cohort(self._game, evaluator, size, np.random.default_rng(), self._options, self._threads)
        brisk = "selfplay.games" in self._game.__declaration__.defaults
        while True:
            await self._may_play.wait()
            began = time.monotonic()
            if self._grows:
                games, window = self._games_in_run, self._settings.trainer.window
                in_mesh = sizing.in_play(games, self._measured, window, most, brisk)
                # The model was timed for random games, and real ones may be far shorter.
                shorter = max(self._length * self._finished / max(self._moves, 1), 1)
                cohort.most = min(
                    size, sizing.cohort_after(games, in_mesh, self._processes, int(affordable * shorter))
                )
            before = cohort.in_play
            if records := await cohort.move(self._plan):
                self._unsaved.append(records)
                self._finished += len(records.ids)
                self._metrics.games.inc(len(records.ids))
            self._metrics.stalled.inc(cohort.stalled)
            cohort.stalled = 0
            self._metrics.in_play.inc(cohort.in_play - before)
            self._metrics.moves.inc(cohort.in_play)
            self._moves += cohort.in_play
            to_go = 0 if self._finished else cohort.moves_before(self._length)
            self._metrics.first_games.set(to_go * (time.monotonic() - began) / cohort.playing())
            cost, cohort.search.cost = cohort.search.cost, Cost()
            self._metrics.stage_seconds.labels("search").inc(cost.search)
            self._metrics.stage_seconds.labels("encode").inc(cost.encode)
            self._metrics.simulations.inc(cost.simulations)
            if giving_up := self._options.resignation:
                for kind in ("resigned", "checked", "wrong"):
                    self._metrics.resignations.labels(kind).inc(getattr(giving_up, kind))
                    setattr(giving_up, kind, 0)
            if self._cache:
                self._metrics.cached.inc(self._cache.hits)
                self._cache.hits = 0

    async def _keep_pace(self) -> None:
        history: deque[tuple[float, int]] = deque(maxlen=int(RATE_SECONDS / PACE_SECONDS))
        while True:
            pace = self._run.read_pace()
            self._plan = self._plan_after(pace)
            (self._may_play.clear if pace.hold or self._outage.ongoing else self._may_play.set)()
            if not self._finished:
                history.clear()  # start-up is not part of the rate
            history.append((time.monotonic(), self._finished))
            await asyncio.sleep(PACE_SECONDS)
            if self._threads:
                self._threads.reconsider()
            self._metrics.held.inc(PACE_SECONDS * pace.hold)
            since, finished = history[0]
            self._metrics.rate.set(60 * (self._finished - finished) / (time.monotonic() - since))

    async def _keep_counting_processes(self, replica: int) -> None:
        """A Procfile runner may start any number, and workers come and go."""
        while self._grows:
            with contextlib.suppress(OSError):
                self._processes = self._run.replicas_everywhere("selfplay", own=replica)
            await asyncio.sleep(COUNT_SECONDS)

    async def _keep_saving(self) -> None:
        def save() -> None:
            self._save(*encoded)
            disk.check_room(self._run.path, self._settings.store.min_free_gb)

        while True:
            await asyncio.sleep(WRITE_EVERY_SECONDS)
            # On the event loop, this would keep every search waiting for its answers.
            encoded = await asyncio.to_thread(self._encoded, self._unsaved.copy())
            self._outage.attempt(save)

    def _encoded(self, batches: list[Records]) -> tuple[list[Records], bytes]:
        began = time.thread_time()
        data = parquet.to_bytes(batches) if batches else b""
        self._metrics.stage_seconds.labels("store").inc(time.thread_time() - began)
        return batches, data

    def _save(self, batches: list[Records], data: bytes) -> None:
        """They are the first of the unsaved."""
        if not batches:
            return
        games, positions = (
            sum(len(batch.ids) for batch in batches),
            sum(int(np.count_nonzero(batch.weight)) for batch in batches),
        )
        self._run.chunks.add(self._metrics.id, games, positions, data)
        del self._unsaved[: len(batches)]
        self._metrics.stored.inc(len(data))


def main(config: Config) -> None:
    plan = resources.enter("selfplay", config.settings)
    game, metrics = config.game(), SelfplayMetrics()
    memory.check(config.settings, plan, ["selfplay"], game)
    with config.run.replica("selfplay") as number, published(metrics, config.run.metrics):
        asyncio.run(compile_kernels(game))
        os.nice(NICENESS)
        # A plain game makes objects by the million, and each collection would walk the libraries' too.
        gc.freeze()
        gc.set_threshold(200_000)
        selfplay = Selfplay(config, game, metrics)
        lifetime.run_until_stopped(selfplay.play(plan, number), selfplay.is_stuck)
