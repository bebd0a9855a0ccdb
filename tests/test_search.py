import math

import numpy as np
import pytest

from playmesh.games.blob.game import Blob
from playmesh.matches import opponents, tables
from playmesh.records.notation import parse
from playmesh.rules.base import OVER, Status
from playmesh.rules.moves import skip_forced
from playmesh.search import policies
from playmesh.search.plan import Plan
from support import training
from support.toys import DenseSearch, Gamble, Nim, StandInNetwork, random_positions


class PlainNode:
    """PUCT in plain Python, one node at a time: the twin of the compiled search."""

    def __init__(self, game, network, state, looks_like=None):
        self.game, self.network, self.state = game, network, state
        (self.mover,), (legal,), (players,) = game.status(state)
        self.children, self.visits = {}, 1
        if self.mover == OVER:
            self.value = game.values(state)[0, :players].astype(float)
        else:
            (logits,), (values,), _ = network.predict(
                game.encode(state if looks_like is None else looks_like)
            )
            weights = {action: math.exp(logits[action]) for action in np.flatnonzero(legal)}
            self.prior = {action: weight / sum(weights.values()) for action, weight in weights.items()}
            self.value = np.roll(values[:players], self.mover).astype(float)
        self.total = self.value.copy()

    def simulate(self, exploration, try_all=False):
        def score(action):
            bonus = exploration * math.sqrt(self.visits) * self.prior[action]
            if child := self.children.get(action):
                return child.total[self.mover] / child.visits + bonus / (1 + child.visits)
            return (1000 if try_all else self.total[self.mover] / self.visits) + bonus

        if self.mover == OVER:
            value = self.value
        elif (action := max(self.prior, key=score)) in self.children:
            value = self.children[action].simulate(exploration)
        else:
            after, _ = skip_forced(self.game, self.game.step(self.state, np.array([action])))
            self.children[action] = PlainNode(self.game, self.network, after)
            value = self.children[action].value
        self.visits += 1
        self.total += value
        return value


@pytest.mark.parametrize("game", [Blob(), Blob(mixed=True), Nim()], ids=["blob", "mixed", "nim"])
async def test_the_compiled_search_visits_what_the_plain_one_does(game):
    states, network, plan = (
        random_positions(game, 25, np.random.default_rng(0)),
        StandInNetwork(game),
        Plan(3, 40, root="try_all") if game.hidden else Plan(1, 40),
    )
    decisions = await DenseSearch(game, network, np.random.default_rng(1)).run(states, plan)

    worlds = game.sample_worlds(states, plan.worlds, np.random.default_rng(1)).reshape(len(states), -1, 1)
    visits = np.zeros_like(decisions.visits)
    for index, its_worlds in enumerate(worlds):
        for world in its_worlds:
            root = PlainNode(game, network, world, looks_like=its_worlds[0])
            for _ in range(plan.simulations):
                root.simulate(plan.exploration, try_all=game.hidden)
            for action, child in root.children.items():
                visits[index, action] += child.visits
    assert (decisions.visits == visits).all()


async def search(game, states, plan, seed=0):
    return await DenseSearch(game, StandInNetwork(game, scale=0), np.random.default_rng(seed)).run(
        states, plan
    )


@pytest.mark.parametrize("stones", [9, 10, 11])
async def test_it_finds_a_win_five_moves_deep(stones):
    decisions = await search(Nim(), Nim().start(1, None, stones), Plan(1, 1500))
    assert decisions.policy[0].argmax() + 1 == stones % 4
    assert decisions.value[0, 0] > 0.5 > -0.5 > decisions.value[0, 1]


@pytest.mark.parametrize(("safe", "best"), [(0.35, 1), (0.65, 0)])
async def test_it_weighs_dice_by_their_probabilities(safe, best):
    game = Gamble(safe)  # rolling is worth 0.5, and would be worth 0.17 with a fair die
    decisions = await search(game, game.start(20, None), Plan(1, 400))
    assert (decisions.policy.argmax(axis=1) == best).all()
    assert decisions.value[:, 0].mean() == pytest.approx(
        decisions.policy[:, :2].mean(axis=0) @ [safe, 0.5], abs=0.02
    )


async def test_the_seed_decides_everything():
    game = Gamble(0.5)
    one, again, other = [
        (await search(game, game.start(20, None), Plan(1, 50, noise=0.2), s)).visits for s in (1, 1, 2)
    ]
    assert (one == again).all() and (one != other).any()


async def test_the_root_is_evaluated_once_and_each_simulation_is_one_batch():
    game = Blob()
    network = StandInNetwork(game)
    await DenseSearch(game, network, np.random.default_rng(0)).run(
        game.start(10, np.random.default_rng(0)), Plan(3, 5)
    )
    assert [len(rows) for rows in network.calls] == [10] + [30] * 5


async def test_finished_games_and_forced_moves_never_reach_the_network():
    game = Blob()
    setup = {"dealer": 2, "trump": None, "hands": [None, None, ["AS", "2S"]]}
    state = parse(game, setup, ["bid 0", "bid 0", "bid 1", "KS", "3S"])
    network = StandInNetwork(game)
    decisions = await DenseSearch(game, network, np.random.default_rng(0)).run(state, Plan(4, 20))
    assert [len(rows) for rows in network.calls] == [1]
    assert decisions.visits.sum() == 80


def test_the_policy_tilts_by_value_and_leaves_untried_actions_level():
    status = Status(np.array([1]), np.array([[True, True, True, False]]), np.array([2]))
    tried, values = np.array([[True, True, False, False]]), np.array([[math.log(2), -math.log(2), 9, 0]])
    policy = policies.from_values(np.array([[1, 1, 1, 0]]) / 3, tried, values, status, weight=1)
    assert policy[0] == pytest.approx([4 / 7, 1 / 7, 2 / 7, 0])


@pytest.mark.parametrize("players", [3, 8])
async def test_equal_players_have_no_margin_at_any_table(players):
    game, rng = Blob(players, 3), np.random.default_rng(0)
    rule = tables.fixed(opponents.find(game, "rule"), rng)
    outcome = await training.match(game, 20 * players * (players + 4), rule, rule, rng, cards=3, match=True)
    assert outcome.games == 20 * players * (players + 4)
    assert (outcome.margin, outcome.score) == pytest.approx((0, 0.5), abs=1e-7)
    assert (outcome.win_rate, outcome.ahead) == pytest.approx((1 / players, 0.5))


async def test_the_interval_covers_the_truth_95_times_in_100():
    game, rng = Blob(), np.random.default_rng(0)
    random = tables.fixed(opponents.find(game, "random"), rng)
    played = [await training.match(game, 200, random, random, rng) for _ in range(200)]
    assert np.mean([abs(match.margin) < match.margin_ci95 for match in played]) >= 0.93
    assert np.mean([match.margin_ci95 for match in played]) < 3.2 * np.std([match.margin for match in played])
