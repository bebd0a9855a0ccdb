"""Gumbel selection, proofs, several leaves, the cache, fast moves, and solved positions."""

import functools
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playmesh.api import PlainGame
from playmesh.config.sources import Options
from playmesh.errors import InputError
from playmesh.learning import targets
from playmesh.player import solved
from playmesh.records.notation import parse
from playmesh.rules import registry
from playmesh.rules.base import OVER
from playmesh.rules.moves import legal_moves_of, random_actions
from playmesh.search import gumbel, tree
from playmesh.search.cache import Cache
from playmesh.search.evaluator import Prediction
from playmesh.search.plan import Plan, playing_plan
from playmesh.selfplay.cohort import Cohort, SelfplayOptions
from playmesh.store import run_config
from support import training
from support.meshes import playmesh
from support.toys import DenseSearch, Gamble, Nim, StandInNetwork, every_move, examples_of, random_positions

CONNECT_FOUR, TIC_TAC_TOE = registry.create("connect_four"), registry.create("tic_tac_toe")


def new_search(game, scale=1.0):
    network = StandInNetwork(game, scale)
    return DenseSearch(game, network, np.random.default_rng(0)), network


@pytest.mark.parametrize(
    ("drawn", "simulations", "order"),
    [
        (4, 8, [0, 0, 0, 0, 1, 1, 2, 2]),
        (4, 16, [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]),
        (7, 13, [0] * 7 + [1, 1, 1, 2, 2, 3]),
        (7, 3, [0, 0, 0]),
        (1, 3, [0, 1, 2]),
    ],
)
def test_sequential_halving(drawn, simulations, order):
    assert gumbel.halving(drawn, simulations) == order


async def test_gumbel_halves_its_visits_and_with_one_simulation_draws_from_the_prior():
    search, network = new_search(CONNECT_FOUR)
    states = CONNECT_FOUR.start(4000, None)
    halved = await search.run(states[:20], Plan(1, 21, root="gumbel"))
    assert (np.sort(halved.visits) == [1, 1, 1, 1, 3, 7, 7]).all()
    assert (halved.visits[np.arange(20), halved.drawn] == 7).all()
    prior = np.exp(network.predict(CONNECT_FOUR.encode(states[:1])).logits[0])
    drawn = (await search.run(states, Plan(1, 1, root="gumbel"))).drawn
    assert np.bincount(drawn) / 4000 == pytest.approx(prior / prior.sum(), abs=0.025)


@pytest.mark.parametrize("game", [CONNECT_FOUR, TIC_TAC_TOE, Nim()], ids=lambda game: type(game).__name__)
@pytest.mark.parametrize("simulations", [3, 16, 29])
async def test_a_whole_pass_of_halving_in_one_batch_finds_what_single_walks_do(
    game, simulations, monkeypatch
):
    states, found, calls = random_positions(game, 60, np.random.default_rng(simulations)), [], []
    for batch in (1, 150, 10**6):
        monkeypatch.setattr("playmesh.search.search.GUMBEL_BATCH", batch)
        search, network = new_search(game)
        found.append(await search.run(states, Plan(1, simulations, root="gumbel")))
        calls.append(len(network.calls))
    for other in found[1:]:
        assert (other.visits == found[0].visits).all() and (other.drawn == found[0].drawn).all()
        np.testing.assert_allclose(other.policy, found[0].policy, atol=1e-6)
    assert calls[2] < calls[0]


async def test_gumbel_finds_a_win_with_one_simulation_for_each_action():
    state = parse(CONNECT_FOUR, None, list("121212")).repeat(50)
    decisions = await new_search(CONNECT_FOUR)[0].run(state, Plan(1, 7, root="gumbel"))
    assert (decisions.drawn == 0).all() and (decisions.policy[:, 0] > 0.99).all()


def test_a_small_budget_draws_fewer_actions_only_where_the_prior_is_sure():
    priors = np.array([[1 / 40] * 40, [0.61] + [0.01] * 39])
    drawn = [(gumbel.schedules(priors, priors > 0, budget) == 0).sum(axis=1).tolist() for budget in (16, 32)]
    assert drawn == [[16, 8], [16, 16]]


def near_wipe_outs(game):
    """From random play."""
    rng, found = np.random.default_rng(0), []
    states = game.start(20_000, rng)
    for _ in range(14):
        states = game.step(states, random_actions(game, states, rng))
        states = states[game.status(states).mover != OVER]
        found.append(states[game.scores(states).min(axis=1) <= 3])
    return np.unique(np.concatenate(found))


def wipe_outs(game, states):
    wins = game.status(states).legal
    owners, actions = np.nonzero(wins)
    wins[owners, actions] = game.scores(game.step(states[owners], actions)).min(axis=1) == 0
    return wins


@pytest.mark.parametrize("is_compiled", [True, False])
async def test_the_search_sees_wins_that_the_network_gives_no_chance(is_compiled):
    game = registry.create("othello")
    states = near_wipe_outs(game)
    wins = wipe_outs(game, states)
    moves = legal_moves_of(game, states).moves
    assert (game.endings(states, moves) == np.take_along_axis(wins, moves, 1) & (moves >= 0)).all()
    if not is_compiled:  # the same rules, with no quick way to their endings
        names = ("shape", "name", "longest", "hidden", "status", "step", "encode", "values", "sample_worlds")
        game = SimpleNamespace(**{name: getattr(game, name) for name in names}, scores=game.scores)
    search, _ = new_search(game, scale=30)

    ripe = wins.any(axis=1)
    chosen = (await search.run(states[ripe], playing_plan(game, 1))).policy.argmax(axis=1)
    assert len(chosen) > 10 and wins[ripe][np.arange(len(chosen)), chosen].all()

    states = states[~ripe]
    legal = game.status(states).legal
    owners, actions = np.nonzero(legal)
    fatal = np.zeros_like(legal)
    fatal[owners, actions] = wipe_outs(game, game.step(states[owners], actions)).any(axis=1)
    risky = fatal.any(axis=1) & (legal & ~fatal).any(axis=1)
    chosen = (await search.run(states[risky], playing_plan(game, 8, leaves=1))).policy.argmax(axis=1)
    assert len(chosen) > 100 and not fatal[risky][np.arange(len(chosen)), chosen].any()


class Cash(PlainGame):
    """Take 0.6 and stop, or walk on for nothing."""

    players, actions, longest = 1, 3, 12

    def __init__(self):
        self.steps, self.has_cashed = 0, False

    def mover(self):
        return OVER if self.has_cashed or self.steps == 12 else 0

    def legal(self):
        return [0, 1, 2] if self.steps < 2 else [0, 1]

    def play(self, action):
        self.steps, self.has_cashed = self.steps + 1, action == 2

    def features(self):
        return [self.steps]

    def scores(self):
        return [0.3 * self.steps * self.has_cashed]


async def test_an_ending_that_is_good_but_no_win_is_tried_at_the_root_and_below():
    async def blind(rows, moves):
        logits = np.float32([0, 0, -40])[moves]
        return Prediction(logits, np.zeros((len(rows), 1), np.float32), 1)

    game = registry.create(f"{__name__}:Cash")
    states = np.concatenate([parse(game, None, actions) for actions in ([], ["0"])])
    search = DenseSearch(game, blind, np.random.default_rng(0))
    assert (await search.run(states, Plan(1, 60, proofs=True))).value.max() == 0
    found = await search.run(states, playing_plan(game, 60, leaves=1))
    assert found.policy[1].argmax() == 2
    assert found.value.min() > 0.35  # more than is to be had at once from the start


@functools.cache
def exact(state):
    """Tic-tac-toe's value for seat 0, by plain minimax."""
    state = np.frombuffer(state, TIC_TAC_TOE.start(1, None).dtype).copy()
    (mover,), (legal,), _ = TIC_TAC_TOE.status(state)
    if mover == OVER:
        return TIC_TAC_TOE.values(state)[0, 0]
    return (min if mover else max)(exact(TIC_TAC_TOE.step(state, a).tobytes()) for a in np.argwhere(legal))


@pytest.mark.parametrize("options", [{}, {"leaves": 8}, {"root": "gumbel"}], ids=str)
async def test_every_proof_is_right_and_a_proven_root_plays_perfectly(options):
    states = random_positions(TIC_TAC_TOE, 200, np.random.default_rng(0))[:30]
    search, _ = new_search(TIC_TAC_TOE)
    decisions = await search.run(states, Plan(1, 400, proofs=True, **options))
    nodes, _, totals = search._trees
    proven = np.flatnonzero(nodes["proven"][: search._size])
    values = totals[proven, 0] / nodes["visits"][proven]
    assert values == pytest.approx([exact(search._states[node].tobytes()) for node in proven])
    roots = proven[proven < len(states)]
    assert {-1, 0, 1} == set(values[: len(roots)].round())
    for root in roots:
        assert decisions.value[root, 0] == pytest.approx(best := exact(states[root].tobytes()), abs=1e-6)
        for action in {decisions.drawn[root], *np.flatnonzero(decisions.policy[root])}:
            assert exact(TIC_TAC_TOE.step(states[root : root + 1], np.array([action])).tobytes()) == best


async def test_a_proven_root_ends_its_search_early():
    search, network = new_search(Nim(), scale=0)
    decisions = await search.run(Nim().start(1, None, 9), Plan(1, 5000, proofs=True))
    assert decisions.policy.tolist() == [[1, 0, 0]] and len(network.calls) < 150


@pytest.mark.parametrize(
    "options", [{"proofs": True}, {"leaves": 8}, {"root": "gumbel", "value_weight": 100}], ids=str
)
async def test_dice_are_still_weighed_by_their_probabilities(options):
    game = Gamble(0.3)
    decisions = await new_search(game, scale=0)[0].run(game.start(10, None), Plan(1, 400, **options))
    assert (decisions.policy.argmax(axis=1) == 1).all()
    assert decisions.value[:, 0].mean() == pytest.approx(0.5, abs=0.05)


async def test_with_several_leaves_one_position_fills_batches_and_its_tree_still_grows_deep():
    depths, calls = {}, {}
    for leaves in (1, 16):
        search, network = new_search(CONNECT_FOUR, scale=2)
        depths[leaves] = []
        for state in random_positions(CONNECT_FOUR, 10, np.random.default_rng(0))[:, None]:
            decisions = await search.run(state, Plan(1, 800, leaves=leaves))
            nodes = search._trees.nodes[: search._size]
            assert decisions.visits.sum() == 800 and not nodes["walks"].any()
            assert not (search._trees.edges["child"][: search._free_edge] == tree.CLAIMED).any()
            depth = [0]
            for parent in nodes["parent"][1:]:
                depth.append(depth[parent] + 1)
            depths[leaves] += depth
        calls[leaves] = len(network.calls)
    assert calls[16] < calls[1] / 5
    assert np.mean(depths[16]) > 0.8 * np.mean(depths[1]) and max(depths[16]) >= 10


@pytest.mark.parametrize("size", [500, 10**6])
async def test_the_cache_changes_no_decision_and_keeps_to_its_size(size):
    states = random_positions(CONNECT_FOUR, 20, np.random.default_rng(0))
    plain, network = new_search(CONNECT_FOUR)
    cache = Cache(network, CONNECT_FOUR.shape, size)
    cached = DenseSearch(CONNECT_FOUR, cache, np.random.default_rng(0))
    for _ in range(2):
        assert (
            (await cached.run(states, Plan(1, 50))).value == (await plain.run(states, Plan(1, 50))).value
        ).all()
    assert cache._keys.nbytes + cache._table.nbytes <= size
    assert size < 1000 or cache.hits > 0.45 * cached.cost.rows


async def test_the_cache_forgets_an_old_version_and_tells_apart_rows_that_differ_in_any_byte():
    async def network(rows, _moves):
        asked.append(len(rows))
        return plain.predict(rows)._replace(version=version)

    plain, asked, features = StandInNetwork(CONNECT_FOUR), [], CONNECT_FOUR.shape.features
    cache, rows = Cache(network, CONNECT_FOUR.shape, 10**8), 16 * np.eye(features, dtype=np.uint8)
    moves = every_move(CONNECT_FOUR, features)
    for version in (1, 1, 2, 2, 2):  # noqa: B007
        assert ((await cache(rows, moves)).logits == plain.predict(rows).logits).all()
    assert asked == [features, 1, 1, features, 1]
    moves[:, -1] = -1
    await cache(rows, moves)
    assert asked[-1] == features  # the same rows, with other moves


async def test_fast_moves_get_a_short_search_and_are_not_trained_on():
    game, network = CONNECT_FOUR, StandInNetwork(CONNECT_FOUR)
    cohort = Cohort(game, network, 1, np.random.default_rng(0), SelfplayOptions(fast_moves=0.5))
    budgets = []
    while True:
        before = cohort.search.cost.simulations
        records = await cohort.move(Plan(1, 16))
        budgets.append(cohort.search.cost.simulations - before)
        if records:
            break
    assert set(budgets) == {4, 16} and records.weight.tolist() == [budget == 16 for budget in budgets]
    kept = examples_of(game, records, targets.search_returns, 0.5, None)
    assert sum(len(part.states) for part in kept) == budgets.count(16)


SOLVED = "121212 W L L L L L L\n12121 L L L L L L L\n111111 - D W W W W W\n"


def test_eval_scores_solved_positions_however_the_file_was_saved(tmp_path):
    training.new_trainer(run_config.join(Options(tmp_path, "connect_four")))
    lines = "\ufeff121212  w l l l l l l \r\n\r\n1 2 1 2 1 2 L W W W W W W\r\n12121 L L L L L L L"
    (tmp_path / "solved.txt").write_text(lines)
    arguments = ["--run-dir", tmp_path, "--positions", tmp_path / "solved.txt", "--simulations=50", "--json"]
    result = json.loads(playmesh("eval", *arguments).stdout)
    assert (result["positions"], result["errors"]) == (3, 1)  # the second line is wrong on purpose


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("44 W W W", "line 4: it must end with 7 outcomes"),
        ("48 W W W W W W W", "line 4: action 2: '8' is not one of"),
        ("44 - W W W W W W", "line 4: - must mark"),
        ("1212121 W W W W W W W", "line 4: the game is over"),
    ],
)
def test_a_bad_solved_line_is_named(line, cause):
    with pytest.raises(InputError, match=f"some.txt, {cause}"):
        solved.parse(CONNECT_FOUR, (SOLVED + line).encode(), Path("some.txt"))


@given(st.binary(max_size=20) | st.text("1247WDL- \n", max_size=30).map(str.encode))
def test_any_bytes_are_read_or_refused(data):
    try:
        assert len(solved.parse(CONNECT_FOUR, SOLVED.encode() + data, Path("some.txt")).states) >= 3
    except InputError as error:
        assert str(error).startswith("some.txt, line ")
