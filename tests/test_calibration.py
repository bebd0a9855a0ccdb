"""A game in any units, of any size and cost, and one that stalls."""

import copy
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playmesh.api import OVER, InputError, PlainGame, Player, evaluate
from playmesh.cli import stored_games
from playmesh.config import measured
from playmesh.config.scaling import TWO_CORES
from playmesh.config.sources import Options
from playmesh.encoding import calibration
from playmesh.encoding.calibration import Calibration
from playmesh.encoding.units import ValueUnits
from playmesh.hardware import placement
from playmesh.launch import vetting
from playmesh.learning import examples
from playmesh.learning.encoded import Encoded
from playmesh.models import exports
from playmesh.records import notation
from playmesh.rules import registry
from playmesh.search.plan import Plan
from playmesh.selfplay import sizing
from playmesh.store import run_config
from support import training
from support.cards import hardware
from support.meshes import ROOT
from support.plain_games import HighCard, Stroll
from support.toys import StandInNetwork

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


class Crosses(PlainGame):
    """Tic-tac-toe, in the units that its options give."""

    players, actions, longest, board_shape = 2, 9, 9, (2, 3, 3)

    def __init__(self, unit=1.0, zero=0.0, signed=False, win=1.0, loss=-1.0):
        self.stones, self.units = [set(), set()], (unit, zero, signed, win, loss)
        self.board_shape = (2 - signed, 3, 3)

    def winners(self):
        return [any(own >= set(line) for line in LINES) for own in self.stones]

    def mover(self):
        count = sum(map(len, self.stones))
        return OVER if count == 9 or any(self.winners()) else count % 2

    def legal(self):
        return sorted(set(range(9)).difference(*self.stones))

    def play(self, action):
        self.stones[self.mover()].add(action)

    def features(self):
        unit, zero, signed, *_ = self.units
        own, other = ([cell in self.stones[self.mover() ^ side] for cell in range(9)] for side in (0, 1))
        return zero + unit * (np.subtract(own, other, dtype=float) if signed else np.array(own + other))

    def scores(self):
        return self.winners()

    def values(self):
        win, loss = self.units[3:]
        return [(win if won else loss) if any(self.winners()) else (win + loss) / 2 for won in self.winners()]


@pytest.fixture(autouse=True)
def few_games(monkeypatch):
    monkeypatch.setattr(calibration, "ROUNDS", (4, 60))


def calibrated(**options):
    game = registry.create("test_calibration:Crosses", options)
    return game, calibration.measure(game)


@pytest.mark.parametrize(
    "options",
    [
        {"unit": 0.01},
        {"unit": 1e6},
        {"signed": True},
        {"signed": True, "unit": 1e-5},
        {"zero": 1000.0},
        {"win": 0.01, "loss": -0.01},
        {"win": 500.0, "loss": 100.0},
    ],
    ids=str,
)
def test_the_network_gets_the_same_numbers_in_any_units(options):
    (usual, _), (other, _) = calibrated(), calibrated(**options)
    assert usual.shape == usual.own_shape and other.shape == usual.shape
    for game_of_ours, theirs, method in zip(
        *(calibration.random_games(g, 20, np.random.default_rng(1)) for g in (usual, other)),
        ("encode", "values"),
        strict=True,
    ):
        np.testing.assert_allclose(
            getattr(other, method)(theirs), getattr(usual, method)(game_of_ours), atol=1e-6
        )


@given(st.floats(-4, 6), st.floats(1.1, 50))
def test_values_beyond_those_of_random_play_keep_their_order_and_come_back(power, beyond):
    seen = np.random.default_rng(0).normal(size=(100, 1)) * 10.0**power
    units = ValueUnits.fitting(seen, np.ones((100, 1), bool))
    later = np.array([seen.min(), seen.mean(), seen.max(), seen.max() * beyond])
    scaled = units.to_network(later)
    assert (np.diff(scaled) > 0).all() and (not units.soft or abs(scaled).max() < 1)
    np.testing.assert_allclose(units.to_game(scaled), later, rtol=1e-3, atol=1e-6 * 10.0**power)


def test_a_run_and_its_export_keep_their_units_and_answer_in_the_games_own(tmp_path):
    options = {"game.options": {"signed": True, "win": 500.0, "loss": 100.0}}
    run = run_config.join(Options(tmp_path / "run", "test_calibration:Crosses", values=options))
    training.new_trainer(run)
    exports.write(run, "latest", tmp_path / "out")
    for folder in ("run", "out"):
        answer = Player(tmp_path / folder).move({"actions": list("0314")}, 64)
        assert answer.action == "2" and answer.value == pytest.approx([500, 100], abs=0.1)


def test_a_run_of_the_first_release_keeps_its_units_and_defaults(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/fixtures/release-1")
    run = run_config.join(Options(shutil.copytree(ROOT / "tests/fixtures/format-1-own", tmp_path / "run")))
    run_config.record_changes(run)
    assert run.calibration is None and run.settings.trainer.window == 200_000
    assert (
        run_config.join(Options(run.run.path)).calibration is None and not run.run.calibration_file.exists()
    )


def test_a_board_of_flags_that_turns_out_otherwise_is_refused_and_not_rounded():
    game, _ = calibrated()
    (state,) = states = notation.parse(game, None, ["4", "0"])
    state.units = (99, *state.units[1:])
    with pytest.raises(InputError, match="Add any feature after the board"):
        game.encode(states)


def test_a_value_beyond_the_runs_range_is_refused_and_not_clipped():
    game, _ = calibrated()
    (state,) = states = notation.parse(game, None, list("03142"))
    state.units = (*state.units[:3], 5.0, -5.0)
    with pytest.raises(InputError, match="outside -1 to 1"):
        game.values(states)


@pytest.mark.parametrize("best", [0, 1])
def test_a_lone_players_points_may_grow_far_beyond_those_of_random_play(best):
    units = ValueUnits.fitting(np.array([[0.0], [best]]), np.ones((2, 1), bool))
    scaled = units.to_network(np.array([0, 1, 2, 50]))
    assert (np.diff(scaled) > 0).all() and scaled.max() < 1


def test_no_stopwatch_has_a_say_in_the_defaults(monkeypatch):
    found = []
    for microseconds in (0.1, 1e5):
        monkeypatch.setattr(calibration, "_step_microseconds", lambda *_, taken=microseconds: taken)
        for name in ("tic_tac_toe", "support.plain_games:Stroll"):
            found.append(
                measured.defaults(game := registry.create(name), calibration.measure(game), TWO_CORES)
            )
    assert found[:2] == found[2:] and found[0]["trainer.batch"] != found[1]["trainer.batch"]


def test_the_defaults_follow_the_games_length_width_and_cost():
    def defaults(name, **facts):
        return measured.defaults(
            registry.create(name), Calibration(**{"length": 20, "branching": 5, **facts}), TWO_CORES
        )

    usual, long, wide = (
        defaults("othello"),
        defaults("othello", length=300),
        defaults("othello", branching=99),
    )
    slow = defaults("support.plain_games:Stroll")
    assert long["trainer.td_lambda"] > 0.95 > usual["trainer.td_lambda"]
    assert long["trainer.window_start"] > usual["trainer.window_start"]
    assert wide["search.simulations"] > usual["search.simulations"]
    assert max(slow["selfplay.games"], long["selfplay.games"]) < usual["selfplay.games"]


def test_every_core_plays_a_plain_game(tmp_path):
    run = run_config.join(Options(tmp_path, "support.plain_games:Stroll"))
    assert placement.plan(run.settings, hardware(cores=16)).selfplay_processes == 16


@pytest.mark.parametrize(("seconds_a_row", "games"), [(1e-6, 4096), (1e-3, 100)])
async def test_a_costly_model_gets_fewer_games_at_once(monkeypatch, seconds_a_row, games):
    game, clock = registry.create("tic_tac_toe"), [0.0]

    async def model(rows, _moves):
        clock[0] += seconds_a_row * len(rows)
        return StandInNetwork(game).predict(rows)

    monkeypatch.setattr(sizing, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    found = await sizing.games_at_once(game, model, Plan(1, 30), Calibration(length=10), 4096, sharing=1)
    assert found == pytest.approx(games, abs=1)


def test_the_window_of_a_plain_game_holds_its_rows_and_turns_them_as_the_game_would(tmp_path):
    run = run_config.join(
        Options(tmp_path, "support.plain_games:Stroll", assignments=["search.simulations=1"])
    )
    drawn = training.take_turns(run, rounds=1, games=2, moves=101).replay.draw(np.random.default_rng(0))
    assert not any(column.dtype.hasobject for column in drawn)
    game = run.game()
    states = calibration.random_games(game, 1, np.random.default_rng(0))[0]
    rest, encoded = (
        [np.zeros((len(states), width), np.int16) for width in (1, 1, 1, 1, 1, 0, 3)],
        Encoded(game),
    )
    whole = examples.Augmenter(game, {})(examples.Examples(states.copy(), *copy.deepcopy(rest)))
    kept = examples.Augmenter(encoded, {})(
        examples.Examples(encoded.of(states, game.legal_moves(states).moves), *rest)
    )
    assert np.array_equal(game.encode(whole.states), encoded.encode(kept.states))


class Truce(PlainGame):
    """Whoever attacks loses, so good players wait for ever."""

    players, actions, longest = 2, 2, 6

    def __init__(self):
        self.turn, self.attacked = 0, False

    def mover(self):
        return OVER if self.attacked else self.turn % 2

    def legal(self):
        return [0, 1]

    def play(self, action):
        self.turn, self.attacked = self.turn + 1, bool(action)

    def features(self):
        return [self.turn % 2]

    def scores(self):
        return [self.turn % 2 == 0, self.turn % 2 == 1]


def test_a_game_that_stalls_is_a_draw_everywhere_and_is_warned_of_once(tmp_path, caplog, capsys):
    run = run_config.join(Options(tmp_path, "test_calibration:Truce", assignments=["trainer.batch=32"]))
    training.take_turns(run, rounds=3, games=16, moves=14)
    assert caplog.text.count("ended as draws") == 1 and not (tmp_path / "damaged").exists()
    stored_games.main(run)
    games = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert {tuple(game["scores"]) for game in games if game["actions"] == ["0"] * 6} == {(0, 0)}
    assert evaluate(Player(tmp_path), "latest", games=8, simulations=8).win_rate == 0.5
    assert evaluate(Player(tmp_path), "rollout", games=8, simulations=8).win_rate >= 0.5


class Careless(HighCard):
    def resample(self, rng):
        if self.mover():
            super().resample(rng)


class Blind(Stroll):
    def features(self):
        return [1]


@pytest.mark.slow
def test_a_new_run_refuses_a_leak_and_warns_of_poor_features(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    with pytest.raises(InputError, match="resample leaves the secret in place at turn 4, when seat 0"):
        vetting.check_new_game(run_config.load(Options(tmp_path, "test_calibration:Careless")))
    vetting.check_new_game(run_config.load(Options(tmp_path, "test_calibration:Blind")))
    assert "the features are constant" in caplog.text and not list(tmp_path.iterdir())


def test_a_game_that_has_a_run_here_answers_to_its_short_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_config.full_name("stroll", None) == "stroll"
    run_config.join(Options(game="support.plain_games:Stroll"))
    assert run_config.full_name("stroll", None) == "support.plain_games:Stroll"
    assert run_config.full_name("strol", tmp_path / "runs/stroll") == "strol"


def cohort(games, length, affordable, brisk, processes=1):
    in_mesh = sizing.in_play(games, Calibration(length=length), 10**6, 4096, brisk)
    return sizing.cohort_after(games, in_mesh, processes, affordable)


def test_games_at_once_follow_the_model_at_first_and_then_the_runs_age():
    assert [cohort(games, 100, 90, brisk=False) for games in (0, 1000, 4800, 48_000)] == [30, 30, 100, 1000]


def test_a_game_with_its_own_number_starts_small_and_soon_has_a_young_runs_most():
    sizes = [cohort(games, 16, 12_000, brisk=True) for games in (0, 600, 1000, 65_000, 144_000)]
    assert sizes == [128, 928, 1366, 1366, 3000]
    assert cohort(600, 16, 12_000, brisk=False) == 128


@pytest.mark.parametrize("processes", [1, 2, 7, 32, 128])
@pytest.mark.parametrize(("games", "cap"), [(0, 384), (1000, 3125), (10**8, 10_000)])
def test_the_cap_on_games_in_play_holds_for_any_number_of_processes(processes, games, cap):
    in_mesh = 3 * processes * cohort(games, 100, 10**6, brisk=False, processes=processes)
    assert cap - 3 * processes < in_mesh <= cap
