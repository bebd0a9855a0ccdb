"""Slow is not dead, a failing arena is not the end, and messages point at the cause."""

import asyncio
import itertools
import os
import re
import shutil
import signal
import time

import numpy as np
import psutil
import pytest

from playmesh import progress
from playmesh.arena import service as arena_service
from playmesh.arena.metrics import ArenaMetrics
from playmesh.arena.service import Arena
from playmesh.cli import analyse
from playmesh.config.sources import Options
from playmesh.encoding import calibration
from playmesh.errors import InputError
from playmesh.inference.metrics import InferenceMetrics
from playmesh.launch import up
from playmesh.matches import opponents
from playmesh.rules import moves, registry
from playmesh.search.evaluator import Prediction
from playmesh.search.plan import Plan
from playmesh.selfplay.cohort import Cohort
from playmesh.selfplay.metrics import SelfplayMetrics
from playmesh.store import run_config, standings
from playmesh.store.run import RunDirectory
from playmesh.telemetry import snapshots
from support import awkward, meshes, training
from support.meshes import ROOT, eventually, playmesh, started
from support.models import until

pytestmark = pytest.mark.slow

RACE = "support.awkward:Race"


@pytest.fixture
def beats(monkeypatch):
    heard = []
    monkeypatch.setattr(progress, "listeners", [lambda: heard.append(1)])
    return heard


def test_a_slow_opponent_or_game_gives_a_sign_of_life_at_every_move(beats, monkeypatch):
    def thinker(_state, _rng):
        between.append(len(beats))
        time.sleep(0.01)
        return 0

    game, rng, between = registry.create(RACE), np.random.default_rng(0), []
    monkeypatch.setattr(opponents, "PART_SECONDS", 0.005)
    monkeypatch.setattr(awkward, "thinker", thinker)
    opponents.find(game, "support.awkward:thinker")(game.start(5, rng), rng)
    assert len(set(between)) == 5
    beats.clear()
    game.step(game.start(7, rng), np.zeros(7, int))
    assert beats


async def test_the_arena_outlives_an_opponent_that_fails_and_a_trial_that_does(tmp_path, monkeypatch, caplog):
    settings = ['arena.opponents=["support.awkward:crasher"]', "arena.games=16"]
    run = run_config.join(Options(tmp_path, RACE, assignments=settings))
    training.new_trainer(run)
    run.run.chunks.folder.mkdir()
    rate, failures = arena_service.ratings.rate, iter([ZeroDivisionError("once")])

    def rate_after_a_failure(*arguments):
        for error in failures:
            raise error
        return rate(*arguments)

    monkeypatch.setattr(arena_service.ratings, "rate", rate_after_a_failure)
    monkeypatch.setattr(arena_service, "FAILED_SECONDS", 0)
    task = asyncio.create_task(Arena(run, metrics := ArenaMetrics(), 2).run())
    await until(lambda: standings.read(run.run).trials or task.done())
    task.cancel()
    assert list(standings.read(run.run).trials[0].matches) == ["random"]
    assert "crasher failed: KeyError" in caplog.text and "version 1 failed: ZeroDivisionError" in caplog.text
    assert metrics.registry.get_sample_value("playmesh_arena_failures_total") == 2


def test_a_misspelt_opponent_is_refused_before_anything_starts(tmp_path):
    done = playmesh("up", "--run-dir", tmp_path, *meshes.QUICK, '--set=arena.opponents=["ruel"]', expect=2)
    assert "did you mean rule?" in done.stderr and not list(tmp_path.iterdir())


def test_a_run_outlasts_a_slow_opponent_ctrl_z_and_a_dying_arena_and_stops_if_it_is_moved(tmp_path):
    def is_training():
        version = run.models.versions("race")[-1:]
        return eventually(lambda: run.models.versions("race")[-1:] > version or process.poll() is not None)

    def arena():
        return [p for p in meshes.alive(meshes.family(process)) if "arena" in p.cmdline()]

    run, log = RunDirectory(tmp_path / "run"), tmp_path / "log"
    settings = ["up.hang_seconds=8", 'arena.opponents=["support.awkward:thinker"]', "arena.games=200"]
    command = ["playmesh", "up", f"--game={RACE}", "--run-dir", run.path, *meshes.QUICK]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    with started(*command, *(f"--set={s}" for s in settings), log=log, env=environment) as process:
        eventually(lambda: standings.read(run).on_trial)
        thinking = time.monotonic()
        family = meshes.family(process)
        process.send_signal(signal.SIGTSTP)
        eventually(lambda: {member.status() for member in family} == {psutil.STATUS_STOPPED})
        process.send_signal(signal.SIGCONT)
        eventually(lambda: psutil.STATUS_STOPPED not in {member.status() for member in family})

        eventually(lambda: is_training() and time.monotonic() > thinking + 12)
        assert "restarting" not in log.read_text()

        (run.path / "live" / "arena.lock").unlink()
        (run.path / "live" / "arena.lock").mkdir()  # so that it cannot start again
        arena()[0].kill()
        eventually(lambda: "Training goes on, and it is tried again" in log.read_text())
        is_training()
        run = RunDirectory(run.path.rename(tmp_path / "renamed"))
        assert process.wait() == 1 and "has been moved or deleted, so it stops" in log.read_text()
    assert sorted(os.listdir(tmp_path)) == ["log", "renamed"] and run.chunks.listing().games


async def test_progress_tells_each_stage_before_the_first_game_and_when_that_should_end():
    def line():
        live = snapshots.add_up(metrics.snapshot() for metrics in services)
        return up._progress(0, live, live)

    services = [inference := InferenceMetrics()]
    assert "waiting for the first model" in line()
    inference.version.set(1)
    assert "has to compile" in line()
    services.append(selfplay := SelfplayMetrics())
    with inference.computing():  # a call that has not ended
        selfplay.moves.inc(1200)
        selfplay.first_games.set(400)
        assert re.search("1,200 moves played .* first games should end in about 7 minutes", line())


async def test_the_moves_before_the_first_game_are_foreseen():
    async def uniform(rows, moves):
        return Prediction(np.zeros(moves.shape, np.float32), np.zeros((len(rows), 2), np.float32), 1)

    game, rng, made = registry.create("othello"), np.random.default_rng(0), 0
    cohort = Cohort(game, uniform, 60, rng)
    foreseen = cohort.moves_before(round(calibration.measure(game).length))
    ended = 0
    while ended < 8:  # since a wipe-out can end one very early
        ended += len(records.ids) if (records := await cohort.move(Plan(1, 2))) else 0
        made += cohort.playing()
    assert made == pytest.approx(foreseen, rel=0.2)


def test_a_games_own_mistakes_are_named_as_it_wrote_them():
    with pytest.raises(InputError, match=r"QuotedPlayers\.players must be a whole number from 1, not '4'"):
        registry.create("support.awkward:QuotedPlayers")
    game = registry.create("support.awkward:NanValues")
    with pytest.raises(InputError, match=r"NanValues: values\(\) gave numbers that are not finite"):
        game.values(moves.play_out(game, game.start(1, None), np.random.default_rng(0)))


def test_a_quoted_number_is_no_change_to_a_frozen_setting(tmp_path):
    path = shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "run")
    assert (
        run_config.load(Options(path, assignments=['game.options.players="4"'])).settings.game.options[
            "players"
        ]
        == 4
    )
    for value, cause in (('"5"', "cannot change"), ("four", "valid integer")):
        with pytest.raises(InputError, match=cause):
            run_config.load(Options(path, assignments=[f"game.options.players={value}"]))


@pytest.mark.parametrize(("encoding", "count"), [*itertools.product(["utf-8", "utf-16"], [1, 3, 40_000])])
def test_analyse_makes_the_same_batches_with_or_without_a_last_newline(tmp_path, encoding, count):
    found = []
    for ending in ("", "\n"):
        (tmp_path / "input").write_bytes(("\n".join(["{....}"] * count) + ending).encode(encoding))
        with (tmp_path / "input").open("rb") as file:
            batches = (list(filter(None, lines)) for lines in analyse.batches_of_lines(file.fileno()))
            found.append(list(filter(None, batches)))
    assert found[0] == found[1] and sum(map(len, found[0])) == count
