"""A user's game can do all that a shipped one does, and loses no name to playmesh."""

import io
import re
import shutil
import sys

import numpy as np
import pytest

from playmesh.api import InputError, Player, PlaymeshError, WithEvidence, WithPlainEvidence, evaluate
from playmesh.cli import commands
from playmesh.config.sources import Options
from playmesh.conformance.command import check_rules
from playmesh.records import notation
from playmesh.rules import registry
from playmesh.search.plan import Plan
from playmesh.search.search import Search
from playmesh.store import run_config
from support import training
from support.meshes import ROOT
from support.plain_games import HighCard
from support.toys import Nim, StandInNetwork

pytestmark = pytest.mark.slow

WHIST = "whist.game:Whist"


def test_a_copy_of_blob_outside_the_package_checks_trains_and_plays(tmp_path, monkeypatch, capsys):
    folder = tmp_path / "whist"
    shutil.copytree(
        ROOT / "services/playmesh/games/blob", folder, ignore=shutil.ignore_patterns("__pycache__")
    )
    for file in folder.iterdir():
        file.write_text(text := file.read_text().replace("Blob", "Whist").replace("blob", "whist"))
        assert set(re.findall(r"(?:from|import) (playmesh[\w.]*)", text)) <= {"playmesh.api"}
    monkeypatch.syspath_prepend(tmp_path)

    def command(*arguments):
        commands.app([*arguments, f"--game={WHIST}", f"--run-dir={tmp_path / 'run'}"], standalone_mode=False)
        return capsys.readouterr().out

    settings = {"game.options": {"players": 3, "cards": 2}, "trainer.batch": 256}
    run = run_config.join(Options(tmp_path / "run", WHIST, values=settings))
    assert "ok    whist-towers" in command("check-game", "--games=5")
    assert run.settings.search.candidates == 5 and type(run.game()) is sys.modules["whist.game"].Whist

    training.take_turns(run, rounds=8, games=256, moves=12)
    player = Player(tmp_path / "run")
    match = evaluate(player, 1, games=600, options={"match": True})
    assert match.match_length == 5 and match.margin > match.margin_ci95
    position = {"game": "whist", "setup": {"dealer": 2, "trump": "S", "hands": [["AS", "KS"], None, None]}}
    assert player.move(position).action == "bid 2"
    monkeypatch.setattr("sys.stdin", io.StringIO("hint\n0\n1\n\n" * 9))
    assert "You     bid" in command("play", "--seat=1", "--match-option=cards=1", "--simulations=16")


def _not_for_playmesh(*_arguments):
    raise AssertionError("playmesh called a method of the game's own")


class Busy(Nim):
    """Has methods of its own under every name that an extension uses."""

    advance = parse = fill_unknown = openings = observed_actions = pick_worlds = _not_for_playmesh
    endings = play_in_terminal = defaults = networks = options = random_actions = _not_for_playmesh


def test_a_game_that_takes_on_no_extension_may_use_their_names(tmp_path):
    run = run_config.join(Options(tmp_path, "test_extensions:Busy"))
    check_rules(run.game(), 3, 0)
    training.take_turns(run, rounds=1, games=8, moves=12)
    assert Player(tmp_path).move({"actions": ["2", "2", "0"]}, 64).action == "2"
    assert evaluate(Player(tmp_path), "rollout", games=8, simulations=4).games == 8


@pytest.mark.parametrize("bases", [(HighCard, WithEvidence), (Nim, WithPlainEvidence)])
def test_an_extension_for_the_other_kind_of_game_is_refused(bases, monkeypatch):
    monkeypatch.setitem(globals(), "Mixed", type("Mixed", bases, {"observed_actions": None}))
    with pytest.raises(InputError, match="WithPlainEvidence"):
        registry.create("test_extensions:Mixed")


class Tells(HighCard, WithPlainEvidence):
    def observed_actions(self):
        for seat, choice in enumerate(self.stays):
            earlier = self.copy()
            earlier.stays = self.stays[:seat]
            yield earlier, choice


class Muddled(HighCard, WithPlainEvidence):
    def observed_actions(self):
        return [(self, 0)]


async def test_a_plain_games_evidence_gives_an_opponent_the_card_that_explains_its_choice():
    class StaysWithTheBest(StandInNetwork):
        def predict(self, rows):
            prediction = super().predict(rows)
            prediction.logits[:, 1] = np.where(rows[:, 0] == 3 * 16, 9, -9)
            return prediction

    game = registry.create("test_extensions:Tells")
    check_rules(game, 5, 0)
    search = Search(game, StaysWithTheBest(game, scale=0), np.random.default_rng(0))
    for candidates, share in ((0, 1 / 3), (100, 0.95)):
        worlds = await search._draw_worlds(notation.parse(game, None, "0121"), Plan(300, 1, candidates))
        assert np.mean([world.cards[0] == 3 for world in worlds]) == pytest.approx(share, abs=0.08)
    with pytest.raises(PlaymeshError, match="not an opponent's"):
        check_rules(registry.create("test_extensions:Muddled"), 5, 0)
