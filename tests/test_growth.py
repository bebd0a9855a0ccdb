"""A run that manages itself: a larger network, settings that rise, and a window beyond memory."""

import shutil

import numpy as np
import pytest
import torch

from playmesh.api import Player
from playmesh.config import resolve, sources
from playmesh.config.rising import Rising
from playmesh.config.sources import Options
from playmesh.hardware import memory
from playmesh.learning.learner import Learner
from playmesh.networks import build, sizes, widening
from playmesh.rules.lists import made_up_rows
from playmesh.search.plan import Plan
from playmesh.store import files, run_config
from playmesh.trainer import growth, replay
from support import training

TINY = ["network.options.width=1", "network.options.depth=0", "trainer.batch=128", "search.simulations=8"]


def opened(path, *settings):
    return run_config.join(Options(path, "connect_four", assignments=[*settings]))


@pytest.mark.parametrize("name", ["connect_four", "go", "chess", "blob"])
def test_each_default_network_starts_larger_with_the_same_answers(tmp_path, name):
    config = run_config.join(Options(tmp_path, name))
    game, chosen = config.game(), config.settings.network
    small = build.create(chosen.name, game, chosen.options, 0).eval()
    with torch.no_grad():
        for parameter in small.parameters():
            parameter.add_(torch.randn_like(parameter) * (parameter != 0).any(), alpha=0.02)
            parameter.add_(torch.randn_like(parameter) * (parameter == 0).all(), alpha=0.02)
        large = build.create(
            chosen.name, game, [*sizes.larger(chosen.name, game, chosen.options)][1], 1
        ).eval()
        assert widening.fits_into(small, large) and not widening.fits_into(large, small)
        widening.copy_into(small, large)
        rows = torch.from_numpy(made_up_rows(game.shape, 8, np.random.default_rng(0)))
        torch.testing.assert_close(large(rows), small(rows), atol=1e-4, rtol=1e-3)
    assert sizes.operations(large, game.shape) > 1.5 * sizes.operations(small, game.shape) > 0
    assert config.settings.trainer.grow and not [*sizes.larger("mlp-large", game, {})]


def test_a_size_that_the_user_set_stays_and_one_that_playmesh_chose_does_not(tmp_path):
    for path, given, grows in (("a", [], True), ("b", ["network.options.width=16"], False)):
        first = run_config.join(
            Options(tmp_path / path, "connect_four", assignments=["network.name=board", *given])
        )
        training.new_trainer(run_config.join(first.pinned()))
        assert opened(tmp_path / path).settings.trainer.grow == grows
        assert (
            opened(tmp_path / f"{path}2", f"trainer.init_from={tmp_path / path}").settings.trainer.grow
            == grows
        )


@pytest.fixture(scope="module")
def too_small(tmp_path_factory):
    path = tmp_path_factory.mktemp("too_small")
    training.take_turns(opened(path, *TINY, "trainer.grow=true"), 6, 512, 16).checkpoint()
    return path


def through_a_trial(trainer, monkeypatch):
    monkeypatch.setattr(growth, "FIRST_STEP", 1)
    monkeypatch.setattr(growth, "FEWEST_GAMES", 1000)
    training.read_everything(trainer)
    while not trainer.growth.tried_at:
        if not trainer.growth.work(trainer.trainee, trainer.replay.games):
            trainer.replay.training_debt = 1e4
            trainer.prepare(), trainer.step()


@pytest.mark.slow
def test_a_network_that_is_too_small_grows_and_every_way_back_in_finds_the_right_size(
    too_small, tmp_path, monkeypatch
):
    run = opened(shutil.copytree(too_small, tmp_path / "run"), *TINY)
    monkeypatch.setitem(growth.OPERATIONS, "cpu", 2e4)
    monkeypatch.setattr(growth, "FEWEST_STEPS", 1500)
    through_a_trial(trainer := training.new_trainer(run), monkeypatch)
    small, last_small = trainer.trainee.parameters, Player(run.run.path).version
    assert training.new_trainer(run).trainee.parameters == small  # as after a kill
    before = training.against(run, "rollout", 400).win_rate
    trainer.adopt_winner()
    assert training.new_trainer(run).trainee.parameters == trainer.trainee.parameters > 20 * small
    trainer.prepare(), trainer.step(), trainer.publish()
    assert training.against(run, "rollout", 400).win_rate > before
    assert training.new_trainer(opened(tmp_path / "next", f"trainer.init_from={run.run.path}")).trainee.size
    files.write_json(
        (copy := opened(shutil.copytree(run.run.path, tmp_path / "back"))).run.go_back_file, last_small
    )
    assert training.new_trainer(copy).trainee.parameters == small
    shutil.rmtree(run.run.checkpoints)
    assert training.new_trainer(run).trainee.size == trainer.trainee.size


@pytest.mark.slow
def test_a_larger_network_that_is_no_better_is_dropped_and_not_soon_tried_again(
    too_small, tmp_path, monkeypatch
):
    monkeypatch.setattr(growth, "FEWEST_STEPS", 20)
    monkeypatch.setattr(growth, "TRAINING_SHARE", 0)
    monkeypatch.setitem(growth.OPERATIONS, "cpu", 10)
    trainer = training.new_trainer(run := opened(shutil.copytree(too_small, tmp_path / "run")))
    through_a_trial(trainer, monkeypatch)
    trainer.checkpoint()
    resumed = training.new_trainer(run)
    resumed.growth.work(resumed.trainee, 1000)
    assert not trainer.growth.winner and not resumed.growth._trial


def test_window_batch_and_simulations_rise_unless_they_were_set():
    def at(age, **given):
        layer = sources.from_values({"game.name": "connect_four", **given}, "a test")
        settings = resolve.resolve(layer).settings
        rising, positions = Rising.of(settings, layer, settings.game.create()), int(age * 10**6 / 0.06) + 1
        return rising.window(positions), rising.batch(positions), rising.simulations(Plan(1, 24), positions)

    assert [at(0.5), at(4), at(16)] == [(500_000, 1024, 24), (2_000_000, 1024, 24), (4_000_000, 2048, 48)]
    assert at(10**9)[1:] == (4096, 192)
    assert at(16, **{"trainer.window": 10**6, "trainer.batch": 64, "search.simulations": 24}) == (
        10**6,
        64,
        24,
    )


@pytest.mark.slow
def test_a_window_beyond_memory_is_sampled_from_end_to_end(too_small, tmp_path, monkeypatch):
    run = opened(shutil.copytree(too_small, tmp_path / "run"), "trainer.window_start=1000000")
    listing, read = run.run.chunks.listing(), []
    monkeypatch.setattr(memory, "positions_held", lambda *_: listing.positions // 3)
    monkeypatch.setattr(replay, "ENOUGH_TO_BEGIN", listing.positions // 10)
    add = replay.Replay._add
    monkeypatch.setattr(
        replay.Replay, "_add", lambda own, *given: (read.append(given[0].ids[0]), add(own, *given))
    )
    trainer = training.new_trainer(run)
    trainer.look()
    trainer.replay.training_debt = 1e4
    assert not trainer.replay.batches_ready
    training.read_everything(trainer)
    assert trainer.replay.batches_ready and len(read) < len(listing.chunks)
    monkeypatch.setattr(replay, "ENOUGH_TO_BEGIN", listing.positions)
    newest = listing.chunks[-1]
    for _ in range(10):
        run.run.chunks.add(
            "ab", newest.games, newest.positions, (run.run.chunks.folder / newest.name).read_bytes()
        )
        training.read_everything(trainer)
    assert len(set(read)) >= 4 and 25 < len(read) < 55
    assert trainer.replay.size == listing.positions // 3


@pytest.mark.slow
def test_a_trial_that_fails_is_given_up_and_the_run_goes_on(too_small, tmp_path, monkeypatch, caplog):
    def train(learner, batch, real=Learner.train):
        if learner is not trainer.learner:
            raise torch.OutOfMemoryError("CUDA out of memory")
        real(learner, batch)

    monkeypatch.setattr(Learner, "train", train)
    trainer = training.new_trainer(opened(shutil.copytree(too_small, tmp_path / "run")))
    through_a_trial(trainer, monkeypatch)
    assert "is given up" in caplog.text and not trainer.growth.winner


@pytest.mark.parametrize(("steps", "is_tried"), [(3_000, False), (12_000, False), (50_000, True)])
def test_a_run_that_is_too_short_to_repay_a_trial_makes_none(steps, is_tried):
    due = [step for step in range(0, steps, 100) if growth.is_trial_due(step, 0, step / steps)]
    assert bool(due) == is_tried and max(due, default=0) < 0.75 * steps
    assert growth.is_trial_due(2_000, 0, 0)  # with no known end
