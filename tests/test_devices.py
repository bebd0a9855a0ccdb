"""Everything that plays opens its model in one way, on the device that is named."""

import asyncio
import json
import os

import numpy as np
import pytest

from playmesh.api import InputError, Player, PlaymeshError, evaluate
from playmesh.arena.metrics import ArenaMetrics
from playmesh.arena.service import Arena
from playmesh.config.sources import Options
from playmesh.hardware import gpus
from playmesh.models import cores, exports
from playmesh.models.source import Source
from playmesh.rules.moves import legal_moves_of
from playmesh.store import run_config, standings
from playmesh.store.metric_files import SnapshotReader
from support import meshes, models, training
from support.toys import random_positions

pytestmark = pytest.mark.slow

without_cuda = pytest.mark.skipif(bool(gpus.survey().gpus), reason="needs a machine with no GPU")
SMALL = ["inference.max_batch=16", "inference.address=127.0.0.1:0"]


def new_run(folder, game, *settings):
    run = run_config.join(Options(folder, game, assignments=[*SMALL, *settings]))
    training.new_trainer(run)
    return run


def test_a_player_and_its_matches_use_the_device_and_answer_as_on_the_cpu(adapter, tmp_path, monkeypatch):
    new_run(tmp_path, "tic_tac_toe", "inference.device=webgpu")
    visible = os.environ.get(gpus.VISIBLE)
    on_cpu, on_gpu = Player(tmp_path, device="cpu"), Player(tmp_path)
    assert (on_cpu.device, on_gpu.device, os.environ.get(gpus.VISIBLE)) == ("cpu", "webgpu:0", visible)
    monkeypatch.setattr(on_gpu._evaluator.model, "run", None)
    expected, got = (player.move({}, 0) for player in (on_cpu, on_gpu))
    assert got.policy == pytest.approx(expected.policy, abs=1e-4)
    assert evaluate(on_gpu, on_cpu, 130).score == pytest.approx(0.5, abs=0.02)


def test_gtp_plays_from_an_export_of_go_on_the_device(adapter, tmp_path):
    run = new_run(
        tmp_path / "run", "go", "game.options.size=5", "network.options.width=8", "network.options.depth=1"
    )
    exports.write(run, "latest", tmp_path / "out")
    options = Options(tmp_path / "out", assignments=["inference.device=webgpu", *SMALL])
    assert Source.of_command(options).open("latest").device == "webgpu:0"
    moves = [
        meshes.playmesh(
            "gtp",
            "--simulations=8",
            "--seed=1",
            *options.arguments(),
            f"--set=inference.device={device}",
            input="genmove b\n",
        ).stdout
        for device in ("cpu", "webgpu")
    ]
    assert moves[0] == moves[1] and moves[0].startswith("= ")


@without_cuda
@pytest.mark.parametrize("command", ["analyse", "play", "gtp", "uci", "eval --opponent=random"])
def test_a_named_device_that_cannot_work_is_an_error(stored_run, command):
    done = meshes.playmesh(
        *command.split(), "--run-dir", stored_run, "--set=inference.device=cuda:0", expect=1, input=""
    )
    assert "inference.device=cuda:0 cannot work" in done.stderr


@without_cuda
def test_a_run_from_a_machine_with_a_card_still_plays_unless_the_card_is_named_now(tmp_path, caplog):
    new_run(tmp_path, "tic_tac_toe", "inference.device=cuda:0")
    assert Player(tmp_path).device == "cpu" and "the run's own inference.device=cuda:0 cannot" in caplog.text
    answer = meshes.playmesh("analyse", "--run-dir", tmp_path, "--simulations=0", input="{}").stdout
    assert "action" in json.loads(answer)
    with pytest.raises(PlaymeshError, match="cuda:0 cannot work"):
        Player(tmp_path, device="cuda:0")
    for wrong in ("tpu", "CUDA 0", 0, ""):
        with pytest.raises(InputError, match=r"must be|should be"):
            Player(tmp_path, device=wrong)


async def test_the_arena_plays_through_the_service_that_has_the_card(adapter, tmp_path):
    settings = ["inference.device=webgpu", "arena.games=16", "arena.simulations=0", "arena.opponents=[]"]
    config = new_run(tmp_path / "run", "tic_tac_toe", *settings)
    run, reader = config.run, SnapshotReader(config.run.metrics)
    run.chunks.folder.mkdir()
    with meshes.started("playmesh", "inference", "--run-dir", run.path, log=tmp_path / "log"):
        await models.until(lambda: reader.totals().get("playmesh_model_version"))
        arena = asyncio.create_task(Arena(config, ArenaMetrics()).run(on_gpu=True))
        await models.until(lambda: standings.read(run).trials)
        arena.cancel()
        await models.until(lambda: reader.totals().get("playmesh_inference_batch_size_sum") >= 16)


@pytest.mark.parametrize("game", ["go", "connect_four"])
def test_a_batch_that_is_shared_among_cores_gets_the_very_same_answers(tmp_path, monkeypatch, game):
    def counted(inputs):
        sizes.append(len(inputs["rows"]))
        return run(inputs)

    new_run(tmp_path, game, "inference.device=cpu", *["game.options.size=5"] * (game == "go"))
    alone = Source.at(tmp_path).open("latest")
    shared, run, sizes = alone.on_all_cores(), alone.model.run, []
    states = np.resize(random_positions(alone.game, 100, np.random.default_rng(0)), 1100)
    rows, moves = alone.game.encode(states), legal_moves_of(alone.game, states).moves
    helpers = cores._helpers()[1]
    monkeypatch.setattr(cores, "_helpers", lambda: (4, helpers))
    monkeypatch.setattr(cores, "LEAST_SECONDS", 1e-12)
    monkeypatch.setattr(alone.model, "run", counted)
    for count in (64, 1, 9, 1100, 64):
        expected = alone.predict(rows[:count], moves[:count])
        sizes.clear()
        np.testing.assert_equal(shared.predict(rows[:count], moves[:count]), expected)
    assert sizes == [16] * 4
