"""A run goes back to an earlier version, and lowers its learning rate towards its end."""

import re
import shutil

import numpy as np
import pytest

from playmesh.api import Gumbel, InputError, Mmd, Player
from playmesh.config.sources import Options
from playmesh.store import files, parquet, run_config
from playmesh.trainer import checkpoints, service
from support import training
from support.meshes import playmesh

SETTINGS = ["trainer.batch=64", "search.simulations=8"]


def opened(path):
    return run_config.join(Options(path, "tic_tac_toe", assignments=SETTINGS))


def answer(path, version="latest"):
    return Player(path, version).move({"actions": []}, 0).policy


@pytest.fixture(scope="module")
def five_versions(tmp_path_factory):
    path = tmp_path_factory.mktemp("going_back")
    for _ in range(2):
        training.take_turns(opened(path), 2, 64, 12).checkpoint()
    return path


@pytest.fixture
def run(five_versions, tmp_path):
    config = opened(shutil.copytree(five_versions, tmp_path / "run"))
    files.write_json(config.run.go_back_file, 3)
    return config


@pytest.mark.parametrize("seed", range(3))
def test_checkpoints_are_few_and_leave_no_gap_larger_than_their_age(seed):
    kept = []
    for steps in np.random.default_rng(seed).integers(50, 150, 5000).cumsum().tolist():
        kept = sorted(checkpoints.worth_keeping([*kept, steps]))
    assert kept[0] < 150 and 15 < len(kept) < 45
    assert (np.diff(kept) <= np.maximum(steps - np.array(kept[1:]), 150)).all()


@pytest.mark.slow
def test_it_goes_on_from_an_earlier_version_without_the_later_games_and_deletes_nothing(run):
    path, steps = run.run.path, checkpoints.load_newest(run.run.checkpoints)[0]["steps"]
    before = {*path.glob("[gmc]*/**/*.*")}
    trainer = training.new_trainer(run)
    assert Player(path).version == 6 and answer(path) == answer(path, 3) != answer(path, 5)
    assert trainer.learner.steps == steps + 1 and before < {*path.glob("[gmc]*/**/*.*")}
    paths = run.run.chunks.folder.iterdir()
    versions = np.concatenate([parquet.read(file, run.game().shape).version for file in paths])
    assert versions.max() == 4
    for resumed in (trainer, training.new_trainer(run)):
        training.read_everything(resumed)
        assert 0.9 < resumed.replay.size / (versions <= 3).sum() <= 1  # a few are held out
    assert Player(path).version == 6


@pytest.mark.slow
@pytest.mark.parametrize("step", ["_save", "_publish_version"])
@pytest.mark.parametrize("is_done", [False, True])
def test_a_kill_on_the_way_back_is_made_good_by_the_next_start(run, monkeypatch, step, is_done):
    def killed(trainer, real=getattr(service.Trainer, step)):  # noqa: B008
        is_done and real(trainer)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(service.Trainer, step, killed)
        training.new_trainer(run)
    training.new_trainer(run)
    assert answer(run.run.path) == answer(run.run.path, 3) and not run.run.go_back_file.exists()


@pytest.mark.slow
def test_a_damaged_version_is_refused_once_and_changes_nothing(run):
    run.run.models.file("tic_tac_toe", 3).write_bytes(b"junk")
    with pytest.raises(InputError, match="cannot go back to version 3"):
        training.new_trainer(run)
    assert not training.new_trainer(run).replay.abandoned and Player(run.run.path).version == 5


@pytest.mark.slow
def test_up_goes_back_and_ends_with_a_low_learning_rate_that_a_resume_takes_up_again(run):
    run.run.go_back_file.unlink()
    up = "up", "--run-dir", run.run.path, "--duration", 4, "--from-version"
    assert re.search(r"no version '9'.*\[1, 2, 3, 4, 5\]", playmesh(*up, 9, expect=2).stderr)
    run.run.models.file("tic_tac_toe", 1).write_bytes(b"junk")
    assert "cannot go back to version 1" in playmesh(*up, 1, expect=2).stderr
    said = playmesh(*up, 2).stderr
    assert "going on from version 2" in said and int(re.search(r"serving \w+ version (\d+)", said)[1]) > 5
    assert files.read_json(run.run.progress_file) > 0.7
    learner = training.new_trainer(run).learner
    usual, learner.progress = learner.learning_rate, 0.9
    assert (
        usual
        == run.settings.trainer.learning_rate_at(learner.steps)
        == pytest.approx(2 * learner.learning_rate)
    )


def test_only_the_default_schedule_falls_towards_the_end():
    class Own(Gumbel):
        def schedule(self, step, settings):
            return 1

    assert [Gumbel().ending(share) for share in (0, 0.8, 0.9, 1.2)] == pytest.approx([1, 1, 0.5, 0.02])
    assert Own().ending(1) == Mmd().ending(1) == 1
