"""The policy's target is as sharp, however little a game's values differ."""

import numpy as np
import pytest

from playmesh.config import resolve
from playmesh.records.notation import parse
from playmesh.rules import registry
from playmesh.search.evaluator import Prediction
from playmesh.search.plan import Plan
from playmesh.search.search import Search

GAME = registry.create("support.plain_games:Stroll")


async def share_of_the_better_move(scale, plan):
    """Each step to the right is worth `scale`."""

    async def evaluate(rows, moves):
        return Prediction(np.zeros(moves.shape, np.float32), np.float32(scale * np.array(places)[:, None]), 1)

    def encode(states):
        places[:] = [state.place for state in states]
        return GAME.encode(states)

    game, places = registry.create("support.plain_games:Stroll"), []
    game.encode = encode
    found = await Search(game, evaluate, np.random.default_rng(0)).run(parse(game, None, []).repeat(8), plan)
    return found.policy[:, 1].mean()


@pytest.mark.parametrize("scale", [0.025, 0.1, 0.4])
async def test_the_best_move_gains_as_many_logits_at_any_scale(scale):
    share = await share_of_the_better_move(scale, Plan(1, 2, root="gumbel", value_lead=1))
    assert np.log(share / (1 - share)) == pytest.approx(2, abs=0.01)  # one above the mean, and one below


async def test_a_given_weight_is_kept_and_noise_is_not_magnified_without_limit():
    assert await share_of_the_better_move(0.025, Plan(1, 2, root="gumbel", value_weight=8)) < 0.6
    assert await share_of_the_better_move(1e-4, Plan(1, 2, root="gumbel", value_lead=4)) < 0.52


@pytest.mark.parametrize("name", registry.SHIPPED)
def test_no_shipped_game_has_a_weight_of_its_own(name):
    assert resolve.defaults(name).search.value_weight == "auto"
    assert "search.value_lead" not in registry.create(name).__declaration__.defaults
