import json

import numpy as np
import pytest

from playmesh.games.blob.game import Blob
from playmesh.learning import targets
from playmesh.learning.examples import Examples
from playmesh.learning.window import ReplayWindow
from playmesh.store import parquet
from support.toys import every_move, examples_of


@pytest.mark.parametrize(
    ("td_lambda", "trust", "expected"),
    [
        (1, [1, 1, 1], [8, 8, -8]),
        (0, [1, 1, 1], [4, 8, -8]),
        (0.5, [1, 1, 1], [6, 8, -8]),
        (1, [1, 0, 0.5], [4, 4, -4]),
    ],
)
def test_value_targets_blend_the_outcome_with_later_estimates(td_lambda, trust, expected):
    owner, estimates, outcomes = (
        np.array([0, 0, 1]),
        np.array([[2.0], [4.0], [0.0]]),
        np.array([[8.0], [-8.0]]),
    )
    games = targets.Trajectories(owner, targets.TRUSTED_PROBABILITY * np.array(trust), None, None, outcomes)
    assert targets.lambda_returns(games, estimates, td_lambda)[:, 0].tolist() == expected


def test_the_outcome_reaches_back_through_a_wide_game_whose_every_move_is_unlikely():
    rng, moves = np.random.default_rng(0), np.tile(np.arange(361), (1000, 1))
    policy = rng.dirichlet(np.ones(361), 1000)
    drawn = targets.likelihoods(
        policy, moves, (np.log(policy) + rng.gumbel(size=policy.shape)).argmax(axis=1)
    )
    assert policy.max() < targets.TRUSTED_PROBABILITY
    assert (drawn < targets.TRUSTED_PROBABILITY).mean() == pytest.approx(0.05, abs=0.02)
    assert targets.likelihoods(policy, moves, policy.argmin(axis=1)).max() < 0.001
    few = np.where(moves < 3, moves, -1)[:1], np.array([1])
    assert targets.likelihoods(np.pad([[0.9, 0.06, 0.04]], ((0, 0), (0, 358))), *few) == 0.06


def test_an_example_is_valued_from_its_movers_seat_and_held_out_games_stay_apart(finished_run):
    game = Blob()
    records = parquet.read(
        max((finished_run / "games").iterdir(), key=lambda path: path.stat().st_size), game.shape
    )
    moves = every_move(game, len(records.moves))
    records = records._replace(moves=moves, policy=np.ones(moves.shape, np.float16))
    trained, held_out = examples_of(
        game, records, targets.critic_returns, 1, lambda states: np.zeros((len(states), 4))
    )
    assert len(trained.states) + len(held_out.states) == len(records.weight) > 10 * len(held_out.states) > 0

    def deals(states):
        return [tuple(dealt) for dealt in states["dealt"]]

    assert not set(deals(trained.states)) & set(deals(held_out.states))
    scores = dict(
        zip(deals(game.from_setups([*map(json.loads, records.setups)])), records.scores, strict=True)
    )
    for deal, mover, value in zip(deals(trained.states), trained.states["mover"], trained.value, strict=True):
        points = np.roll(scores[deal], -mover)
        assert np.allclose(value, (points - (points.sum() - points) / 3) / 15, atol=1e-6)


def test_the_window_keeps_the_newest_with_their_moves_and_draws_from_them():
    def examples_of(numbers):
        """Each has its own number of moves, and later ones have more."""
        slots = np.arange(12)
        moves = np.where(slots <= (numbers % 5 + numbers // 30)[:, None], numbers[:, None] + slots, -1)
        policy = np.maximum(moves, 0).astype(np.float16)
        return Examples(numbers, moves.astype(np.int16), policy, *[numbers] * 5)

    window, rng, end = ReplayWindow(7), np.random.default_rng(0), 0
    for count in (3, 4, 0, 12, *rng.integers(6, size=60)):
        window.add(examples_of(np.arange(end, end := end + count)))
        drawn = window.draw(200, 99, rng)
        assert set(drawn.states) == set(range(max(end - 7, 0), end))
        expected, slots = examples_of(drawn.states), drawn.moves.shape[1]
        assert (drawn.moves == expected.moves[:, :slots]).all() and (expected.moves[:, slots:] < 0).all()
        assert (drawn.policy == expected.policy[:, :slots]).all()
    assert set(window.draw(200, 2, rng).value) == {end - 2, end - 1} and len(window._pairs) < 100
