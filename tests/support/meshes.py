"""Real playmesh processes."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from playmesh.store.run import RunDirectory
from playmesh.telemetry.snapshots import Totals

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
QUICK_SETTINGS = {
    "inference.address": "127.0.0.1:0",
    "exporter.address": "127.0.0.1:0",
    "agent.address": "127.0.0.1:0",
    "web.address": "127.0.0.1:0",
    "inference.device": "cpu",
    "trainer.device": "cpu",
    "selfplay.processes": 1,
    "selfplay.games": 256,
    "search.worlds": 2,
    "search.simulations": 4,
    "search.candidates": 0,
    "trainer.replay_ratio": 3,
    "trainer.publish_seconds": 0.5,
    "trainer.checkpoint_seconds": 1,
    "arena.games": 40,
    "arena.share": 0.2,
}
QUICK = [f"--set={key}={value}" for key, value in QUICK_SETTINGS.items()]


def playmesh(*arguments, expect=0, **options):
    done = subprocess.run([BIN / "playmesh", *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == expect, done.stderr
    assert "Traceback" not in done.stderr
    return done


def stored_games(run_dir):
    return [json.loads(line) for line in playmesh("games", "--run-dir", run_dir).stdout.splitlines()]


@contextlib.contextmanager
def started(*command, log, **options):
    """A process whose output goes to the file `log`. Whatever is left of it is killed at the end."""
    with open(log, "w") as output:
        process = subprocess.Popen(
            [BIN / command[0], *map(str, command[1:])],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            **options,
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            for member in family(process):
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()
        print(Path(log).read_text())  # shown if the test fails


def family(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def alive(processes):
    def running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if running(process)]


def eventually(condition, seconds=150, what="the condition"):
    """The limit only ends a test that hangs: it is no measure of speed."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{what} never held"
        time.sleep(0.1)
    return result


def address(run_dir, service):
    return eventually(lambda: RunDirectory(run_dir).find_address(service, "127.0.0.1:0"))


def scrape(exporter):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{exporter}/metrics") as response:
        return Totals(list(text_string_to_metric_families(response.read().decode())))


def program(name):
    """The path of a program from outside Python. In CI a missing one is a failure, not a skip."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:{ROOT}/.venv/tools/bin:/usr/games")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def environment(settings, **more):
    variables = {f"PLAYMESH_{key.replace('.', '__').upper()}": str(value) for key, value in settings.items()}
    return {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", **variables, **more}
