"""`playmesh up`: the whole mesh, with a line of progress every few seconds."""

import contextlib
import logging
import math
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from playmesh.config.settings import LISTENERS
from playmesh.config.sources import Options, as_assignments
from playmesh.errors import InputError, PlaymeshError
from playmesh.hardware import memory
from playmesh.hardware.machine import WORKER
from playmesh.launch import disk, lifetime, vetting, watchdog
from playmesh.launch.processes import Launch, Services
from playmesh.launch.supervisor import Supervisor
from playmesh.matches import opponents
from playmesh.models import resources, versions
from playmesh.records import book
from playmesh.rpc import ports, security
from playmesh.store import damage, files, metric_files, run_config
from playmesh.store.files import Damaged
from playmesh.store.run import WORKER_PATIENCE_SECONDS, RunDirectory
from playmesh.store.run_config import Config
from playmesh.store.summary import RunSummary
from playmesh.telemetry import logs, snapshots
from playmesh.telemetry.activity import Activity

log = logging.getLogger(__name__)

# The slowest to start come first.
SERVICES = ("trainer", "selfplay", "inference", "agent", "arena", "exporter", "web")
# These have no work until there is a model, and loading their libraries would hold up the first.
LATE_SERVICES, LATEST_START_SECONDS = ("agent", "arena", "web"), 5
REPEATABLE_SERVICES = ("turns", "arena", "exporter", "web")
REPEATABLE_SETTINGS = {
    "trainer.device": "cpu",
    "inference.device": "cpu",
    "trainer.grow": False,
    "arena.gate": False,
}
WORKER_SERVICES = ("selfplay", "inference")
# A worker has no trainer to leave room for, and no callers from outside.
WORKER_SETTINGS = ("placement.mode=standard", "trainer.device=cpu", "inference.address=127.0.0.1:0")
WORKER_GIVES_UP_SECONDS = 1800
POLL_SECONDS = 0.1
COUNT_SECONDS = 0.5
REPORT_SECONDS = 5
GONE_SECONDS = 1  # an editor may take the file away while it saves
RATES = (
    "games_per_minute",
    "evaluations_per_second",
    "trained_positions_per_second",
    "mean_batch",
    "request_ms",
)
UNSTUDIED = "playmesh_trainer_imported_positions_left"
LONGEST_START_SECONDS = 300  # after which a run's time counts, though self-play has not begun


class Goal(NamedTuple):
    """A run stops at whichever comes first."""

    games: float  # in the whole run
    seconds: float  # from self-play's first move, since compiling and loading are no training


def main(
    options: Options,
    duration: float | None,
    until_games: int | None,
    worker: bool,
    from_version: str | None = None,
    repeatable: bool = False,
) -> None:
    goal, signals = Goal(until_games or math.inf, duration or math.inf), list[None]()
    watchdog.start()
    repeatable = repeatable or is_repeatable(options)
    if repeatable and (worker or from_version):
        raise InputError("a repeatable run takes neither --worker nor --from-version")
    options = for_turns(options) if repeatable else options
    if worker:
        options = options._replace(assignments=[*options.assignments, *WORKER_SETTINGS])
    asked = (run_config.existing if worker else run_config.load)(options)
    logs.to_stderr("up", asked.settings.log.format == "json")
    watchdog.follow(asked.settings.up.hang_seconds)
    lifetime.on_stop(lambda: sys.exit(0))  # there is nothing to save yet
    if from_version is not None and worker:
        raise InputError("--from-version is for the run's own `up`, and not for a worker")
    back_to = from_version and versions.number_of(asked.settings.game.short_name, asked.run, from_version)
    asked = prepared(asked, worker, repeatable=repeatable)
    lifetime.on_stop(lambda: signals.append(None))
    lifetime.suspend_with_children()
    names = processes(asked, worker, repeatable)
    joined = lifetime.join("up", options, measured=asked)
    launch = Launch(joined.pinned())
    supervise(joined, names, launch, goal, lambda: bool(signals), worker, back_to or None)


def is_repeatable(options: Options) -> bool:
    return RunDirectory(run_config.path_of(options)).turn_file.exists()


def for_turns(options: Options) -> Options:
    return options._replace(assignments=[*as_assignments(REPEATABLE_SETTINGS), *options.assignments])


def supervise(
    joined: Config,
    names: list[str],
    launch: Launch,
    goal: Goal,
    stopped: Callable[[], bool],
    worker: bool = False,
    back_to: int | None = None,
    on_progress: Callable[[dict[str, float]], object] | None = None,
) -> None:
    run = joined.run
    if goal.games < math.inf:  # it must end with the turn that gets there
        launch = launch._replace(flags={"turns": [f"--until-games={goal.games}"]})
    recorded = run.settings_file.read_bytes()
    with contextlib.ExitStack() as stack:
        if worker:
            launch = launch._replace(
                environment={WORKER: str(1 + stack.enter_context(run.replica("worker")))}
            )
        else:
            with run.sole("trainer"):
                stack.enter_context(run.sole("up"))
            run_config.record_defaults(joined)  # for the services that do not import the game
        games = _stored_games(run)
        verb = "adding to" if worker else f"resuming after {games:,} games in" if games else "starting in"
        log.info("%s %s", verb, run.path)
        lifetime.announce_method(joined, joined.settings.game.create())
        if games < goal.games:
            if back_to:
                files.write_json(run.go_back_file, back_to)
            if not worker:
                _tell_progress(run, games / goal.games)
            early = [name for name in names if name not in LATE_SERVICES]
            if is_going_back := run.go_back_file.exists() and not worker:  # the newest version is not to play
                early = ["trainer"]
            supervisor = Supervisor(
                stack.enter_context(Services(early, launch)), joined.settings.up.hang_seconds
            )
            while is_going_back and run.go_back_file.exists() and not stopped():
                supervisor.poll()
                time.sleep(POLL_SECONDS)
            _await_model(joined, supervisor, stopped)
            for name in names:
                if name not in early and not stopped():
                    supervisor.start(name)
            _watch(joined, supervisor, goal, worker, stopped, on_progress)
    # The trainer records the settings once they have proved usable, but a stop can come sooner.
    if not worker and run.settings_file.read_bytes() == recorded:
        run_config.record_changes(joined, freeze=run.has_begun())
    log.info("stopped, with %s games in %s", f"{_stored_games(run):,}", run.path)


def prepared(
    asked: Config,
    worker: bool = False,
    environment: Mapping[str, str] | None = None,
    repeatable: bool = False,
) -> Config:
    """A new run's game is checked and measured. Nothing is written."""
    if worker:
        return asked
    processes(asked, repeatable=repeatable)  # whose refusals take no time
    asked.check_network_options()
    vetting.check_new_game(asked, environment)
    measured = run_config.calibrated(asked, afresh=True)
    if asked.run.has_begun():
        with contextlib.suppress(Damaged):  # which the start sets aside
            measured.game()  # which refuses a game that has changed
    return measured


def processes(asked: Config, worker: bool = False, repeatable: bool = False) -> list[str]:
    """Refuses what cannot work, before anything is written."""
    settings = asked.settings
    services = WORKER_SERVICES if worker else REPEATABLE_SERVICES if repeatable else SERVICES
    if repeatable:
        check_repeatable(asked)
    for service in () if worker else [name for name in LISTENERS if name in services]:
        address = getattr(settings, service).address
        if service != "exporter":
            security.check_exposure(f"{service}.address", address, settings.security)
        if service != "web":  # which takes another port
            ports.check_free(f"{service}.address", address)
    memory.check(settings, plan := resources.plan(settings), services)
    if not worker and settings.arena.opponents != "auto":
        game = settings.game.create()
        for name in settings.arena.opponents:  # the arena's own failure would not stop the run
            opponents.rival(game, name, np.random.default_rng(), settings.engine.hang_seconds)
    if settings.selfplay.book:
        book.read(
            settings.game.create(), Path(settings.selfplay.book), np.random.default_rng(settings.trainer.seed)
        )
    return plan.processes(services)


def check_repeatable(asked: Config) -> None:
    for key, value in REPEATABLE_SETTINGS.items():
        if asked.settings.flat()[key] != value:
            raise InputError(f"a repeatable run needs {key}={str(value).lower()}")
    if _stored_games(asked.run) and not asked.run.turn_file.exists():
        raise InputError(f"{asked.run.path} has been trained without --repeatable; give another --run-dir")


def figures(config: Config, before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, float]:
    """For `train`'s callback. Rates are over the time between the two sets of snapshots."""
    run, activity = (
        RunSummary.of(config, snapshots.add_up(after.values())),
        Activity.of(snapshots.rates(before, after)),
    )
    lasting = {
        "seconds": run.seconds,
        "games": run.games,
        "positions": run.positions,
        "version": run.latest or 0,
    }
    if trial := run.last_trial:
        lasting |= {"rating": trial.rating, "rating_ci95": trial.rating_ci95, "rating_version": trial.version}
    return {name: getattr(activity, name) for name in RATES} | activity.losses | lasting


def _stored_games(run: RunDirectory) -> int:
    try:
        return run.chunks.listing().games
    except Damaged as ledger:
        damage.set_aside(run, ledger)
        return run.chunks.listing().games


def _await_model(joined: Config, supervisor: Supervisor, stopped: Callable[[], bool]) -> None:
    deadline, game = time.monotonic() + LATEST_START_SECONDS, joined.settings.game.short_name
    while not (joined.run.models.versions(game) or stopped() or time.monotonic() > deadline):
        supervisor.poll()
        time.sleep(POLL_SECONDS)


def _watch(
    joined: Config,
    supervisor: Supervisor,
    goal: Goal,
    worker: bool,
    stopped: Callable[[], bool],
    on_progress: Callable[[dict[str, float]], object] | None,
) -> None:
    reader = metric_files.SnapshotReader((run := joined.run).metrics)
    first = earlier = before = reader.read()
    began = counted = reported = seen = time.monotonic()
    playing_since = began + LONGEST_START_SECONDS
    while not stopped() and time.monotonic() < playing_since + goal.seconds:
        if run.settings_file.exists():
            seen = time.monotonic()
            supervisor.poll()
        elif time.monotonic() > seen + GONE_SECONDS:
            raise files.Gone(run.path)
        time.sleep(POLL_SECONDS)
        now = time.monotonic()
        if now > counted + COUNT_SECONDS:
            counted = now
            if (share := _stored_games(run) / goal.games if goal.games < math.inf else 0) >= 1:
                break
            if min(goal) < math.inf and not worker:
                _tell_progress(run, max(share, (now - playing_since) / goal.seconds))
            if goal.seconds < math.inf and now < playing_since and _has_moved(first, reader.read()):
                playing_since = now
        if now > reported + REPORT_SECONDS:
            after, silence = reader.read(), run.trainer_silence() if worker else 0
            if min(silence, now - began) > WORKER_GIVES_UP_SECONDS:
                raise PlaymeshError(
                    f"{run.path} has had no trainer for {WORKER_GIVES_UP_SECONDS // 60} minutes"
                )
            progress = _progress(
                _stored_games(run),
                snapshots.rates(before, after),
                snapshots.add_up(filter(snapshots.is_live, after.values())),
            )
            if shortage := disk.shortage(run.path, joined.settings.store.min_free_gb):
                progress = f"paused until you make room: {shortage}"
            log.info("%s", progress if silence < WORKER_PATIENCE_SECONDS else "waiting for the run's trainer")
            if on_progress:
                on_progress(figures(joined, before, after))
            earlier, before, reported = before, after, now
    if not (stopped() or worker):
        _tell_progress(run, 1)  # by which a sweep knows that it was not cut short
    if on_progress:  # however short the run was
        on_progress(figures(joined, earlier, reader.read()))


def _tell_progress(run: RunDirectory, share: float) -> None:
    """The trainer lowers its learning rate towards the end."""
    with contextlib.suppress(PlaymeshError, OSError):  # a full disk is for the services to deal with
        files.write_json(run.progress_file, share, durable=False)


def _has_moved(first: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Whether self-play has made a move since the `first` snapshots, or imported games are being learned."""
    before, after = (snapshots.add_up(taken.values()) for taken in (first, now))
    names = "playmesh_selfplay_moves_total", "playmesh_trainer_positions_total"
    return after.get(names[0]) > before.get(names[0]) or (
        after.get(names[1]) > before.get(names[1]) and bool(after.get(UNSTUDIED))
    )


def _progress(games: int, rates: snapshots.Totals, live: snapshots.Totals) -> str:
    """`live` adds up the processes that are running."""
    activity, speed = Activity.of(rates), rates.get("playmesh_selfplay_games_per_minute")
    if left := live.get(UNSTUDIED):
        return f"learning from the imported games, with {left:,.0f} positions to go"
    if not live.get("playmesh_model_version"):
        return "waiting for the first model to be published and loaded"
    if activity.repeatable:
        version = live.get("playmesh_model_version")
        return (
            f"{games:,} games | {activity.evaluations_per_second:,.0f} evaluations/s | version {version:.0f}"
        )
    if not (live.get("playmesh_inference_busy_seconds_total") and activity.processes.get("selfplay")):
        return "waiting for self-play to begin (its first start on a machine has to compile)"
    if not speed:
        moves, seconds = (
            live.get(f"playmesh_selfplay_{name}") for name in ("moves_total", "first_games_seconds")
        )
        parts = [f"{moves:,.0f} moves played", f"{activity.evaluations_per_second:,.0f} evaluations/s"]
        if activity.selfplay_wait_share:
            parts.append("waiting for the trainer")
        elif seconds:
            wait = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} minutes"
            parts.append(f"the first games should end in about {wait}")
        return " | ".join([f"{games:,} games", *parts])
    parts = [
        f"{games:,} games",
        f"{speed:,.0f} games/min",
        f"mean batch {activity.mean_batch:.0f}",
        f"latency {activity.request_ms:.1f} ms",
        f"version {rates.get('playmesh_model_version'):.0f}",
    ]
    if stored := rates.get("playmesh_selfplay_stored_bytes_total"):
        parts.append(f"{stored * 86_400 / 1e9:.1f} GB/day")
    return " | ".join(parts)
