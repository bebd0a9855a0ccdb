import copy
import shutil
import threading

import numpy as np
import psutil
import pytest
import torch

from playmesh.config import resolve
from playmesh.config.settings import TrainerSettings
from playmesh.config.sources import Options
from playmesh.errors import InputError, PlaymeshError
from playmesh.hardware import placement
from playmesh.launch import disk
from playmesh.learning import targets
from playmesh.store import run_config
from playmesh.trainer import checkpoints, device, service, threads
from playmesh.trainer.metrics import TrainerMetrics
from playmesh.trainer.staleness import Staleness
from support import meshes, training
from support.cards import hardware
from support.training import catch_up, read_everything

pytestmark = pytest.mark.slow


def new_trainer(run_dir, *assignments):
    return training.new_trainer(run_config.join(Options(run_dir, assignments=assignments)))


@pytest.fixture
def run_with_games(finished_run, tmp_path):
    """Games that no trainer has seen."""
    shutil.copytree(finished_run / "games", tmp_path / "run" / "games")
    return tmp_path / "run"


def test_selfplay_and_training_learn_blob_from_random_weights(tmp_path):
    new_trainer(tmp_path)
    run = run_config.load(
        Options(tmp_path, assignments=["search.worlds=2", "search.candidates=0", "search.value_weight=16"])
    )
    assert training.margin_against(run, "rule") < -2
    training.repeatably(run, turns=27)
    assert training.margin_against(run, "rule", games=4000) > 0


def test_the_schedule_warms_up_then_falls_to_a_floor():
    usual = TrainerSettings(learning_rate=1)
    assert [usual.learning_rate_at(step) for step in (0, 99, 1000, 4000, 10**12)] == [0.01, 1, 1, 0.5, 0.05]
    long = TrainerSettings(learning_rate=1, warmup_steps=0, decay_after_steps=10**6, learning_rate_floor=0.2)
    assert [long.learning_rate_at(step) for step in (0, 10**6, 4 * 10**6, 10**12)] == [1, 1, 0.5, 0.2]


def test_the_window_grows_with_the_run_up_to_its_limit(run_with_games):
    settings = ["trainer.window=9000", "trainer.window_start=2000", "trainer.window_share=0.5"]
    replay, sizes = new_trainer(run_with_games, *settings).replay, []
    for replay.positions in (0, 10_000, 10**6):
        sizes.append(replay.window_size)
    assert sizes == [2000, 5000, 9000]


def test_training_keeps_to_the_ratio_and_holds_selfplay_while_behind(run_with_games, monkeypatch):
    monkeypatch.setattr(service, "MAX_BACKLOG_SECONDS", 0)
    trainer = new_trainer(run_with_games, "trainer.replay_ratio=0.5")
    run = trainer._run
    trainer.look()
    while not trainer.step():
        trainer.prepare()
    trainer.report()
    assert run.read_pace().hold
    catch_up(trainer)
    trainer.report()
    assert not run.read_pace().hold
    assert (
        trainer.learner.steps == 0.5 * min(run.chunks.listing().positions, trainer.replay.window_size) // 1024
    )


def test_a_resumed_trainer_takes_the_step_that_the_old_one_would_have(run_with_games):
    first = new_trainer(run_with_games, "trainer.replay_ratio=0.2")
    catch_up(first)
    first.checkpoint()
    second = new_trainer(run_with_games)
    assert (second.learner.steps, second.replay.training_debt) == (
        first.learner.steps,
        first.replay.training_debt,
    )
    assert second.replay.look() == 0
    batch = first.learner.pack(first.replay.draw(np.random.default_rng(0)))
    for trainer in (first, second):
        for _ in range(4):
            trainer.learner.train(batch)
    torch.testing.assert_close(
        first.learner.average.state_dict(), second.learner.average.state_dict(), rtol=0, atol=0
    )


def test_a_loss_that_is_not_finite_changes_and_publishes_nothing(run_with_games, monkeypatch):
    trainer = new_trainer(run_with_games)
    monkeypatch.setattr(targets, "lambda_returns", lambda _games, estimates, *_: estimates * np.nan)
    before = copy.deepcopy(trainer.learner.network.state_dict())
    with pytest.raises(PlaymeshError, match="not finite"):
        trainer.run(stopped=lambda: False)
    torch.testing.assert_close(trainer.learner.network.state_dict(), before, rtol=0, atol=0)
    assert trainer._run.models.versions("blob") == [1]


def test_steps_go_on_while_a_version_is_being_published_and_a_stop_keeps_what_is_owed(run_with_games):
    def held_up(*arguments):
        steps = trainer.learner.steps
        meshes.eventually(lambda: trainer.learner.steps > steps + 3)
        published.set()
        return publish(*arguments)

    trainer = new_trainer(run_with_games, "trainer.publish_seconds=0.1", "trainer.replay_ratio=1000")
    published, publish = threading.Event(), trainer.trainee.publisher.publish
    trainer.trainee.publisher.publish = lambda *given: (publish if published.is_set() else held_up)(*given)
    trainer.run(published.is_set)
    saved = checkpoints.load_newest(trainer._run.checkpoints)[0]
    assert saved["owed"] + 1024 * saved["steps"] == 1000 * min(saved["positions"], trainer.replay.window_size)


def test_a_helper_that_hangs_stops_the_signs_of_life(monkeypatch):
    beats, release = [], threading.Event()
    monkeypatch.setattr(threads.heartbeat, "beat", lambda: beats.append(1))
    with threads.BackgroundThreads({"stuck": (release.wait, disk.Outage("it"))}) as helpers:
        helpers.check()
        assert not beats
        release.set()
        meshes.eventually(lambda: helpers.check() or beats)


def test_out_of_memory_takes_the_same_step_in_parts(run_with_games, caplog):
    def small_card(_network, inputs):
        if len(inputs[0]) > fits:
            raise torch.OutOfMemoryError("CUDA out of memory")

    whole, cramped, fits = *(new_trainer(run_with_games, "trainer.precision=fp32") for _ in range(2)), 300
    for network in (cramped.learner.network, cramped.learner.average):
        network.register_forward_pre_hook(small_card)
    read_everything(whole)
    batch = whole.replay.draw(np.random.default_rng(0)).take(np.arange(1001))
    for trainer in (cramped, whole):
        trainer.learner.train(trainer.learner.pack(batch))
    assert cramped.learner.read_losses()[0].by_head == pytest.approx(
        whole.learner.read_losses()[0].by_head, rel=1e-4
    )
    for ours, theirs in zip(*(t.learner.network.parameters() for t in (cramped, whole)), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)
    assert "the learning pool ran out of memory" in caplog.text and "parts of 250" in caplog.text
    fits = 100
    np.testing.assert_allclose(*(t.learner.estimate(batch.states) for t in (cramped, whole)), atol=1e-5)
    fits = 0
    with pytest.raises(PlaymeshError, match=r"raise trainer\.memory_gb"):
        cramped.learner.train(cramped.learner.pack(batch))


@pytest.mark.parametrize(("fault", "chosen"), [(None, "cuda"), ("it is broken", "cpu")])
def test_the_trainers_auto_takes_a_card_that_works(monkeypatch, fault, chosen):
    budgets, settings = [], resolve.without_run(Options())
    monkeypatch.setattr(device, "cuda_fault", lambda: fault)
    monkeypatch.setattr(device, "limit_memory", budgets.append)
    allocation = placement.plan(settings, hardware(1)).trainer
    assert device.choose(settings.trainer, allocation, TrainerMetrics()).type == chosen
    assert budgets == [4 * 2**30] * (not fault)


@pytest.mark.parametrize(("game", "in_processes"), [("connect_four", False), ("open_spiel:kuhn_poker", True)])
def test_many_feeders_train_as_one_does_and_leave_no_process_behind(tmp_path, game, in_processes):
    run = run_config.join(Options(tmp_path / "source", game, assignments=["search.simulations=2"]))
    training.take_turns(run, rounds=4, games=128, moves=16)
    weights, before = [], psutil.Process().children()
    for feeders in (1, 3):
        shutil.copytree(run.run.chunks.folder, tmp_path / str(feeders) / "games")
        config = run_config.join(
            Options(tmp_path / str(feeders), game, assignments=["trainer.batch=64"]), measured=run
        )
        trainer = service.Trainer(config, TrainerMetrics(), placement.Allocation(1, feeders=feeders))
        catch_up(trainer)
        started = [
            child
            for child in psutil.Process().children()
            if child not in before and "spawn_main" in str(child.cmdline())
        ]
        assert trainer.learner.steps > 4 and bool(started) == (in_processes and feeders > 1)
        weights.append(copy.deepcopy(trainer.learner.network.state_dict()))
        trainer.run(stopped=lambda: True)
        assert not meshes.alive(started)
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_staleness_is_the_steps_since_the_version_that_made_each_move():
    staleness = Staleness()
    assert not staleness.figures()
    for version, steps in ((7, 100), (8, 160)):
        staleness.note_version(version, steps)
    staleness.note_moves(np.array([3, 7, 8, 8, 8]), steps=200)
    assert staleness.figures() == {"mean": (100 + 3 * 40) / 4, "max": 100}


def test_the_trainer_publishes_the_staleness_of_the_games_that_it_reads(tmp_path):
    run = run_config.join(Options(tmp_path, "tic_tac_toe", assignments=["trainer.batch=32"]))
    trainer = training.take_turns(run, rounds=3, games=64, moves=12)
    trainer.report()
    mean, most = (
        trainer._metrics.registry.get_sample_value("playmesh_trainer_staleness_steps", {"stat": stat})
        for stat in ("mean", "max")
    )
    assert 0 < mean < most < trainer.learner.steps


def test_init_from_takes_the_weights_and_refuses_another_network(finished_run, tmp_path):
    trainer = new_trainer(tmp_path / "new", f"trainer.init_from={finished_run}")
    source = checkpoints.load_newest(finished_run / "checkpoints")[0]
    torch.testing.assert_close(dict(trainer.learner.network.state_dict()), dict(source["average"]))
    assert trainer.learner.steps == 0 < source["steps"]
    with pytest.raises(InputError, match=r"needs network\.name = 'blob-towers', not 'blobnet-small'"):
        new_trainer(tmp_path / "other", f"trainer.init_from={finished_run}", "network.name=blobnet-small")
    assert not (tmp_path / "other").exists()


def test_init_from_brings_the_table_along_and_is_only_for_a_new_run(tmp_path):
    new_trainer(tmp_path / "a", "game.options.players=5")
    assert new_trainer(tmp_path / "b", f"trainer.init_from={tmp_path / 'a'}")._game.shape.seats == 5
    with pytest.raises(InputError, match="is for a new run"):
        new_trainer(tmp_path / "a", f"trainer.init_from={tmp_path / 'b'}")


def test_init_from_does_not_put_another_game_in_blobs_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    new_trainer(tmp_path / "old", "game.name=tic_tac_toe")
    with pytest.raises(InputError, match="old is a run of tic_tac_toe, so give the new run a --run-dir"):
        run_config.load(Options(assignments=["trainer.init_from=old"]))
