"""The players that come trained."""

import os

import numpy as np
import pytest

from playmesh.api import InputError, Player, evaluate
from playmesh.config import pretrained
from playmesh.config.sources import Options
from playmesh.store import run_config
from support import meshes, training

# An opponent that each beats, with no search.
BEATEN = {"blob": "rule", "chess": "random", "connect_four": "minimax", "go": "random", "othello": "minimax"}


def test_they_are_small_enough_to_ship():
    assert sorted(os.listdir(pretrained.FOLDER)) == [*BEATEN]
    assert sum(file.stat().st_size for file in pretrained.FOLDER.rglob("*") if file.is_file()) < 5e6


@pytest.mark.slow
@pytest.mark.parametrize("name", BEATEN)
def test_each_still_reads_its_game_and_plays_well(name):
    """Loading compares the game's rows with those that the export recorded. If it fails, train it again."""
    result = evaluate(Player(f"pretrained:{name}"), BEATEN[name], games=400 if name == "blob" else 40)
    assert result.score - result.score_ci95 > 0.5


@pytest.mark.slow
def test_a_changed_encoding_is_noticed(monkeypatch):
    from playmesh.games.othello import game

    monkeypatch.setattr(game, "MOBILITY", game.MOBILITY + 1)
    with pytest.raises(InputError, match="othello has changed"):
        Player("pretrained:othello")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["chess", "go", "blob"])
def test_a_run_starts_from_one(name, tmp_path):
    run = run_config.join(Options(tmp_path, assignments=[f"trainer.init_from=pretrained:{name}"]))
    training.new_trainer(run)
    (setup,) = (game := run.game()).setups(game.start(1, np.random.default_rng(0)))
    ours, theirs = (Player(path).move({"setup": setup}, 0) for path in (tmp_path, f"pretrained:{name}"))
    assert ours.policy == pytest.approx(theirs.policy, abs=1e-5) and ours.version == 1


@pytest.mark.slow
def test_one_is_an_opponent_for_a_run(stored_run):
    flags = "--opponent=latest", "--opponent-run=pretrained:blob", "--games=40"
    assert "of pretrained:blob" in meshes.playmesh("eval", "--run-dir", stored_run, *flags).stdout


@pytest.mark.parametrize(
    ("command", "name", "message"),
    [
        ("up", "go", "give it as --init-from"),
        ("play", "ches", "did you mean chess"),
        ("play", "", "pretrained:blob"),
    ],
)
def test_a_mistake_with_one_is_explained(command, name, message):
    assert message in meshes.playmesh(command, f"--run-dir=pretrained:{name}", expect=2).stderr
    assert not os.path.exists(f"pretrained:{name}")
