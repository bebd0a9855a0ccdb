"""The share of serving time that is lost to swaps, when a new version is on offer every 2 s.

    python benchmarks/gpu/swaps.py --set inference.device=cpu

The service's own catalog and batcher are kept saturated. A loss of 1% would drown in a machine's noise, so
calm turns alternate with turns of swaps back to back. The rows that go missing give the time that one swap
loses, which is then divided by the interval that the catalog would really have kept.
"""

import asyncio
import itertools
import math
import os
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from common import NETWORKS, arguments, finish, placed, two_versions
from playmesh.inference.batcher import Batcher, Job, QueueLimits
from playmesh.inference.catalog import Catalog
from playmesh.inference.metrics import InferenceMetrics
from playmesh.models.loader import Loader
from playmesh.store.models import ModelRepository
from playmesh.tuning.workload import real_positions

OFFERED_EVERY = 2.0
CALLS_IN_A_TURN = 5  # at least, for each caller


async def measure(name, settings, allocation, folder, asked):
    async def call(answered):
        while True:
            answered.append(time.monotonic())
            batcher.submit(job := Job(catalog.current["m"], inputs, math.inf))
            await job.answer

    async def swap():
        """Returns the interval that the catalog asks for."""
        version = next(numbers)
        repository.file("m", version).parent.mkdir()
        os.link(repository.file("source", version % 2), repository.file("m", version))
        began, catalog.next_swap = time.monotonic(), 0
        await catalog.poll()
        assert catalog.current["m"].version == version, f"version {version} of {name} was refused"
        return max(catalog.next_swap - began, OFFERED_EVERY)

    def calls(began, ended):
        """A call that spans either end counts in part."""
        return sum(np.diff(np.interp([began, ended], times, range(len(times))))[0] for times in callers)

    game, versions = two_versions(name)
    repository, metrics, numbers = ModelRepository(folder), InferenceMetrics(), itertools.count(2)
    for number, data in enumerate(versions):
        repository.publish("source", number, data)
    repository.publish("m", 1, versions[1])
    repository.names = lambda: ["m"]
    catalog = Catalog(repository, Loader(settings.inference, allocation, metrics), metrics, own_model="m")
    await catalog.poll()
    batch, callers = catalog.current["m"].max_batch, [[] for _ in range(catalog.loader.workers)]
    inputs = {"rows": game.encode(np.resize(real_positions(game, 8), batch))}
    turns = []
    with Batcher(QueueLimits(2**30), metrics).running() as batcher:
        tasks = [asyncio.create_task(work) for work in (batcher.work(len(callers)), *map(call, callers))]

        async def all_answered():
            now = time.monotonic()
            while any(not times or times[-1] <= now for times in callers):
                await asyncio.wait(tasks, timeout=0.01)
                [task.result() for task in tasks if task.done()]

        for _ in range(2):
            await swap()
            await all_answered()
        seconds = max(asked.seconds, CALLS_IN_A_TURN * (callers[0][-1] - callers[0][-2]))
        for _ in range(asked.rounds):
            calm, intervals = time.monotonic(), []
            await asyncio.sleep(seconds)
            swapping = time.monotonic()
            while time.monotonic() < swapping + seconds:
                intervals.append(await swap())
            turns.append((calm, swapping, time.monotonic(), intervals))
            await all_answered()
        for task in tasks:
            task.cancel()
    rates = [calls(calm, swapping) / (swapping - calm) for calm, swapping, _, _ in turns]
    lost = median(
        (ended - swapping - calls(swapping, ended) / rate) / len(intervals)
        for rate, (_, swapping, ended, intervals) in zip(rates, turns, strict=True)
    )
    interval = median(interval for *_, intervals in turns for interval in intervals)
    return {
        "device": catalog.loader.choice.device,
        "batch": batch,
        "rows_per_second": round(batch * median(rates), 1),
        "ms_lost_to_a_swap": round(1000 * lost, 1),
        "seconds_between_swaps": round(interval, 1),
        "share_lost": round(lost / interval, 4),
    }


def main():
    asked = arguments(__doc__, networks=list(NETWORKS), seconds=2.0, rounds=3)
    settings, plan = placed(asked.set)
    found = {}
    for name in asked.networks:
        with tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
            found[name] = asyncio.run(measure(name, settings, plan.inference[0], Path(folder), asked))
    return found


if __name__ == "__main__":
    finish(main)
