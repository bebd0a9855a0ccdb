"""Users' games, OpenSpiel's and the board games, through settings, training and the commands."""

import asyncio
import io
import json
import re
import subprocess

import numpy as np
import pytest

from playmesh.cli import play
from playmesh.cli import stored_games as stored
from playmesh.config.sources import Options
from playmesh.errors import InputError
from playmesh.matches import opponents, tables
from playmesh.models.local import LocalEvaluator
from playmesh.player.levels import Limits
from playmesh.records.notation import parse
from playmesh.rules import registry
from playmesh.search.plan import Plan
from playmesh.search.search import Search
from playmesh.store import run_config
from support import meshes, training
from support.meshes import ROOT, playmesh
from support.plain_games import HighCard, Stroll
from support.toys import Nim, StandInNetwork, every_move

pytestmark = pytest.mark.slow

HIGH_CARD, STROLL = "support.plain_games:HighCard", "support.plain_games:Stroll"


def test_the_tutorial_works_as_written(tmp_path):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.S)
    for text in (text for language, text in blocks if language in ("python", "toml")):
        (tmp_path / text.split()[1]).write_text(text)
    ports = {key: value for key, value in meshes.QUICK_SETTINGS.items() if key.endswith("address")}
    environment, outputs = meshes.environment(ports), []
    commands = "".join(text for language, text in blocks if language == "sh")
    # Fewer games, to save time.
    for line in (
        re.sub(r"games \d+", "games 1500", commands)
        .replace("check-game", "check-game --games 5")
        .splitlines()
    ):
        typed = "hint\nfly\n" + "roll\nhold\n" * 200
        done = subprocess.run(
            line, shell=True, cwd=tmp_path, env=environment, input=typed, text=True, capture_output=True
        )
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
        outputs.append(done.stdout + done.stderr)
    checked, trained, against_random, _, analysed, played, *fast = outputs
    assert "cost  a move takes" in fast[0] and "stopped, with" in fast[1] and "win rate" in fast[2]
    assert checked.count("ok  ") == 2 and "against pig:hold_at_10" in trained
    assert float(re.search(r"win rate +([\d.]+)%", against_random)[1]) > 56
    assert set(json.loads(analysed)["policy"]) == {"roll", "hold"}
    assert all(words in played for words in ("Hint: roll", "No: 'fly' is not one of", "Scores: you "))

    source = tmp_path / "pig.py"
    source.write_text(source.read_text().replace("self.pot / 8", "self.pot / 4.0"))
    for command in (["eval", "--opponent=random"], ["up"]):
        assert (
            "pig:Pig has changed since" in playmesh(*command, cwd=tmp_path, env=environment, expect=2).stderr
        )


@pytest.mark.parametrize(
    ("name", "rounds", "margin"),
    [("tic_tac_toe", 10, 0.5), (HIGH_CARD, 6, 0.2), ("open_spiel:breakthrough(rows=4,columns=3)", 8, 0.4)],
)
def test_a_game_is_learned_from_random_weights_and_its_stored_games_replay(
    tmp_path, capsys, name, rounds, margin
):
    run = run_config.join(
        Options(
            tmp_path,
            name,
            assignments=[
                "trainer.batch=128",
                "trainer.replay_ratio=12",
                "search.simulations=12",
                "search.worlds=2",
                "selfplay.games=96",
            ],
        )
    )
    training.repeatably(run, rounds)
    assert training.margin_against(run, "random") > margin
    stored.main(run)
    game, lines = run.game(), [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert len(lines) == run.run.chunks.listing().games
    for line in lines[-20:]:
        assert game.scores(parse(game, None, line["actions"]))[0].tolist() == line["scores"]


@pytest.mark.parametrize(
    ("name", "settings", "rounds", "moves", "share"),
    [
        (
            "go",
            "game.options.size=5 network.options.width=16 network.options.depth=1 trainer.batch=64",
            9,
            12,
            0.75,
        ),
        ("chess", "trainer.batch=128 trainer.td_lambda=0.95", 10, 80, 0.7),
    ],
)
def test_a_large_game_is_learned_by_its_own_method_and_network(
    tmp_path, name, settings, rounds, moves, share
):
    run = run_config.join(Options(tmp_path, name, assignments=["search.simulations=8", *settings.split()]))
    training.take_turns(run, rounds, games=64, moves=moves)
    assert training.against(run, "random", games=200).win_rate > share


def test_games_longer_than_the_first_room_for_them_are_stored_whole(tmp_path, capsys):
    run = run_config.join(Options(tmp_path, STROLL, assignments=["search.simulations=1"]))
    training.take_turns(run, rounds=1, games=2, moves=101)
    stored.main(run)
    assert len(json.loads(capsys.readouterr().out)["actions"]) == 100


def test_a_person_plays_a_board_game_from_the_second_seat(tmp_path, capsys, monkeypatch):
    run = run_config.join(Options(tmp_path, "connect_four"))
    training.new_trainer(run)
    monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{n}\n" for n in range(1, 8)) * 30))
    play.main(training.latest(run), play.Request(Limits(16), {}, seat=1, seed=0))
    text = capsys.readouterr().out
    assert text.index("Seat 0: ") < text.index("1 2 3 4 5 6 7") and "Scores: seat 0 " in text
    with pytest.raises(InputError, match="a match of connect_four has none"):
        play.main(training.latest(run), play.Request(Limits(16), {"players": 3}, seat=0, seed=0))


async def test_the_search_of_a_plain_game_cannot_see_hidden_cards():
    game = registry.create(HIGH_CARD)
    policies = [
        (await Search(game, StandInNetwork(game), np.random.default_rng(0)).run(state, Plan(8, 4))).policy
        for state in (parse(game, None, deal) for deal in ("201", "231"))
    ]
    assert (policies[0] == policies[1]).all()


async def test_a_users_opponent_plays_and_a_lone_player_is_set_beside_it():
    game, rng = registry.create(STROLL), np.random.default_rng(0)

    def player(name):
        return tables.fixed(opponents.find(game, name), rng)

    right = player("support.plain_games:always_right")
    outcome = await training.match(game, 10, right, player("random"), rng, shared=True)
    assert outcome.win_rate == 1 and outcome.margin > 0.8
    with pytest.raises(InputError, match="chose 2, which was not legal"):
        await player("support.plain_games:off_the_road")(game.start(1, rng))


async def test_a_status_that_does_not_fit_never_reaches_a_kernel():
    class Wide(Nim):
        def status(self, states):
            return super().status(states)._replace(players=np.full(len(states), 9, np.int8))

    with pytest.raises(InputError, match="does not fit its shape"):
        await Search(Wide(), StandInNetwork(Nim()), np.random.default_rng(0)).run(
            Nim().start(1, None), Plan(1, 4)
        )


def test_an_installed_package_can_name_a_game(tmp_path, monkeypatch):
    (info := tmp_path / "cards-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: cards\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[playmesh.games]\nhigh-card = {HIGH_CARD}\n")
    monkeypatch.syspath_prepend(tmp_path)
    loaded = run_config.load(Options(game="high-card"))
    assert (loaded.run.name, loaded.game().name) == ("high_card", "high_card")
    assert isinstance(loaded.game().start(1, None)[0], HighCard)


class Unfinished(Stroll):
    actions = 10**6


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("conect_four", "did you mean connect_four"),
        ("absent:Game", "cannot import absent from"),
        ("support.plain_games:Strol", "plain_games.py has no Strol"),
        ("os:system", "is not a subclass"),
        ("support.toys:Toy", "abstract class"),
        ("test_any_game:Unfinished", "its actions must be a whole number from 1 to 32767"),
        ("open_spiel:breakthru", "did you mean breakthrough"),
        ("open_spiel:breakthrough(size=3)", "Unknown parameter 'size'"),
        ("open_spiel:mfg_crowd_modelling", "have no seats"),
        ("open_spiel:negotiation", "cannot be replayed"),
    ],
)
def test_a_game_that_cannot_be_played_is_refused_with_the_reason_and_leaves_no_run(
    tmp_path, capfd, name, cause
):
    with pytest.raises(InputError, match=cause):
        run_config.join(Options(tmp_path, name))
    assert not list(tmp_path.iterdir()) and not capfd.readouterr().err


@pytest.mark.parametrize("assignment", ["game.options.players=2", "network.name=blob-towers"])
def test_blobs_settings_are_refused_for_other_games(assignment):
    with pytest.raises(InputError, match=r"othello has none|for othello, it must be one of mlp"):
        run_config.load(Options(game="othello", assignments=[assignment]))


def test_a_network_that_cannot_be_built_does_not_freeze_the_run(tmp_path):
    with pytest.raises(InputError, match="declares its board's shape"):
        training.new_trainer(run_config.join(Options(tmp_path, STROLL, assignments=["network.name=resnet"])))
    training.new_trainer(run_config.join(Options(tmp_path, STROLL, assignments=["network.name=mlp"])))
    assert run_config.as_stored(tmp_path).settings.network.name == "mlp"


def test_batch_statistics_reach_the_published_version(tmp_path):
    run = run_config.join(
        Options(
            tmp_path, HIGH_CARD, assignments=["network.name=test_check_game:Normalised", "trainer.batch=64"]
        )
    )
    trainer = training.take_turns(run, rounds=1, games=128, moves=12)
    game = run.game()
    rows = game.encode(parse(game, None, "201"))
    published = asyncio.run(training.latest(run)(rows, every_move(game, 1))).logits
    first = asyncio.run(LocalEvaluator.load(game, run.run.models, 1)(rows, every_move(game, 1))).logits
    assert trainer.learner.average.body[0].running_mean.any() and not np.allclose(published, first)


def test_a_game_without_evidence_draws_every_world_afresh(monkeypatch):
    game, rng, asked = registry.create(HIGH_CARD), np.random.default_rng(0), []
    states = game.start(1, rng)
    for card in range(3):
        states = game.step(states, np.array([card]))
    sample = game.sample_worlds
    monkeypatch.setattr(game, "sample_worlds", lambda s, count, r: asked.append(count) or sample(s, count, r))
    asyncio.run(Search(game, StandInNetwork(game), rng).run(states, Plan(16, 2, candidates=8)))
    assert asked == [16]
