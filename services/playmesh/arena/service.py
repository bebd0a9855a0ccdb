"""`playmesh arena`."""

import asyncio
import contextlib
import logging
import time

import numpy as np
from prometheus_client import Counter, Gauge

from playmesh import plugins
from playmesh.errors import PlaymeshError
from playmesh.evaluation import matches, openings, opponents, ratings
from playmesh.evaluation.local import LocalEvaluator, NotFinite
from playmesh.evaluation.player import AsyncPlayer
from playmesh.games.base import Array, States
from playmesh.hardware import machine
from playmesh.mesh import disk, heartbeat, lifetime, resources
from playmesh.mesh.service_metrics import published
from playmesh.store import metric_files, standings
from playmesh.store.run_config import Config
from playmesh.store.standings import Match, Trial
from playmesh.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
ANCHORS_PLAYED = 2  # the newest ones
FAILED_SECONDS = 60  # of rest after a trial that failed
SLOW_SECONDS = 120  # for a match, after which the log says so
MAX_TRIALS = 500  # beyond which the history is thinned


class ArenaMetrics(Metrics):
    def __init__(self) -> None:
        super().__init__("arena", only_stage="arena")

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"playmesh_arena_{name}", meaning, labels, registry=self.registry)

        self._by_opponent = {
            "margin": gauge("margin", "Points per game over the opponents' mean.", "opponent"),
            "margin_ci95": gauge("margin_ci95", "Half the margin's 95% interval.", "opponent"),
            "win_rate": gauge("win_rate", "Share of first places.", "opponent"),
            "win_rate_ci95": gauge("win_rate_ci95", "Half the win rate's 95% interval.", "opponent"),
        }
        self._of_trial = {
            "version": gauge("version", "The version last measured."),
            "rating": gauge("rating", "Elo scale, with random play at 0."),
            "rating_ci95": gauge("rating_ci95", "Half the rating's 95% interval."),
        }
        self._best = gauge("best_version", "The last version to beat the best before it.")
        self.failures = Counter(
            "playmesh_arena_failures", "Trials or opponents that failed.", registry=self.registry
        )

    def show(self, trial: Trial, best: int | None) -> None:
        self._best.set(best or 0)
        for field, gauge in self._of_trial.items():
            gauge.set(getattr(trial, field))
        for opponent, match in trial.matches.items():
            for field, gauge in self._by_opponent.items() if standings.is_fixed(opponent) else ():
                gauge.labels(opponent).set(getattr(match, field))


class Arena:
    def __init__(self, config: Config, metrics: ArenaMetrics) -> None:
        self._run, self._settings, self._metrics = config.run, config.settings, metrics
        self._game = config.game()
        self._rng = np.random.default_rng()
        chosen = config.settings.arena.opponents
        names = opponents.named(self._game) if chosen == "auto" else [ratings.ZERO, *chosen]
        self._fixed = {name: matches.fixed(opponents.find(self._game, name), self._rng) for name in names}
        self.standings = standings.read(self._run)
        self._unusable: set[int] = set()
        self._slow: set[str] = set()  # opponents that the log has said so of
        self._outage = disk.Outage("the arena")
        if self.standings.trials:
            metrics.show(self.standings.trials[-1], self.standings.best)

    def next_version(self) -> int | None:
        """The newest that has not been measured; but the first version first, as the run's starting point."""
        done = self.standings.trials[-1].version if self.standings.trials else 0
        versions = self._run.models.usable_versions(self._game.name)
        self._unusable &= set(versions)
        waiting = [version for version in versions if version > done and version not in self._unusable]
        return waiting[-1 if done else 0] if waiting else None

    async def measure(self, version: int) -> None:
        table = self.standings
        table.on_trial = version  # which keeps the trainer from thinning it away
        self._outage.insist(lambda: standings.write(self._run, table))
        try:
            results = await self._play_all(version)
        except PlaymeshError as error:
            log.warning("skipping version %d: %s", version, error)
            self._unusable.add(version)
            return
        played = {(str(version), name): match for name, match in results.items()}
        for anchor in table.trials:
            if anchor.version in table.anchors:
                played |= {(str(anchor.version), name): match for name, match in anchor.matches.items()}
        rating = ratings.rate(str(version), played)
        trial = Trial(
            version=version,
            time=time.time(),
            seconds=metric_files.SnapshotReader(self._run.metrics).totals().get("playmesh_run_seconds_total"),
            rating=rating.mean,
            rating_ci95=rating.ci95,
            matches=results,
        )
        # Equal players have a margin of 0 at any size of table, where a share of wins would depend on it.
        if str(table.best) not in results or results[str(table.best)].margin > 0:
            table.best = version
        if not table.anchors or version >= 2 * table.anchors[-1]:
            table.anchors.append(version)
        table.trials = _thinned([*table.trials, trial], table.versions_in_use())
        table.on_trial = None
        self._outage.insist(lambda: standings.write(self._run, table))
        self._metrics.show(trial, table.best)
        fixed = [
            f"{m.margin:+.2f} ±{m.margin_ci95:.2f} against {name}"
            for name, m in results.items()
            if standings.is_fixed(name)
        ]
        log.info("version %d: %s; rating %.0f ±%.0f", version, ", ".join(fixed), *rating)

    async def _play_all(self, version: int) -> dict[str, Match]:
        player = self._network(version)
        rivals = dict(self._fixed)
        there = self._run.models.versions(self._game.name)
        anchors = [anchor for anchor in self.standings.anchors if anchor in there]
        for earlier in {*anchors[-ANCHORS_PLAYED:], self.standings.best or 0}.intersection(there):
            try:
                rivals[str(earlier)] = self._network(earlier)
            except PlaymeshError as error:
                log.warning("doing without version %d as an opponent: %s", earlier, error)
        results = {}
        for name, opponent in rivals.items():
            starts = openings.for_games(self._game, self._settings.arena.games, self._rng)
            try:
                results[name] = await matches.play(
                    self._game, starts, player, self._watched(name, opponent), self._rng
                )
            except opponents.Misplayed as error:
                log.error("%s. Until a restart, the arena does without it", error)
                self._metrics.failures.inc()
                del self._fixed[name]
            except NotFinite as error:
                if error.version == version:
                    raise
                log.warning("doing without version %s as an opponent: %s", name, error)
        return results

    def _watched(self, name: str, opponent: matches.Chooser) -> matches.Chooser:
        began, moves = time.monotonic(), 0

        async def choose(states: States) -> Array:
            nonlocal moves
            actions, moves = await opponent(states), moves + len(states)
            if (seconds := time.monotonic() - began) > SLOW_SECONDS and name not in self._slow:
                self._slow.add(name)
                log.info(
                    "the match against %s takes %.2g s a move; fewer arena.games would end sooner",
                    name,
                    seconds / moves,
                )
            return actions

        return choose

    def _network(self, version: int) -> matches.Chooser:
        evaluator = LocalEvaluator.load(self._game, self._run.models, version)
        return AsyncPlayer(self._game, evaluator, self._rng).chooser(0)

    async def run(self, machine_cores: int) -> None:
        """Rest after each trial for long enough to keep to the arena's share of the machine."""
        cores = self._settings.arena.share * machine_cores
        rested = 0.0
        while True:
            heartbeat.beat()
            ready = cores and time.monotonic() > rested and self._run.chunks.folder.exists()
            if ready and (version := self.next_version()):
                began = time.process_time()
                try:
                    await self.measure(version)
                except Exception as error:  # under a Procfile runner, the arena's end would end training
                    log.error("the trial of version %d failed: %s", version, plugins.describe(error))
                    self._metrics.failures.inc()
                    rested = time.monotonic() + FAILED_SECONDS
                    continue
                used = time.process_time() - began
                # The first trial's time is mostly compilation.
                rest = used / cores - used if len(self.standings.trials) > 1 else min(used / cores, 20)
                rested = time.monotonic() + rest
            await asyncio.sleep(POLL_SECONDS)


def _thinned(trials: list[Trial], spare: set[int]) -> list[Trial]:
    if len(trials) <= MAX_TRIALS:
        return trials
    return [trial for index, trial in enumerate(trials) if index % 2 == 0 or trial.version in spare]


def main(config: Config) -> None:
    cores = machine.cores()
    resources.enter("arena", config.settings)
    metrics = ArenaMetrics()
    with config.run.sole("arena"), contextlib.ExitStack() as stack:
        stack.enter_context(published(metrics, config.run.metrics))
        # Every result is on disk as soon as it is known, so a stop signal may end the arena at once.
        lifetime.end_on_stop(stack.close)
        asyncio.run(Arena(config, metrics).run(cores))
