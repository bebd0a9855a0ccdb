"""`playmesh arena`."""

import asyncio
import collections
import contextlib
import logging
import math
import time

import numpy as np

from playmesh import plugins
from playmesh.arena import table
from playmesh.arena.budget import Account, clock, play_within
from playmesh.arena.metrics import ArenaMetrics
from playmesh.errors import PlaymeshError
from playmesh.hardware import machine
from playmesh.launch import disk, heartbeat, lifetime
from playmesh.launch.service_metrics import published
from playmesh.matches import choosers, goals, openings, opponents, tables
from playmesh.matches.driver import Match
from playmesh.matches.engines import Engine, EngineFailed
from playmesh.models import resources
from playmesh.models.local import LocalEvaluator, NotFinite
from playmesh.models.remote import RemoteEvaluator
from playmesh.models.source import Source
from playmesh.rules.base import Array
from playmesh.search.warm_up import compile_kernels
from playmesh.stats import ratings, sprt, tallies, trend
from playmesh.stats.results import Trial
from playmesh.store import metric_files, standings
from playmesh.store.run_config import Config
from playmesh_client._wire import LOW_PRIORITY

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
ANCHORS_PLAYED = 2  # the newest ones
FAILED_SECONDS = 60  # of rest after a trial that failed
FIRST_REST_SECONDS = 20  # at most, since the first trial's time may be mostly compilation
SOONEST_SECONDS, USUAL_SECONDS, AGE_SHARE = 15, 60, 0.2
FIXED_SHARE, ANCHOR_SHARE, TEST_SHARE = 0.25, 0.4, 0.35  # of a trial's time
TEST_OPENINGS = 64  # between looks at the test


def _interval(age: float) -> float:
    """Until the next trial. It is short in a young run, where a long trial would overdraw the share."""
    return max(SOONEST_SECONDS, min(age, USUAL_SECONDS), AGE_SHARE * age)


class Arena:
    def __init__(self, config: Config, metrics: ArenaMetrics, machine_cores: int = 1) -> None:
        self._run, self._settings, self._metrics = config.run, config.settings.arena, metrics
        self._source = Source(config, names_device=True)
        self._game, self._rng = self._source.game, np.random.default_rng()
        self._remote: RemoteEvaluator | None = None  # if inference has a GPU
        self._is_stochastic = config.settings.method_for(self._game).is_stochastic
        self._cores = self._settings.share * machine_cores
        self._is_sized = "arena.games" not in config.chosen  # a number that the user gave is kept to
        chosen, patience = self._settings.opponents, config.settings.engine.hang_seconds
        names = opponents.named(self._game) if chosen == "auto" else [ratings.ZERO, *chosen]
        self._fixed = {name: opponents.rival(self._game, name, self._rng, patience) for name in names}
        self._engines = [rival for rival in self._fixed.values() if isinstance(rival, Engine)]
        self._accounts = collections.defaultdict[tuple[str, str], Account](Account)
        self._test: tuple[Match, tuple[tables.Chooser, tables.Chooser]] | None = None  # the challenger's
        self.standings = standings.read(self._run)
        self._shared = any(trial.scale == "result" for trial in self.standings.trials[-1:])
        self._competes = False  # until seats have been seen to differ
        self._unusable: set[int] = set()
        self._outage = disk.Outage("the arena")
        if self.standings.trials:
            metrics.show(self.standings.trials[-1], self.standings.best)

    def close(self) -> None:
        for engine in self._engines:
            engine.close()

    def next_version(self) -> int | None:
        """The newest that has not been measured; but the first version first, as the run's starting point."""
        done = self.standings.trials[-1].version if self.standings.trials else 0
        versions = self._run.models.usable_versions(self._game.name)
        self._unusable &= set(versions)
        waiting = [version for version in versions if version > done and version not in self._unusable]
        return waiting[-1 if done else 0] if waiting else None

    def _save(self) -> None:
        self._outage.insist(lambda: standings.write(self._run, self.standings))

    async def measure(self, version: int) -> None:
        self.standings.on_trial = version  # which keeps the trainer from thinning it away
        self._save()
        age = metric_files.SnapshotReader(self._run.metrics).totals().get("playmesh_run_seconds_total")
        seconds = self._cores * _interval(age) if self._is_sized else math.inf
        try:
            player = self._network(version)
            if (
                not self._competes
                and (shared := await goals.is_shared(self._game, [player], self._rng)) is not None
            ):
                self._shared, self._competes = shared, not shared
            found = await self._play_anchors(version, player, ANCHOR_SHARE * seconds)
            found = await self._play_fixed(player, (FIXED_SHARE if found else 1) * seconds, not found) | found
        except PlaymeshError as error:
            log.warning("skipping version %d: %s", version, error)
            self._unusable.add(version)
            return
        for name, played in (await self._test_for_promotion(version, player, TEST_SHARE * seconds)).items():
            found[name] = np.concatenate([found.get(name, played[:0]), played])
        trial = Trial(
            version=version,
            time=time.time(),
            seconds=age,
            simulations=self._settings.simulations,
            scale="result" if self._shared else "elo",
            rating=0,
            rating_ci95=0,
            matches={name: tallies.match(played) for name, played in found.items()},
        )
        if self._shared and (own := trial.matches.get(ratings.ZERO)):
            trial.rating, trial.rating_ci95 = own.value, own.value_ci95
        table.add(self.standings, trial)
        self._save()
        self._metrics.show(trial, self.standings.best)
        log.info(
            "version %d: %s", version, "; ".join(filter(None, [trend.margins(trial), trend.rating(trial)]))
        )
        if sentence := trend.collapse(trial):
            log.warning("%s", sentence)

    def _network(self, version: int) -> tables.Chooser:
        evaluator = LocalEvaluator.load(self._game, self._run.models, version)
        through = None
        if self._remote and self._run.replicas("inference"):  # which has been given the card's memory
            through = self._remote.of_version(version)
        elif self._remote:
            evaluator = self._source.place(evaluator)
        return choosers.network(evaluator, self._settings.simulations, self._rng, through=through)

    def _earlier(self, version: int | None) -> tables.Chooser | None:
        try:
            return self._network(version) if version in self._run.models.versions(self._game.name) else None
        except PlaymeshError as error:
            log.warning("doing without version %d as an opponent: %s", version, error)
            return None

    def _match(self, games: int, repeats: bool) -> Match:
        """Two networks would only play the same games again from an opening that is repeated."""
        starts = openings.for_games(
            self._game, games, self._rng, shared=self._shared, is_stochastic=self._is_stochastic
        )
        return Match(self._game, starts if repeats else starts.without_repeats(), self._shared)

    async def _play_fixed(self, player: tables.Chooser, seconds: float, is_alone: bool) -> dict[str, Array]:
        """With no anchor to tie its rating to, a version plays `random` whatever that costs."""
        found = {}
        for name, opponent in [*self._fixed.items()]:
            (account := self._accounts["fixed", name]).grant(seconds / len(self._fixed))
            if account.credit <= 0 and not (name == ratings.ZERO and (is_alone or self._shared)):
                continue
            match = self._match(self._settings.games, repeats=True)
            try:
                found[name] = await play_within(account, match, (player, opponent), self._rng)
            except (opponents.Misplayed, EngineFailed) as error:
                log.error("%s. Until a restart, the arena does without it", error)
                self._metrics.failures.inc()
                del self._fixed[name]
        return found

    async def _play_anchors(self, version: int, player: tables.Chooser, seconds: float) -> dict[str, Array]:
        there, found = self._run.models.versions(self._game.name), {}
        anchors = [anchor for anchor in self.standings.anchors if anchor in there][-ANCHORS_PLAYED:]
        for place, anchor in enumerate(anchors):
            if opponent := self._earlier(anchor):
                (account := self._accounts["anchor", str(place)]).grant(seconds / len(anchors))
                match = self._match(self._settings.games, repeats=False)
                try:
                    found[str(anchor)] = await play_within(account, match, (player, opponent), self._rng)
                except NotFinite as error:
                    if error.version == version:
                        raise
                    log.warning("doing without version %d as an opponent: %s", anchor, error)
        return found

    async def _test_for_promotion(
        self, version: int, player: tables.Chooser, seconds: float
    ) -> dict[str, Array]:
        """A test may last several trials. Returns the games that are this trial's version's."""
        now, best = self.standings, self.standings.best
        if not self._test:
            if best == version or not (opponent := self._earlier(best)):
                now.best, now.challenger = version, None
                return {}
            self._test, now.challenger = (self._match(sprt.MOST_GAMES, False), (player, opponent)), version
        (test, sides), challenger = self._test, now.challenger
        (account := self._accounts["test", ""]).grant(seconds)
        try:
            await play_within(
                account, test, sides, self._rng, TEST_OPENINGS, lambda t: sprt.verdict(t) is not None
            )
        except PlaymeshError as error:
            log.warning("the test of version %d against version %d ends: %s", challenger, best, error)
            now.best = challenger if isinstance(error, NotFinite) and error.version == best else best
            self._test = now.challenger = None
            return {}
        if (is_better := sprt.verdict(test.tallies)) is None and test.is_over:
            is_better = sprt.last_word(test.tallies)
        if is_better is not None:
            games, how = test.tallies["games"].sum(), "replaces" if is_better else "does not replace"
            log.info("version %d %s version %d as the best, after %d games", challenger, how, best, games)
            self._test, now.challenger, now.best = None, None, challenger if is_better else best
        return {str(best): test.tallies} if challenger == version else {}

    def _clock(self) -> float:
        return clock() + sum(engine.seconds for engine in self._engines)

    async def run(self, on_gpu: bool = False) -> None:
        """`on_gpu` is whether the run's inference is."""
        async with contextlib.AsyncExitStack() as stack:
            if on_gpu:
                remote = RemoteEvaluator(self._game, self._source.config, LOW_PRIORITY)
                self._remote = await stack.enter_async_context(remote.connected())
            await self._keep_measuring()

    async def _keep_measuring(self) -> None:
        """Rest after each trial for long enough to keep to the arena's share of the machine."""
        rested, is_first = 0.0, True
        while True:
            heartbeat.beat()
            ready = self._cores and time.monotonic() > rested and self._run.chunks.folder.exists()
            if ready and (version := self.next_version()):
                try:
                    if is_first:
                        await compile_kernels(self._game)
                    began = self._clock()
                    await self.measure(version)
                except Exception as error:  # the next version may well do better
                    log.error("the trial of version %d failed: %s", version, plugins.describe(error))
                    self._metrics.failures.inc()
                    rested = time.monotonic() + FAILED_SECONDS
                    continue
                rest = (self._clock() - began) * (1 / self._cores - 1)
                rested, is_first = (
                    time.monotonic() + (min(rest, FIRST_REST_SECONDS) if is_first else rest),
                    False,
                )
            await asyncio.sleep(POLL_SECONDS)


def main(config: Config) -> None:
    cores = machine.cores()
    on_gpu = bool(resources.enter("arena", config.settings).inference[0].gpu)
    metrics = ArenaMetrics()
    with config.run.sole("arena"), contextlib.ExitStack() as stack:
        stack.enter_context(published(metrics, config.run.metrics))
        # Every result is on disk as soon as it is known, so a stop signal may end the arena at once.
        lifetime.end_on_stop(stack.close)
        asyncio.run(stack.enter_context(contextlib.closing(Arena(config, metrics, cores))).run(on_gpu))
