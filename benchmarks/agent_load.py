"""How the agent service shares itself out, with the real inference service and no training.

python benchmarks/agent_load.py RUN

Positions are four random moves into a game, where nothing is proven and every budget is spent. Each figure is
the median of three turns. This process, which makes the calls, shares the cores.
"""

import asyncio
import itertools
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np

from playmesh.models import versions
from playmesh.records.notation import names_of
from playmesh.rules.moves import random_actions
from playmesh.store import run_config
from playmesh.tuning import trial_mesh
from playmesh.tuning.workload import Workload
from playmesh_client import AsyncAgentClient

CALLERS, LARGE, SECONDS = 500, 16_000, 10


def some_positions(count):
    states, names = game.start(count, rng), []
    setups = game.setups(states)
    for _ in range(4):
        names.append(names_of(game, states, actions := random_actions(game, states, rng)))
        states = game.step(states, actions)
    return [{"setup": setup, "actions": actions} for setup, *actions in zip(setups, *names, strict=True)]


async def timed(call):
    began = time.perf_counter()
    return await call, time.perf_counter() - began


async def bare_beside_large(agent):
    async def keep_searching(position):
        while True:
            await agent.move(position, simulations=LARGE, timeout=600)

    large, waits = [asyncio.create_task(keep_searching(position)) for position in some_positions(20)], []
    deadline = time.monotonic() + SECONDS
    for position in itertools.cycle(some_positions(100)):
        waits.append((await timed(agent.move(position, simulations=0)))[1])
        await asyncio.sleep(0.005)
        if time.monotonic() > deadline:
            break
    for task in large:
        task.cancel()
    return 1000 * np.percentile(waits, 99)


async def mixed_against_equal(agent):
    """A fifth of the callers ask for the bare network, a fifth give a time, and the rest 16 to 4,096."""
    positions, budgets = some_positions(CALLERS), []
    for number in range(CALLERS):
        kinds = {0: {"simulations": 0}, 1: {"seconds": rng.uniform(0.05, 1)}}
        budgets.append(kinds.get(number % 5, {"simulations": int(2 ** rng.uniform(4, 12))}))
    calls = [
        agent.move(position, timeout=600, **budget)
        for position, budget in zip(positions, budgets, strict=True)
    ]
    moves, mixed = await timed(asyncio.gather(*calls))
    each = (made := sum(move.simulations for move in moves)) // CALLERS
    _, equal = await timed(agent.moves(positions, simulations=each, timeout=600))
    return 100 * (made / mixed) / (each * CALLERS / equal)


async def timed_against_untimed(agent):
    ratios = []
    for position in some_positions(9):
        untimed, seconds = await timed(agent.move(position, simulations=3000))
        move, taken = await timed(agent.move(position, seconds=seconds))
        ratios.append(100 * (move.simulations / taken) / (untimed.simulations / seconds))
    return median(ratios)


async def measure(address):
    async with AsyncAgentClient(address, timeout=120) as agent:
        await agent.moves(some_positions(64))
        for words, figure in {
            f"a bare move beside 20 searches of {LARGE:,}, p99 in ms": bare_beside_large,
            f"{CALLERS} callers with mixed budgets, % of one equal batch": mixed_against_equal,
            "a timed search, % of an untimed one": timed_against_untimed,
        }.items():
            turns = [await figure(agent) for _ in range(3)]
            print(f"{words}: {median(turns):.1f} ({', '.join(f'{turn:.1f}' for turn in turns)})", flush=True)


config, rng = run_config.as_stored(Path(sys.argv[1]), import_game=True), np.random.default_rng(0)
game = config.game()
model = config.run.models.file(game.name, versions.load(game, config.run, "latest").version).read_bytes()
with trial_mesh.started(Workload(config.settings.flat(), model), ["inference", "agent"]) as mesh:
    while not (address := mesh.run.find_address("agent", ":0")):
        mesh.measure(0.2)  # which raises if a service has died
    asyncio.run(measure(address))
