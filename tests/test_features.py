"""Different features reach the network as different rows, whatever random play happened to show."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playmesh.api import ONE, Shape
from playmesh.encoding import calibration
from playmesh.encoding.layout import Layout
from playmesh.rules import registry
from playmesh.rules.batched import as_states
from playmesh.rules.quantising import SPILL_BYTES, Quantiser, quantise_all

SHAPE = Shape(features=6, view=5, actions=1, seats=1, board=(1, 1, 2))
SAMPLES = {
    "never seen": [0],
    "a constant": [-300],
    "a flag": [0, 1],
    "a faint flag": [0, 1e-6],
    "signed": [-1, 0, 1],
    "a count": range(12),
    "thirteenths": np.arange(14) / 13,
    "fractions": np.linspace(0, 1, 101),
    "pots": range(0, 2400, 20),
    "far from 0": np.linspace(1e6, 1e6 + 500, 9),
}
NUMBERS = st.floats(width=32, allow_nan=False, allow_infinity=False, allow_subnormal=False)


def rows_for(levels, features):
    samples = np.array(levels, np.float32)[:, None].repeat(SHAPE.features, axis=1)
    shape, segments = Layout.fitting(samples, SHAPE).arranged(SHAPE)
    rows = np.full((len(features), shape.features), 77, np.uint8)
    assert quantise_all(np.array(features, np.float32), rows, *Quantiser(segments))
    return shape, rows


@pytest.mark.parametrize("levels", SAMPLES.values(), ids=SAMPLES)
@pytest.mark.parametrize("place", [1, 3, 5], ids=["board", "view", "hidden"])
def test_every_float16_gets_a_row_of_its_own_and_no_secret_reaches_the_view(levels, place):
    numbers = np.arange(2**16, dtype=np.uint16).view(np.float16)
    numbers = np.unique(numbers[np.isfinite(numbers)])
    # Neighbours may round together once they are scaled, so every fourth.
    features = np.full((len(numbers[::4]), SHAPE.features), levels[0], np.float32)
    features[:, place] = numbers[::4]
    shape, rows = rows_for(levels, features)
    assert len({row.tobytes() for row in rows}) == len(rows)
    untouched = rows[:, : shape.view] if place >= SHAPE.view else rows[:, shape.view :]
    assert (untouched == untouched[0]).all()


@given(st.sampled_from([*SAMPLES]), NUMBERS, st.floats(1.004, 1e6) | st.just(-1.0), st.integers(0, 5))
def test_numbers_of_any_size_that_differ_in_their_third_digit_get_different_rows(kind, number, ratio, place):
    features = np.zeros((2, SHAPE.features), np.float32)
    features[:, place] = number, number / ratio
    _, rows = rows_for(SAMPLES[kind], features)
    assert (rows[0] != rows[1]).any() == (features[0, place] != features[1, place])


def test_flags_stay_a_byte_each_and_a_small_count_is_itself():
    shape, rows = rows_for([0, 1], [[1, 0, 1, 0, 1, 1]])
    spill = [0] * SPILL_BYTES
    assert rows.tolist() == [[ONE, 0, ONE, 0, ONE, *spill, ONE, *spill]] and shape.board == SHAPE.board
    assert rows_for(range(12), [[3, 11, 7, 0, 0, 0]])[1][0, :3].tolist() == [3 * ONE, 11 * ONE, 7 * ONE]


@pytest.mark.parametrize("limit", [3, 7, 13, 50])
def test_a_count_over_its_limit_takes_one_byte(limit):
    _, rows = rows_for(np.arange(limit + 1) / limit, [[k / limit] * 6 for k in range(limit + 1)])
    assert rows.shape[1] == 6 + 2 * SPILL_BYTES and not rows[:, 5 : 5 + SPILL_BYTES].any()
    assert len(set(np.diff(rows[:, 2].astype(int)))) == 1


def test_the_finer_digits_of_a_quantity_are_faint_beside_it():
    numbers = np.random.default_rng(0).random(500)
    _, rows = rows_for(numbers, [[0, 0, number, 0, 0, 0] for number in numbers])
    spreads = np.sort(rows.var(axis=0))
    assert spreads[:-1].sum() < spreads[-1] / 2


@pytest.mark.parametrize("name", ["support.jars:Jar", "support.jars:Share"])
def test_each_count_of_beans_has_a_row_of_its_own(name):
    calibration.measure(game := registry.create(name))
    states = [game.kind() for _ in range(100)]
    for beans, state in enumerate(states):
        state.beans = beans
    assert len(np.unique(game.encode(as_states(states)), axis=0)) == 100


@pytest.mark.parametrize("name", ["open_spiel:oware", "open_spiel:2048", "chess", "othello"])
def test_a_real_game_loses_no_position(name, monkeypatch):
    monkeypatch.setattr(calibration, "ROUNDS", (4,))
    calibration.measure(game := registry.create(name))
    states = calibration.random_games(game, 20, np.random.default_rng(1))[0]
    assert len(np.unique(game.encode(states), axis=0)) == len(np.unique(game.features(states), axis=0)) > 500
