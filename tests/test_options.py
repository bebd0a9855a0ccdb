"""Options of games and networks, a game's own defaults, and the methods."""

import json
import math
import re
from typing import Annotated, Generic, Literal, TypeVar

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field

from playmesh.api import InputError
from playmesh.config import resolve
from playmesh.config.sources import Options
from playmesh.learning import methods
from playmesh.rules import registry
from playmesh.store import parquet, run_config
from support import training
from support.meshes import ROOT
from support.plain_games import HighCard, Stroll

HIKE = "test_options:Hike"


class Hike(Stroll, defaults={"search.simulations": 3, "network.options.width": 20}):
    def __init__(
        self,
        length: Annotated[int, Field(ge=1, le=50)] = 6,
        path: Literal["flat", "steep"] = "flat",
        label="",
        wind=0.0,
        stops: tuple[int, ...] = (),
    ):
        super().__init__()
        if length in stops:
            raise ValueError("the end is no stop")
        self.steps, self.label, self.stops = 100 - length, label, stops


class Trek(Stroll):
    def __init__(self, length):
        super().__init__()


class Misspelt(Stroll, defaults={"search.simulation": 3}):
    pass


def load(*assignments, game=HIKE, run_dir=None, **more):
    return run_config.load(Options(run_dir, game, assignments=assignments, **more))


def test_options_reach_the_constructor_from_every_source_and_survive_the_way_to_a_service(
    tmp_path, monkeypatch
):
    (file := tmp_path / "mine.toml").write_text('[game.options]\nlength = 3\nlabel = "007"')
    monkeypatch.setenv("PLAYMESH_GAME__OPTIONS__STOPS", "[1, 2]")
    for config in (
        asked := load("game.options.length=9", config=file, run_dir=tmp_path),
        run_config.load(asked.pinned()),
    ):
        (state,) = config.game().start(1, None)
        assert (state.steps, state.label, state.stops) == (91, "007", (1, 2))


@pytest.mark.parametrize(
    ("game", "assignment", "message"),
    [
        (
            HIKE,
            "game.options.lenght=3",
            "--set: unknown option 'game.options.lenght'; did you mean game.options.length?",
        ),
        (HIKE, "game.options.zzz=3", "choose from game.options.length, game.options.path"),
        (HIKE, "game.length=3", "An option would be game.options.length"),
        (HIKE, "game.options.length=51", "game.options.length = 51: should be less than or equal to 50"),
        (HIKE, "game.options.length=true", "must be a number"),
        (HIKE, "game.options.wind=nan", "game.options.wind = nan"),
        (HIKE, "game.options.path=wet", "should be 'flat' or 'steep'"),
        (HIKE, "game.options.label={a=1}", "must be a finite number, text"),
        (
            HIKE,
            "game.options.stops=[6]",
            "game.options.stops = [6]: game.name = 'test_options:Hike': ValueError: the end",
        ),
        (HIKE, "network.options.widht=3", "did you mean network.options.width?"),
        (HIKE, "network.options.depth=-1", "--set: network.options.depth = -1"),
        ("test_options:Trek", "search.simulations=1", "needs a value for game.options.length"),
        (
            "test_options:Misspelt",
            "search.worlds=1",
            "the defaults of test_options:Misspelt: unknown setting",
        ),
        ("othello", "game.options.size=6", "othello has none"),
        ("blob", "game.options.players=9", "--set: game.options.players = 9: should be less"),
        ("blob", "game.options.players=9", "--set: game.options.players = 9: should be less"),
        ("open_spiel:breakthrough(rows=5)", "game.options.rows=6", "choose from game.options.columns"),
        (
            "blob",
            "method.name=alphazero",
            "does not fit blob, which has hidden information; choose from pimc, mmd",
        ),
        ("othello", "method.name=pimc", "which has no hidden information"),
        ("othello", "method.name=alpha_zero", "did you mean alphazero?"),
    ],
)
def test_a_mistake_is_refused_by_name(game, assignment, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(assignment, game=game).check_network_options()


def test_a_mistake_in_a_file_is_named_by_its_line(tmp_path):
    (file := tmp_path / "mine.toml").write_text("[game.options]\n\nlength = 0")
    with pytest.raises(InputError, match=r"mine\.toml, line 3: game\.options\.length = 0"):
        load(config=file)


@given(
    st.sampled_from(["length", "path", "label", "wind", "stops"]),
    st.text(max_size=6) | st.sampled_from(["[]", "{}", "[[1]]", "1e999", "2020-01-01"]),
)
@settings(max_examples=40)
def test_any_text_is_taken_or_refused_by_name(name, text):
    try:
        assert (
            run_config.load((asked := load(f"game.options.{name}={text}")).pinned()).settings
            == asked.settings
        )
    except InputError as error:
        assert name in str(error)


def test_options_are_frozen_even_if_the_classes_defaults_change(tmp_path, monkeypatch):
    trainer = training.new_trainer(run_config.join(Options(tmp_path, HIKE)))
    assert trainer.learner.network.policy.in_features == 20
    monkeypatch.setattr(Hike.__init__, "__defaults__", (7, *Hike.__init__.__defaults__[1:]))
    assert load(run_dir=tmp_path).game().start(1, None)[0].steps == 94
    load('game.options.length="6"', "network.options.depth=2", "network.options.width=20", run_dir=tmp_path)
    for key, old in (("game.options.length", 6), ("network.options.width", 20), ("network.options.depth", 2)):
        with pytest.raises(InputError, match=f"{key} is {old} for the run .* cannot change to 7"):
            load(f"{key}=7", run_dir=tmp_path)


def test_a_new_run_may_start_from_weights_under_other_options_that_keep_the_shape(tmp_path):
    training.new_trainer(run_config.join(Options(tmp_path / "a", HIKE)))
    asked = load(f"trainer.init_from={tmp_path / 'a'}", "game.options.length=9", run_dir=tmp_path / "b")
    assert (asked.settings.game.options["length"], asked.settings.network.options) == (9, {"width": 20})
    training.new_trainer(run_config.join(Options(tmp_path / "c")))
    with pytest.raises(InputError, match=r"needs game\.options\.players = 4, not 5"):
        load(
            f"trainer.init_from={tmp_path / 'c'}",
            "game.options.players=5",
            game="blob",
            run_dir=tmp_path / "d",
        )


class Unusual(Stroll, Generic[TypeVar("Card")], defaults={"arena.opponents": {"random"}}):
    def __init__(self, limit=math.inf, hand: list["Absent"] = [], heaps: np.ndarray = [3, 4]):  # noqa: B006, F821
        super().__init__()


def test_a_constructor_from_before_there_were_options_still_works(tmp_path):
    run = run_config.join(Options(tmp_path, "test_options:Unusual"))
    run_config.record_changes(run)
    assert run_config.load(run.pinned()).game().name == "unusual" and Unusual[int]


def test_until_a_run_has_a_model_its_games_defaults_may_be_edited(tmp_path, monkeypatch):
    run_config.join(Options(tmp_path, HIKE))
    monkeypatch.setattr(Hike.__init__, "__defaults__", (7, *Hike.__init__.__defaults__[1:]))
    again = run_config.join(Options(tmp_path))
    assert again.settings.game.options["length"] == again.calibration.length == 7


def test_openspiels_parameters_are_options():
    assert registry.create("open_spiel:hex", {"board_size": 3, "num_rows": 11}).shape.actions == 33
    assert registry.create("open_spiel:breakthrough(rows=5)", {"columns": 4}).shape.board == (3, 5, 4)


def test_a_games_defaults_lie_under_the_users_and_are_known_without_its_code(tmp_path, monkeypatch):
    assert load("search.simulations=5").settings.search.simulations == 5
    assert load("network.name=mlp-large").settings.network.options == {}
    joined = run_config.join(Options(tmp_path, HIKE))
    monkeypatch.setattr(registry, "create", None)
    assert run_config.load(Options(tmp_path), import_game=False).settings.search == joined.settings.search
    assert joined.settings.search.simulations == 3


@pytest.mark.parametrize(
    ("game", "assignments", "method", "unused"),
    [
        ("othello", ["search.worlds=2", "search.proofs=false"], "gumbel", ["search.worlds"]),
        ("othello", ["method.name=puct", "selfplay.noise=0.1"], "puct", []),
        ("othello", ["method.name=alphazero", "trainer.td_lambda=0.5"], "alphazero", ["trainer.td_lambda"]),
        ("blob", ["search.proofs=true", "search.candidates=3"], "pimc", ["search.proofs"]),
        (f"{HighCard.__module__}:HighCard", ["search.candidates=3"], "mmd", ["search.candidates"]),
        (
            f"{HighCard.__module__}:HighCard",
            ["method.name=pimc", "search.candidates=3"],
            "pimc",
            ["search.candidates"],
        ),
        ("othello", ["trainer.magnet_pull=1"], "gumbel", ["trainer.magnet_pull"]),
    ],
)
def test_the_method_follows_the_game_and_names_the_settings_that_do_nothing(
    game, assignments, method, unused
):
    config = load(*assignments, game=game)
    assert config.settings.method_for(config.game()).name == method
    assert [s.split()[0] for s in resolve.unused(config.settings, config.game(), config.chosen)] == unused


@pytest.mark.slow
def test_alphazero_trains_on_visit_counts_and_the_final_outcome_and_learns(tmp_path):
    settings = [
        "method.name=alphazero",
        "search.simulations=32",
        "trainer.batch=128",
        "trainer.replay_ratio=12",
    ]
    run = run_config.join(Options(tmp_path, "tic_tac_toe", assignments=settings))
    trainer = training.take_turns(run, rounds=8, games=64, moves=12)
    records = parquet.read(next(run.run.chunks.folder.iterdir()), run.game().shape)
    assert np.array_equal(32 * records.policy, np.rint(32 * records.policy)) and records.weight.all()
    assert set(trainer.replay.draw(np.random.default_rng(0)).value.ravel()) == {-1, 0, 1}
    assert training.margin_against(run, "random") > 0.5
    assert json.loads(run.run.defaults_file.read_text())["search.proofs"] is False


def test_the_manual_has_a_row_for_each_method():
    assert all(f"| `{name}` |" in (ROOT / "docs" / "learning.md").read_text() for name in methods.SHIPPED)
