"""Nothing waits for ever, outlives its parent, or ends a run that could go on."""

import json
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from playmesh import __version__, plugins
from playmesh.api import PlaymeshError, train
from playmesh.config import resolve
from playmesh.conformance import command
from playmesh.hardware import machine
from playmesh.launch import up
from playmesh.store import run_config
from playmesh.trainer import grow_command
from support import meshes
from support.jars import Share
from support.meshes import eventually, playmesh, started

pytestmark = pytest.mark.slow

ENDLESS = """
from playmesh.api import OVER, {0}


class Endless({0}):
    players, actions, longest = 2, 2, 9
    count: int

    def __init__(self):
        self.count = 0

    def mover(self):
        return OVER if self.count == 6 else self.count % 2

    def legal(self):
        return [0, 1]

    def play(self, action):
        self.count += 1
        while self.count in (4, 40): self.count = 44 - self.count

    def features(self):
        return (self.count,)

    def scores(self):
        return 0, 0
"""


@pytest.mark.parametrize(("kind", "name"), [("PlainGame", "up"), ("CompiledGame", "check-game")])
def test_a_move_that_never_ends_is_put_down_to_its_line(tmp_path, kind, name):
    (tmp_path / "endless.py").write_text(ENDLESS.format(kind))
    flags = "--game=endless:Endless", "--set=up.hang_seconds=6", *meshes.QUICK
    said = playmesh(name, *flags, cwd=tmp_path, expect=1 + (name == "up"), timeout=150).stderr
    assert "has not returned for 2 s from play() (endless.py, line 20)" in said


class SlowScores(Share):
    calls = 0

    def scores(self):
        SlowScores.calls += 1
        time.sleep(0.05)
        return super().scores()


def test_the_quick_check_of_a_slow_game_is_cut_short(monkeypatch, capsys):
    monkeypatch.setattr(command, "QUICK_LIMIT_SECONDS", 0.5)
    command.main(resolve.defaults(f"{__name__}:SlowScores"), 100, 0, quick=True)
    assert "cut short" in capsys.readouterr().out and SlowScores.calls < 30


def test_a_lack_of_memory_is_not_taken_for_a_mistake_that_would_end_the_run():
    with pytest.raises(MemoryError), plugins.blamed_on("the game"):
        raise MemoryError


def test_a_second_thread_cannot_train_the_same_run(tmp_path, monkeypatch):
    def supervise(*_, **__):
        begun.set()
        assert tried.wait(150)

    def trained(simulations):
        settings = meshes.QUICK_SETTINGS | {"search.simulations": simulations}
        return train("tic_tac_toe", tmp_path, settings=settings, progress=False)

    begun, tried = threading.Event(), threading.Event()
    monkeypatch.setattr(up, "supervise", supervise)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(trained, 5)
        assert begun.wait(150)
        before = (tmp_path / "run.toml").read_bytes()
        try:
            with pytest.raises(PlaymeshError, match="already running"):
                trained(9)
        finally:
            tried.set()
    assert first.result().game == "tic_tac_toe" and (tmp_path / "run.toml").read_bytes() == before


def test_workers_and_their_engines_end_with_a_parent_that_is_killed():
    script = """if True:
        import sys, time
        from playmesh.matches.tether import Tethered
        depth = int(sys.argv[2])
        command = [sys.executable, "-c", *sys.argv[1:2] * 2, str(depth - 1)]
        child = Tethered(command) if depth else print(flush=True)
        time.sleep(300)
    """
    with subprocess.Popen([sys.executable, "-c", script, script, "2"], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        eventually(lambda: len(meshes.family(parent)) == 5)
        family = meshes.family(parent)
        parent.kill()
    eventually(lambda: not meshes.alive(family), 60)


def test_a_procfiles_exporter_is_started_again_and_its_runner_sees_no_death(finished_run, tmp_path):
    def exporter():
        return [p for p in meshes.alive(meshes.family(process)[1:]) if p not in killed]

    run, killed = shutil.copytree(finished_run, tmp_path / "run"), []
    with started("playmesh", "exporter", "--restart", "--run-dir", run, log=tmp_path / "log") as process:
        killed += eventually(exporter)
        killed[0].kill()
        eventually(exporter)
        process.terminate()
        assert process.wait() == 0


def test_a_run_pauses_while_the_disk_is_short_and_says_why(finished_run, tmp_path):
    run = run_config.as_stored(shutil.copytree(finished_run, tmp_path / "run")).run
    log, stored = tmp_path / "log", run.chunks.listing().games
    assert run_config.as_stored(run.path).settings.store.min_free_gb == 2
    with started("playmesh", "up", "--run-dir", run.path, "--set=store.min_free_gb=1e9", log=log) as process:
        eventually(lambda: "self-play is paused" in log.read_text())
        eventually(lambda: "paused until you make room: only" in log.read_text())
        process.terminate()
        assert process.wait() == 0 and run.chunks.listing().games >= stored


def test_a_runs_time_counts_from_its_first_move(tmp_path):
    playmesh("up", "--game=tic_tac_toe", "--run-dir", tmp_path, "--duration=0.5", *meshes.QUICK)
    assert json.loads(playmesh("status", "--run-dir", tmp_path, "--json").stdout)["games"] > 0


@pytest.mark.parametrize("quickest", [1, 4])
def test_grow_uses_as_many_threads_as_are_quickest(monkeypatch, quickest):
    used = []
    monkeypatch.setattr(machine, "cores", lambda: 4)
    monkeypatch.setattr(torch, "set_num_threads", used.append)
    monkeypatch.setattr(grow_command.timeit, "timeit", lambda *_, **__: abs(used[-1] - quickest))
    grow_command._use_quickest_threads(print)
    assert used[-1] == quickest


def test_the_version_is_printed():
    assert playmesh("--version").stdout == f"playmesh {__version__}\n"
