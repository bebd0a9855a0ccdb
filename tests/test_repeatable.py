"""The same seed gives the same run, however often it is stopped."""

import shutil

import pytest

from playmesh.api import InputError, Player, evaluate, train
from playmesh.config.sources import Options
from playmesh.launch import up
from playmesh.repeatable import service
from playmesh.store import run_config
from playmesh.trainer import recovery
from support import meshes, training

pytestmark = pytest.mark.slow

GAMES = {
    "connect_four": [],
    "open_spiel:leduc_poker": [],
    "nim:Nim": [],
    "support.listed_games:BothHeaps": ["network.name=sparse"],
    "chess": ["search.simulations=2", "selfplay.games=8"],
}


def outcome(run):
    """Every game's bytes, and the last version's number and weights."""
    model, store = recovery.newest_model(run.run, run.game()), run.run.chunks
    games = [(store.folder / chunk.name).read_bytes() for chunk in store.listing().chunks]
    return games, model.version, {name: weight.numpy().tobytes() for name, weight in model.weights.items()}


@pytest.mark.parametrize("game", GAMES)
def test_a_run_that_is_stopped_or_killed_equals_one_that_is_not(tmp_path, monkeypatch, game):
    monkeypatch.setattr(service, "SAVING_SHARE", 1e9)  # after every turn
    monkeypatch.setattr(service, "FEWEST_POSITIONS", 600)

    def run(name, seed=0):
        settings = [*GAMES[game], "trainer.batch=128", f"trainer.seed={seed}"]
        return run_config.join(Options(tmp_path / name, game, assignments=settings))

    training.repeatably(whole := run("whole"), 5)
    training.repeatably(parts := run("parts"), 0)
    untrained = shutil.copy(parts.run.turn_file, tmp_path / "untrained")
    training.repeatably(parts, 2)
    shutil.copy(untrained, parts.run.turn_file)  # as if it was killed long after it last saved
    training.repeatably(parts, 3)
    training.repeatably(parts, 5)
    assert outcome(parts) == outcome(whole) and outcome(whole)[1] == 6
    training.repeatably(other := run("other", seed=1), 1)
    assert outcome(other)[0][0] != outcome(whole)[0][0]


def test_the_command_and_the_function_agree_across_a_stop_and_the_run_learns(tmp_path):
    ports, heard = {k: v for k, v in meshes.QUICK_SETTINGS.items() if k.endswith("address")}, []
    summary = train(
        "tic_tac_toe", tmp_path / "a", games=3000, settings=ports, repeatable=True, on_progress=heard.append
    )
    for games in (1000, 3000):
        flags = *["--repeatable"] * (games < 3000), "--game=tic_tac_toe", f"--until-games={games}"
        meshes.playmesh("up", *flags, "--run-dir", tmp_path / "b", env=meshes.environment(ports))
    one, other = (run_config.as_stored(tmp_path / name, True) for name in "ab")
    assert outcome(one) == outcome(other)
    assert heard[-1]["games"] == summary.games and all(isinstance(n, int | float) for n in heard[-1].values())
    assert evaluate(Player(tmp_path / "a"), 1, games=400).score > 0.55


def test_a_repeatable_run_refuses_whatever_would_change_it_and_stays_whole(tmp_path):
    run = training.repeatably(run_config.join(Options(tmp_path, "tic_tac_toe")), 1)
    with pytest.raises(InputError, match=r"cannot change search\.simulations from 24 by default to 8"):
        training.repeatably(run_config.load(Options(tmp_path, assignments=["search.simulations=8"])), 2)
    for command in (["trainer"], ["grow", "--set=network.options.width=256"]):
        assert "is a repeatable run" in meshes.playmesh(*command, "--run-dir", tmp_path, expect=2).stderr
    assert outcome(training.repeatably(run, 2))[1] == 3


def test_a_run_of_the_mesh_cannot_go_on_as_a_repeatable_one(stored_run):
    with pytest.raises(InputError, match="has been trained without --repeatable"):
        up.check_repeatable(run_config.load(up.for_turns(Options(stored_run))))
