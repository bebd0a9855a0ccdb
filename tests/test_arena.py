import shutil

import numpy as np
import onnx
import pytest

from playmesh.arena.service import Arena, ArenaMetrics
from playmesh.config.sources import Options
from playmesh.evaluation import ratings
from playmesh.store import run_config, standings
from playmesh.store.metric_files import SnapshotReader
from playmesh.store.run import RunDirectory
from playmesh.store.standings import Match, Standings
from support.meshes import eventually, started


def match(ahead, ci95=0.02):
    return Match(
        games=1000, margin=0, margin_ci95=0, win_rate=0, win_rate_ci95=0, ahead=ahead, ahead_ci95=ci95
    )


def test_ratings_are_on_the_elo_scale_and_carry_through_anchors():
    ten_to_one = match(10 / 11)
    assert ratings.rate("1", {("1", "random"): ten_to_one}).mean == pytest.approx(400, abs=1)
    assert ratings.rate("2", {("1", "random"): ten_to_one, ("2", "1"): ten_to_one}).mean == pytest.approx(
        800, abs=2
    )


def test_a_ratings_interval_follows_the_matchs():
    # At evens, a share of 0.01 is 7 points of Elo.
    assert ratings.rate("1", {("1", "random"): match(0.5, 0.04)}).ci95 == pytest.approx(28, rel=0.2)


def always_bids(tricks, data):
    model = onnx.load_from_string(data)
    bias = next(tensor for tensor in model.graph.initializer if tensor.name == "bids.bias")
    bias.raw_data = (-99 * abs(np.arange(6) - tricks)).astype("f4").tobytes()
    return model.SerializeToString()


async def test_only_a_version_that_beats_the_best_becomes_the_best(finished_run, tmp_path):
    fresh = RunDirectory(finished_run).models.file("blob", 1).read_bytes()
    good, bad = always_bids(1, fresh), always_bids(5, fresh)
    run, metrics = run_config.join(Options(tmp_path, assignments=["arena.games=200"])), ArenaMetrics()
    arena, bests = Arena(run, metrics), []
    for version, data in enumerate([bad, good, bad, b"junk"], 1):
        run.run.models.publish("blob", version, data)
        await arena.measure(arena.next_version())
        bests.append(standings.read(run.run).best)
    assert bests == [1, 2, 2, 2]
    assert arena.next_version() is None

    table = standings.read(run.run)
    assert table.anchors == [1, 2]
    assert set(table.trials[-1].matches) == {"random", "rule", "rollout", "1", "2"}
    assert table.trials[1].rating > table.trials[0].rating + table.trials[0].rating_ci95
    shown = metrics.registry.get_sample_value("playmesh_arena_margin", {"opponent": "rule"})
    assert shown == table.trials[-1].matches["rule"].margin < -3


def test_with_the_gate_on_only_the_best_is_served(finished_run, tmp_path):
    run = RunDirectory(shutil.copytree(finished_run, tmp_path / "run"))
    first, second, *newer = run.models.versions("blob")
    assert newer
    standings.write(run, Standings())

    def serving():
        return SnapshotReader(run.metrics).totals().get("playmesh_model_version")

    with started(
        "playmesh", "inference", "--run-dir", run.path, "--set=arena.gate=true", log=tmp_path / "log"
    ):
        assert eventually(serving) == first
        standings.write(run, Standings(best=second))
        assert eventually(lambda: serving() != first and serving()) == second
