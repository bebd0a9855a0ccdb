import shutil

import numpy as np
import onnx
import pytest

from playmesh.arena import budget
from playmesh.arena.metrics import ArenaMetrics
from playmesh.arena.service import Arena
from playmesh.config.sources import Options
from playmesh.matches import tables
from playmesh.models.local import model_metadata
from playmesh.stats import ratings, trend
from playmesh.stats.results import MatchResult
from playmesh.store import run_config, standings
from playmesh.store.metric_files import SnapshotReader
from playmesh.store.run import RunDirectory
from playmesh.store.standings import Standings
from support import models
from support.meshes import eventually, started


def match(ahead, ci95=0.02):
    return MatchResult(
        games=1000, margin=0, margin_ci95=0, win_rate=0, win_rate_ci95=0, ahead=ahead, ahead_ci95=ci95
    )


def test_ratings_are_on_the_elo_scale_and_carry_through_anchors():
    ten_to_one = match(10 / 11)
    rated = ratings.rate({("1", "random"): ten_to_one, ("2", "1"): ten_to_one, ("4", "3"): ten_to_one})
    assert {name: rating.mean for name, rating in rated.items()} == pytest.approx({"1": 400, "2": 800}, abs=2)


def test_a_ratings_interval_follows_the_matchs():
    # At evens, a share of 0.01 is 7 points of Elo.
    assert ratings.rate({("1", "random"): match(0.5, 0.04)})["1"].ci95 == pytest.approx(28, rel=0.2)


def always_bids(tricks, data):
    model = onnx.load_from_string(data)
    bias = next(tensor for tensor in model.graph.initializer if tensor.name == "bids.bias")
    bias.raw_data = (-99 * abs(np.arange(6) - tricks)).astype("f4").tobytes()
    return model.SerializeToString()


async def test_only_a_version_that_beats_the_best_becomes_the_best(stored_run, tmp_path):
    fresh = RunDirectory(stored_run).models.file("blob", 1).read_bytes()
    good, bad = always_bids(1, fresh), always_bids(5, fresh)
    run, metrics = (
        run_config.join(Options(tmp_path, assignments=["arena.games=200", "arena.simulations=0"])),
        ArenaMetrics(),
    )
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


def arena_for(game, tmp_path, *settings):
    run = run_config.join(Options(tmp_path, game, assignments=settings))
    return run, Arena(run, ArenaMetrics())


def publish(run, version, logits):
    """A network that always gives these logits, and a value of 0."""
    features, _, actions, seats, _ = run.game().shape
    data = models.model(
        f"(uint8[n, {features}] rows) => (float[n, {actions}] policy, float[n, {seats}] value)",
        f"""x = Cast<to = 1>(rows) y = Sub(x, x) k = Constant<value_floats = {[*map(float, logits)]}>()
        a = Constant<value_ints = {[0] * actions}>() z = Gather<axis = 1>(y, a) policy = Add(z, k)
        s = Constant<value_ints = {[0] * seats}>() value = Gather<axis = 1>(y, s)""",
    )
    onnx.helper.set_model_props(graph := onnx.load_from_string(data), model_metadata(run.game()))
    run.run.models.publish(run.game().name, version, graph.SerializeToString())


async def measured(run, arena, *policies):
    for version, logits in enumerate(policies, 1):
        publish(run, version, logits)
        await arena.measure(version)
    return standings.read(run.run)


@pytest.mark.parametrize("game", ["Solitaire", "Cooperative"])
async def test_where_seats_share_a_result_the_rating_is_its_mean(game, tmp_path):
    run, arena = arena_for(f"support.dice:{game}", tmp_path, "arena.simulations=0", "arena.games=200")
    table = await measured(run, arena, [9, 0, 0, 0], [0, 9, 0, 0], [0, 9, 0, 0])
    assert [trial.scale for trial in table.trials] == ["result"] * 3 and table.best == 2
    for trial, truth in zip(table.trials, (0, 15, 15), strict=True):  # six dice, of 2.5 each
        assert abs(trial.rating - truth) <= 2 * trial.rating_ci95 < 2
    assert "a mean result of 1" in trend.rating(table.trials[-1])


async def test_the_arena_goes_by_values_where_points_mislead(tmp_path):
    run, arena = arena_for("support.dice:Golf", tmp_path, "arena.simulations=0", "arena.games=100")
    table = await measured(run, arena, [0, 9, 0, 0], [9, 0, 0, 0])
    match = table.trials[1].matches["1"]
    assert match.margin < 0 and match.score > 0.7 and table.best == 2
    assert table.trials[1].rating > 0 > table.trials[0].rating


async def test_the_arena_searches(tmp_path):
    run, arena = arena_for("support.dice:Solitaire", tmp_path, "arena.simulations=200", "arena.games=16")
    assert (await measured(run, arena, [0.1, 0, 0, 0])).trials[0].rating > 1


async def test_with_costly_games_trials_shrink_and_a_test_goes_on_over_several(tmp_path, monkeypatch):
    async def costly(game, openings, *others):
        spent.append(len(openings.keys))  # a second for each
        return await play(game, openings, *others)

    spent, play = [], tables.play
    monkeypatch.setattr(tables, "play", costly)
    monkeypatch.setattr(budget, "clock", lambda _opponent: sum(spent))
    run, arena = arena_for("support.dice:Golf", tmp_path, "arena.simulations=0", "arena.share=0.4")
    table = await measured(run, arena, [0, 9, 0, 0], *[[9, 0, 0, 0]] * 3)
    assert (table.best, table.challenger) == (1, 2) and 2 in table.versions_in_use()
    assert set(spent) == {budget.FEWEST_OPENINGS}
    assert 0 < sum("random" in trial.matches for trial in table.trials[1:]) < 3
    for version in range(5, 8):
        publish(run, version, [9, 0, 0, 0])
        await arena.measure(version)
    assert standings.read(run.run).best == 2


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
