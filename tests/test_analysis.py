"""Searches that share a pool: what they report, what they reuse, and that they take fair turns."""

import asyncio
import collections
import itertools
import math
from contextlib import aclosing

import numpy as np
import pytest

from playmesh.agent import scheduler
from playmesh.agent.scheduler import Scheduler
from playmesh.errors import PlaymeshError
from playmesh.player.analysis import Analyst
from playmesh.player.followed import FollowedGames
from playmesh.player.levels import LEVELS, Limits
from playmesh.records.notation import legal_by_name, parse
from playmesh.rules import registry
from playmesh.rules.base import OVER
from playmesh.search import forest, shares
from playmesh.search.plan import playing_plan
from playmesh.search.search import Search
from playmesh_client import RequestError
from support.models import until
from support.toys import StandInNetwork, random_positions

GAMES = ["connect_four", "othello", "support.dice:Cooperative", "blob"]
FOUR = registry.create("connect_four")


def analyst_of(game, seed=0):
    return Analyst(game, StandInNetwork(game), np.random.default_rng(seed))


def positions(game, count):
    rng = np.random.default_rng(1)
    states = random_positions(game, 999, rng, game.start(10, rng))
    return states[game.status(states).mover >= 0][:count]


@pytest.mark.parametrize("name", GAMES[:2])
async def test_a_lone_tree_grows_as_the_batched_search_does(name):
    game, compared = registry.create(name), 0
    for state in positions(game, 12)[:, None]:
        found = await Search(game, StandInNetwork(game), np.random.default_rng(0)).run(
            state, playing_plan(game, 200)
        )
        if 190 < found.visits.sum() < 200:  # it lost a few walks, which a lone tree makes again
            continue
        compared += 1
        (answer,) = analyst_of(game).answer_all(state, Limits(200))
        assert [*answer.policy.values()] == pytest.approx(found.policy[0]) and answer.value == pytest.approx(
            found.value[0]
        )
    assert compared >= 10


@pytest.mark.parametrize("name", GAMES)
def test_with_a_seed_an_answer_depends_on_nothing_else(name):
    game, limits = registry.create(name), Limits(150, temperature=1, seed=5, candidates=3)
    states = positions(game, 40)
    alone, among = (analyst_of(game, count).answer_all(states[:count], limits)[0] for count in (1, 40))
    assert alone.action == among.action and alone.value == pytest.approx(among.value)
    assert [(c.visits, c.line) for c in alone.candidates] == [(c.visits, c.line) for c in among.candidates]


@pytest.mark.parametrize("name", GAMES[:3])
def test_lines_are_legal_and_a_proven_one_ends_in_its_value(name):
    game = registry.create(name)
    states, proofs, longest = positions(game, 150), 0, 0
    for start, answer in zip(
        states[:, None], analyst_of(game).answer_all(states, Limits(120, candidates=99)), strict=True
    ):
        assert answer.candidates[0].action == answer.action
        assert sum(c.prior for c in answer.candidates) == pytest.approx(1, abs=1e-4)
        assert sum(c.visits for c in answer.candidates) == 120 or answer.proven
        for candidate in answer.candidates:
            state, longest = start, max(longest, len(candidate.line))
            for action in candidate.line:
                state = game.step(state, np.array([legal_by_name(game, state)[action]]))
            if candidate.proven:
                proofs += 1
                assert game.status(state).mover[0] == OVER
                assert candidate.value == pytest.approx(game.values(state)[0], abs=1e-4)
    assert proofs and longest > 1


def test_a_temperature_draws_from_the_policy_and_the_first_level_blunders():
    states = parse(FOUR, None, list("445")).repeat(4000)
    for limits, power, wild in (
        (Limits(0, temperature=0.5), 2, 0),
        (LEVELS[1], 1, LEVELS[1].random_moves),
    ):
        answers = analyst_of(FOUR).answer_all(states, limits)
        odds, counts = (
            np.array([*answers[0].policy.values()]) ** power,
            collections.Counter(a.action for a in answers),
        )
        shares = [counts[action] / len(states) for action in answers[0].policy]
        assert shares == pytest.approx((1 - wild) * odds / odds.sum() + wild / 7, abs=0.03)


@pytest.mark.parametrize("name", ["connect_four", "othello"])
def test_a_game_that_goes_on_keeps_its_tree_whether_or_not_the_pool_is_tidied(name, monkeypatch):
    def play(least_garbage):
        monkeypatch.setattr(forest, "LEAST_GARBAGE", least_garbage)
        analyst, followed, actions, answers = analyst_of(game), FollowedGames(game), [], []
        while game.status(state := parse(game, None, actions)).mover[0] != OVER:
            key, request = followed.read({"actions": actions}, Limits(300, candidates=99))
            ((job, answer),) = analyst.think(request)
            followed.remember(key, job)
            assert request.state == state and {*answer.policy} == {*legal_by_name(game, state)}
            assert sum(c.visits for c in answer.candidates) == 300 or answer.proven
            actions, answers = [*actions, answer.action], [*answers, answer]
        return answers, analyst.forest._size

    game = registry.create(name)
    (answers, whole), (tidied, less) = play(10**9), play(1)
    assert answers == tidied and less < whole / 2
    assert all(
        now.reused == then.candidates[0].visits - 1 > 0 for then, now in itertools.pairwise(answers[:6])
    )


class Held:
    """A scheduler whose network answers only while it is `free`."""

    def __init__(self, game=FOUR):
        self.network, self.free, self.fails = StandInNetwork(game), True, False
        self.scheduler = Scheduler(
            game, lambda _: Analyst(game, self.evaluate, np.random.default_rng(0)), lambda _: None
        )

    async def evaluate(self, rows, moves):
        await asyncio.sleep(0)
        await until(lambda: self.free)
        if self.fails:
            raise PlaymeshError("no network")
        return await self.network(rows, moves)

    def ask(self, limits, position={}, version=None):  # noqa: B006
        async def one():
            return (await self.scheduler.ask([self.scheduler.read(position, limits)], version))[0]

        return asyncio.create_task(one())


async def test_searches_of_any_budget_share_their_batches():
    held = Held()
    answers = await asyncio.gather(*(held.ask(Limits(budget)) for budget in range(200)))
    assert [answer.simulations for answer in answers] == [*range(200)]
    assert len(held.network.calls) < 200


@pytest.mark.parametrize(("simulations", "pauses"), [(8, True), (0, False)])
async def test_work_pauses_for_a_burst_of_searches_but_not_for_bare_moves(monkeypatch, simulations, pauses):
    held, slept, sleep = Held(), [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: slept.append(seconds) or sleep(0))
    calls = [held.ask(Limits(3000))]
    for _ in range(40):  # as gRPC lets them in
        calls += [held.ask(Limits(simulations)) for _ in range(2)]
        await sleep(0)
    await asyncio.gather(*calls)
    assert (scheduler.BURST_SECONDS in slept) == pauses


def test_a_tree_adds_more_leaves_as_it_grows_and_a_steady_one_as_many_as_if_alone():
    visits, left = np.array([10, 500, 1024, 9000]), np.full(4, 1000)
    assert shares.of_trees(visits, left, np.zeros(4, bool), 64, 0).tolist() == [16, 16, 32, 64]
    crowd = np.tile(visits, 100), np.tile(left, 100), np.ones(400, bool)
    rounds = np.array([shares.of_trees(*crowd, 64, number) for number in range(32)])
    assert [set(column) for column in rounds.T[:4].tolist()] == [{0, 16}, {0, 16}, {0, 32}, {0, 64}]


@pytest.mark.parametrize("most_nodes", [forest.MOST_NODES, 3000])
async def test_large_searches_hold_up_no_small_one_and_keep_within_the_pool(monkeypatch, most_nodes):
    monkeypatch.setattr(forest, "MOST_NODES", most_nodes)
    held = Held()
    large = [held.ask(Limits(16_000)) for _ in range(20)]
    await until(lambda: len(held.network.calls) > 30)
    before = len(held.network.calls)
    await held.ask(Limits(0))
    assert len(held.network.calls) - before < 5
    await held.ask(Limits(64))
    assert len(held.network.calls) - before < 50 and not any(task.done() for task in large)
    assert sum(map(len, held.network.calls)) < 1.25 * most_nodes + 1000 + 16 * len(held.network.calls)
    for task in large:
        task.cancel()
    await until(lambda: held.scheduler._lanes[None].is_idle)
    assert not held.scheduler._waiting


async def test_a_timed_search_of_hidden_worlds_evaluates_nothing_twice(monkeypatch):
    game, counts = registry.create("blob"), []
    position = {
        "setup": game.setups(game.start(1, np.random.default_rng(0)))[0],
        "actions": ["bid 1", "bid 0"],
    }
    monkeypatch.setattr(forest, "FIRST_RATE", 0.3)  # so that its worlds come a few at a time
    for seconds in (math.inf, 1000):
        answer = await (held := Held(game)).ask(Limits(3000, seconds), position)
        counts.append(sum(map(len, held.network.calls)))
        assert answer.simulations == pytest.approx(3000, abs=10)
    assert counts[1] == pytest.approx(counts[0], rel=0.01)


async def test_a_timed_search_answers_in_its_time_though_the_network_stalls():
    held = Held()
    call = held.ask(Limits(100_000, seconds=1, candidates=7))
    await until(lambda: len(held.network.calls) > 1 or call.done())
    held.free = False
    answer = await call
    assert sum(candidate.visits for candidate in answer.candidates) == answer.simulations
    held.free = True
    await until(lambda: held.scheduler._lanes[None].is_idle)


@pytest.mark.parametrize("is_steady", [False, True])
def test_in_a_full_pool_rounds_keep_their_size_and_a_short_search_goes_on(is_steady):
    owners, visits, left = np.arange(1024), np.full(1024, 400), np.append(np.full(1023, 1600), 100)
    left *= shares.with_room(owners, visits, left, 400_000)
    assert left[0] and left[-1] and left.sum() < 110_000
    for going in (left, np.full(1024, 1600)):
        rounds = np.array(
            [shares.of_trees(visits, going, np.full(1024, is_steady), 16, n) for n in range(16)]
        )
        assert 128 <= rounds.sum(axis=1).min() <= rounds.sum(axis=1).max() <= 2 * shares.ROUND_ROWS
        assert (rounds.any(axis=0) == (going > 0)).all()


async def test_a_failure_reaches_every_caller_and_the_next_one_is_served():
    held = Held()
    calls = [held.ask(Limits(5000)) for _ in range(3)]
    await until(lambda: len(held.network.calls) > 3)
    held.fails = True
    assert [str(error) for error in await asyncio.gather(*calls, return_exceptions=True)] == [
        "no network"
    ] * 3
    held.fails = False
    assert (await held.ask(Limits(50), {"actions": ["4"]})).simulations == 50


async def test_the_limits_on_callers_and_on_versions(monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_WAITING", 3)
    monkeypatch.setattr(scheduler, "MAX_VERSIONS", 2)
    (held := Held()).free = False
    calls = [held.ask(Limits(9), version=version) for version in (1, 2)]
    with pytest.raises(RequestError, match="2 other versions"):
        await held.ask(Limits(9), version=3)
    calls.append(held.ask(Limits(9)))
    with pytest.raises(RequestError, match="no more than 3 positions"):
        await held.ask(Limits(9))
    held.free = True
    await asyncio.gather(*calls)
    await until(lambda: held.scheduler._lanes[1].is_idle)
    assert await held.ask(Limits(9), version=3)


async def test_a_stream_that_is_closed_stops_its_search():
    held = Held()
    async with aclosing(held.scheduler.follow(held.scheduler.read({}, Limits(100_000)), None, 0)) as answers:
        assert (await anext(answers)).simulations < (await anext(answers)).simulations
    await until(lambda: held.scheduler._lanes[None].is_idle)
    assert sum(map(len, held.network.calls)) < 1000
