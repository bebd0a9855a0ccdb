import asyncio
import threading
import time

import numpy as np
import pytest

from playmesh.rules import registry
from playmesh.search.plan import Plan
from playmesh.search.search import Search
from playmesh.selfplay import threads
from support.models import until
from support.toys import StandInNetwork, random_positions


@pytest.mark.parametrize(
    ("name", "plan"),
    [
        ("blob", Plan(3, 8, 4, root="try_all")),
        ("connect_four", Plan(1, 24, root="gumbel", endings=True, proofs=True)),
    ],
)
async def test_searches_side_by_side_on_threads_find_what_each_finds_alone(name, plan, monkeypatch):
    game, pool, encoders = registry.create(name), threads.Threads(3), set()
    states, network, encode = (
        random_positions(game, 300, np.random.default_rng(0)),
        StandInNetwork(game),
        game.encode,
    )

    async def evaluate(rows, moves):
        assert threading.current_thread() is threading.main_thread()
        return await network(rows, moves)

    alone = [await Search(game, evaluate, np.random.default_rng(seed)).run(states, plan) for seed in range(3)]
    monkeypatch.setattr(game, "encode", lambda s: encoders.add(threading.current_thread().name) or encode(s))
    monkeypatch.setattr(threads, "WORTH_A_THREAD_SECONDS", -1)
    pool.are_needed = True
    searches = [
        threads.ThreadedSearch(game, evaluate, np.random.default_rng(seed), pool) for seed in range(3)
    ]
    together = await asyncio.gather(*[search.run(states, plan) for search in searches])
    assert len(encoders) > 1 and "MainThread" not in encoders
    for found, expected in zip(together, alone, strict=True):
        assert all(map(np.array_equal, found, expected))


def test_threads_are_needed_only_while_the_process_fills_most_of_a_core(monkeypatch):
    monkeypatch.setattr(time, "monotonic", iter(range(9)).__next__)
    monkeypatch.setattr(time, "process_time", iter([0, 0.2, 1.1, 2.7, 2.8]).__next__)
    pool = threads.Threads(2)
    assert [pool.reconsider() or pool.are_needed for _ in range(4)] == [False, True, True, False]


async def test_a_step_that_does_not_end_is_seen_as_a_hang(monkeypatch):
    pool, released = threads.Threads(3), threading.Event()
    monkeypatch.setattr(threads, "LONG_STEP_SECONDS", 0)
    assert not pool.is_stuck()
    step = asyncio.create_task(pool.run(lambda: released.wait(60)))
    await until(pool.is_stuck)
    released.set()
    assert await step and not pool.is_stuck()
