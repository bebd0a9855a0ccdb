"""`train`, `Player` and `evaluate`."""

import json
import logging
import re
import shutil
import signal
import subprocess
import sys

import nbclient
import nbformat
import numpy as np
import pytest

from playmesh.api import InputError, PlainGame, Player, evaluate, train
from playmesh.config.sources import Options
from playmesh.launch import train as training_module
from playmesh.models import exports
from playmesh.store import run_config
from playmesh.store.run import RunDirectory
from support import meshes, training
from support.meshes import ROOT, eventually

pytestmark = pytest.mark.slow

PORTS = {key: value for key, value in meshes.QUICK_SETTINGS.items() if key.endswith("address")}
BOARD = ROOT / "tests" / "fixtures" / "format-1-board"


def test_the_script_trains_evaluates_and_asks(tmp_path):
    script = ROOT / "examples" / "train_and_ask.py"
    assert len(script.read_text().splitlines()) <= 10
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=meshes.environment(PORTS), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert int(re.search(r"wins (\d+)%", done.stdout)[1]) > 75 and "blocks at a3" in done.stdout
    assert "method gumbel: " in done.stderr and "published version 1" in done.stderr


def test_the_notebook_does_so_in_a_real_kernel(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "train_and_ask.ipynb", 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute(
        env=meshes.environment(PORTS)
    )
    _, trained, measured, asked = (
        json.dumps(cell.outputs) for cell in notebook.cells if cell.cell_type == "code"
    )
    assert "published version 1" in trained and "Summary(run_dir=" in trained
    assert "against random: wins" in measured and "against 1: wins" in measured and "('a3', [" in asked


IN_A_LOOP = """
import asyncio, dataclasses, json, logging, signal
from playmesh.api import train
from support.plain_games import Stroll

class Mine(Stroll):
    pass

async def main():
    before = signal.getsignal(signal.SIGINT)
    summary = train(Mine, "run", settings={"selfplay": {"games": 8}, "search.simulations": 1}, progress=False)
    assert signal.getsignal(signal.SIGINT) == before and not logging.getLogger("playmesh").handlers
    print(json.dumps(dataclasses.asdict(summary), default=str))

if __name__ == "__main__":
    asyncio.run(main())
"""


def test_an_interrupt_in_a_running_loop_saves_and_returns_the_summary(tmp_path):
    (tmp_path / "code").mkdir()
    (script := tmp_path / "code" / "mine.py").write_text(IN_A_LOOP)
    run, environment = (
        RunDirectory(tmp_path / "run"),
        meshes.environment(PORTS, PYTHONPATH=str(ROOT / "tests")),
    )
    with meshes.started("python", script, log=tmp_path / "log", cwd=tmp_path, env=environment) as process:
        eventually(lambda: process.poll() is not None or run.chunks.listing().games)
        family = meshes.family(process)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0 and not meshes.alive(family)
    summary = json.loads((tmp_path / "log").read_text())  # and nothing else, without `progress`
    assert summary["interrupted"] and summary["games"] == run.chunks.listing().games
    assert run_config.as_stored(run.path).settings.game.name == "mine:Mine"


def test_a_script_that_would_train_again_in_every_service_is_told_so(tmp_path, monkeypatch):
    (tmp_path / "eager.py").write_text("from playmesh.api import train\ntrain('eager:Mine')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="put that call under"):
        train("eager:Mine")


def test_a_services_failure_is_raised_as_the_products_error(tmp_path):
    with pytest.raises(InputError, match=r"the trainer service failed: .*declares its board"):
        train(
            "support.plain_games:Stroll",
            tmp_path,
            settings={**PORTS, "network.name": "resnet"},
            progress=False,
        )
    assert logging.getLogger("playmesh").propagate


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"game": "chekers"}, "unknown game.name"),
        ({"game": type("Lo cal", (PlainGame,), {})}, "%%writefile"),
        ({"seconds": -1}, "seconds = -1: should be greater than 0"),
        ({"games": 2.5}, "games = 2.5"),
        ({"settings": ["search.simulations=3"]}, "must be a dictionary"),
        ({"settings": {"search.simulation": 3}}, "settings: .*did you mean search.simulations"),
        ({"settings": {"inference.device": "gpu"}}, "must be auto, cpu, cuda:N, webgpu:N"),
    ],
)
def test_train_refuses_a_mistake_by_name_and_leaves_nothing(tmp_path, arguments, cause):
    with pytest.raises(InputError, match=cause):
        train(run_dir=tmp_path / "run", **arguments)
    assert not list(tmp_path.iterdir())


def test_only_the_busy_ports_that_nobody_chose_are_moved(tmp_path, monkeypatch):
    def busy(key, _address):
        if key != "exporter.address":
            raise InputError("in use")

    monkeypatch.setattr(training_module.ports, "check_free", busy)
    asked = run_config.load(Options(tmp_path, values={"agent.address": "127.0.0.1:9"}))
    assert training_module._busy_default_ports(asked) == ["inference.address=127.0.0.1:0"]


def test_a_player_imports_no_torch(stored_run):
    code = "import sys; from playmesh.api import *; evaluate(Player(sys.argv[1]), 1, 8); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, stored_run], text=True).split()
    assert "onnxruntime" in modules and "torch" not in modules


async def test_a_player_answers_inside_an_event_loop_alone_or_in_a_batch():
    player, positions = Player(BOARD), [{"actions": ("a1", "b2", "a2")}, {"game": "tic_tac_toe"}]
    together = player.moves(iter(positions), simulations=0)
    for answer, position in zip(together, positions, strict=True):
        assert answer.policy == pytest.approx(player.move(position, np.int64(0)).policy, abs=1e-6)
    assert player.move(positions[0], 200).action == "a3" and player.moves([]) == []
    assert evaluate(player, Player(BOARD), games=20).margin == 0
    assert evaluate(player, 1, games=40, simulations=50).win_rate > 0.6


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Player("nowhere"), "there is no run or export in nowhere"),
        (lambda: Player(None), "must be a folder's path"),
        (lambda: evaluate(Player(BOARD), print), "must be given by name"),
        (lambda: Player(BOARD, 99), "there is no version '99'"),
        (lambda: Player(BOARD).move({"actions": ["z9"]}), "action 1: 'z9' is not one of"),
        (lambda: Player(BOARD).move({}, simulations=-1), "simulations = -1"),
        (lambda: Player(BOARD).moves([{}, 5]), r"positions\[1\]: a position is"),
        (lambda: Player(BOARD).moves({"actions": []}), "takes a list"),
        (lambda: evaluate(BOARD, "random"), "takes a Player"),
        (lambda: evaluate(Player(BOARD), "minimx"), "did you mean minimax"),
        (lambda: evaluate(Player(BOARD), "random", games=0), "games = 0"),
        (lambda: evaluate(Player(BOARD), "random", options={"cards": 3}), "has none"),
        (lambda: evaluate(Player(BOARD), Player(BOARD.with_name("format-1"))), "the opponent's is blob"),
    ],
)
def test_a_player_and_a_match_refuse_a_mistake_by_name(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_an_export_plays_with_its_options_when_the_run_has_gone(tmp_path):
    run = run_config.join(Options(tmp_path / "run", values={"game.options.players": 3}))
    training.new_trainer(run)
    position = {"setup": {"dealer": 2, "trump": None, "hands": [["AS"], None, None]}}
    before = Player(run.run.path, seed=1).move(position, 16)
    exports.write(run, "latest", tmp_path / "out")
    shutil.rmtree(run.run.path)
    for folder in ("out", "out/blob"):
        assert Player(tmp_path / folder, seed=1).move(position, 16) == before
    assert Player(BOARD / "models").game == "tic_tac_toe"  # as the first release exported it
