"""What a seat may know: sampled worlds, the encoding, and the networks' use of it."""

from collections import Counter

import numpy as np
import pytest
import torch

from playmesh.games.blob.game import Blob
from playmesh.games.blob.notation import CARD_NAMES
from playmesh.networks import build
from playmesh.records.notation import parse
from playmesh.search.plan import Plan
from playmesh.search.search import Search
from support.plain_blob import PlainBlob
from support.toys import NETWORKS, StandInNetwork, random_positions

GAME = Blob(mixed=True)


def history(state):
    players, turn = int(state["players"]), int(state["turn"])
    bids = [f"bid {state['bids'][(state['dealer'] + 1 + k) % players]}" for k in range(min(turn, players))]
    return bids + [CARD_NAMES[card] for card in state["played"][: max(turn - players, 0)]]


def assert_worlds_fit(states, worlds):
    for world, real, state in zip(GAME.setups(worlds), GAME.setups(states), states, strict=True):
        cards = [card for hand in world["hands"] for card in hand]
        assert len(set(cards)) == len(cards)
        assert {len(hand) for hand in world["hands"]} == {state["cards"]}
        assert world["hands"][state["mover"]] == real["hands"][state["mover"]]
        twin = PlainBlob(world)
        for action in history(state):
            twin.play(action)  # fails if a seat holds a suit that it did not follow


def test_sampled_worlds_fit_everything_seen():
    rng = np.random.default_rng(0)
    full_decks = GAME.deal(300, 4, 13, rng)  # the hardest case: no card to spare
    states = np.concatenate([random_positions(GAME, 700, rng), random_positions(GAME, 700, rng, full_decks)])
    assert_worlds_fit(states.repeat(2), GAME.sample_worlds(states, 2, rng))


def test_worlds_picked_by_evidence_fit_too():
    rng = np.random.default_rng(1)
    states = random_positions(GAME, 500, rng)
    picked = GAME.pick_worlds(GAME.sample_worlds(states, 8, rng), -rng.exponential(size=(500, 8, 8)), 3, rng)
    assert_worlds_fit(states.repeat(3), picked)


def test_worlds_range_evenly_over_all_unseen_cards():
    setup = {"dealer": 1, "trump": None, "hands": [None, ["AS", "2H", "3H"], None]}
    state = parse(GAME, setup, ["bid 0"] * 3 + ["KS", "4D"])
    setups = GAME.setups(GAME.sample_worlds(state, 8000, np.random.default_rng(2)))
    unseen = set(CARD_NAMES) - {"AS", "2H", "3H", "KS", "4D"}
    void, leader = (
        Counter(card for s in setups for card in s["hands"][seat] if card in unseen) for seat in (0, 2)
    )
    assert set(leader) == unseen
    assert set(void) == {card for card in unseen if card[1] != "S"}
    assert max(void.values()) < 1.35 * min(void.values())


def test_observed_actions_are_the_opponents_free_choices():
    hands = [["AS", "2H"], ["KS", "3H"], ["4D", "5D"]]
    state = parse(
        GAME, {"dealer": 2, "trump": None, "hands": hands}, ["bid 1", "bid 0", "bid 2", "AS", "KS", "4D"]
    )
    observed = GAME.observed_actions(state)
    chosen = [
        names[action]
        for names, action in zip(GAME.action_names(observed.states), observed.actions, strict=True)
    ]
    assert chosen == ["bid 0", "bid 2", "4D"]


async def test_weighing_worlds_gives_a_high_bidder_the_cards_that_explain_its_bid():
    class BidsOneWithATrump(StandInNetwork):
        def predict(self, rows):
            prediction = super().predict(rows)
            prediction.logits[:, 1] = np.where(rows.view(game._row)["cards"]["trump"][:, 0, 0], 9, -9)
            return prediction

    game = Blob(3, 1)
    state = parse(game, {"dealer": 2, "trump": "S", "hands": [None, ["2H"], None]}, ["bid 1"])
    search = Search(game, BidsOneWithATrump(game, scale=0), np.random.default_rng(3))
    shares = []
    for candidates in (0, 200):
        worlds = await search._draw_worlds(state, Plan(500, 1, candidates))
        shares.append(np.mean([setup["hands"][0][0][1] == "S" for setup in game.setups(worlds)]))
    assert shares[0] < 0.35 and shares[1] > 0.85


def test_the_view_is_the_same_in_every_world_and_the_rest_is_not():
    rng, view = np.random.default_rng(4), GAME.shape.view
    states = random_positions(GAME, 2000, rng)
    real, sampled = GAME.encode(states), GAME.encode(GAME.sample_worlds(states, 1, rng))
    assert (real[:, :view] == sampled[:, :view]).all()
    assert (real[:, view:] != sampled[:, view:]).any(axis=1).mean() > 0.9


def test_rows_are_relative_to_the_mover():
    hands, actions = [["AS", "2H"], ["KS", "3H"], ["4D", "5D"]], ["bid 1", "bid 0", "bid 2", "2H"]
    one = parse(GAME, {"dealer": 2, "trump": "D", "hands": hands}, actions)
    turned = parse(GAME, {"dealer": 0, "trump": "D", "hands": hands[-1:] + hands[:-1]}, actions)
    assert (GAME.encode(one) == GAME.encode(turned)).all()


@pytest.mark.parametrize("plan", [Plan(3, 10, candidates, root="try_all") for candidates in (0, 4)])
async def test_states_that_look_the_same_give_the_same_decision(plan):
    rng = np.random.default_rng(5)
    states = random_positions(GAME, 100, rng)
    lookalikes = GAME.sample_worlds(states, 1, rng)
    assert (states["dealt"] != lookalikes["dealt"]).any(axis=1).all()
    one, other = [
        await Search(GAME, StandInNetwork(GAME), np.random.default_rng(6)).run(s, plan)
        for s in (states, lookalikes)
    ]
    for ours, theirs in zip(one, other, strict=True):
        assert np.array_equal(ours, theirs)


@pytest.mark.parametrize(
    "name", [name for name in NETWORKS if not name.startswith(("resnet", "board", "sparse"))]
)
def test_the_critics_features_change_the_value_and_never_the_policy(name):
    rng = np.random.default_rng(7)
    states, network = random_positions(GAME, 50, rng), build.create(name, GAME).eval()
    real, sampled = (
        network(torch.from_numpy(GAME.encode(s))) for s in (states, GAME.sample_worlds(states, 1, rng))
    )
    assert torch.equal(real[0], sampled[0])
    assert not torch.equal(real[1], sampled[1])
