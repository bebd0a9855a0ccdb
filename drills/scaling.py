"""The usual load beside ten times as much: games at once, callers, and stored games.

Time is CPU time, and memory is resident.
"""

import asyncio
import contextlib
import shutil
import subprocess
import time
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from common import PLAYMESH, Up, Verdict, scratch_run, wait_for
from playmesh.config import resolve
from playmesh.config.sources import Options
from playmesh.rules.base import ROWS
from playmesh.store import merging
from playmesh.store.run import RunDirectory
from playmesh.tuning import trial_mesh
from playmesh.tuning.workload import Workload
from playmesh_client import AsyncClient

FACTOR = 10
NOISE = 1.25  # what a ratio of times may be over its limit
LITTLE = 2  # times the memory, most of which should be libraries
GAMES, CALLERS = 2048, 20  # the usual; each caller has a client and a stream of its own
FILES = 60  # of self-play's, two seconds each
SECONDS, ROUNDS = 4, 3


def compare(verdict: Verdict, what: str, usual: float, large: float, most: float) -> None:
    verdict.check(large <= most * usual, f"{what}: {usual:,.2f} to {large:,.2f}, {large / usual:.2f} times")


def games_at_once(workload: Workload, verdict: Verdict) -> None:
    found = []
    for games in (GAMES, FACTOR * GAMES):
        with trial_mesh.started(workload.changed({"selfplay.games": games})) as mesh:
            mesh.warm_up(30)
            activities = [mesh.measure(SECONDS) for _ in range(ROUNDS)]
        cost = median(1e6 * sum(p.service_cores.values()) / p.evaluations_per_second for p in activities)
        found.append((cost, sum(activities[-1].memory_mb.values())))
    print(f"{GAMES:,} and {FACTOR * GAMES:,} games at once")
    compare(verdict, "CPU µs for an evaluation", found[0][0], found[1][0], NOISE)
    compare(verdict, "MB", found[0][1], found[1][1], LITTLE)


async def cost_of_a_call(server: psutil.Process, address: str, features: int, callers: int) -> float:
    """The server's CPU µs, once every caller is connected."""
    rows = {ROWS: np.ones((1, features), np.uint8)}

    async def call(client: AsyncClient) -> int:
        calls = 0
        while time.monotonic() < end:
            await client.infer("blob", rows)
            calls += 1
        return calls

    async with contextlib.AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(AsyncClient(address)) for _ in range(callers)]
        await asyncio.gather(*(client.infer("blob", rows) for client in clients))
        before, end = sum(server.cpu_times()[:2]), time.monotonic() + SECONDS
        calls = sum(await asyncio.gather(*map(call, clients)))
        return 1e6 * (sum(server.cpu_times()[:2]) - before) / calls


async def callers(workload: Workload, verdict: Verdict) -> None:
    costs, memory = {CALLERS: [], FACTOR * CALLERS: []}, {}
    with trial_mesh.started(workload, ["inference"]) as mesh:
        address = wait_for(lambda: mesh.run.find_address("inference", ":0"), "the inference service")
        (server,), features = psutil.Process().children(), mesh.settings.game.create().shape.features
        for count in [*costs] * ROUNDS:
            costs[count].append(await cost_of_a_call(server, address, features, count))
            memory.setdefault(count, server.memory_info().rss / 1e6)
    print(f"{CALLERS} and {FACTOR * CALLERS} callers")
    compare(verdict, "the server's CPU µs for a call", *map(median, costs.values()), NOISE)
    compare(verdict, "its MB", *memory.values(), LITTLE)


def filled(seed: RunDirectory, folder: Path, count: int) -> RunDirectory:
    """A copy whose games are `count` copies of its largest file, merged as a run would have."""
    run = RunDirectory(shutil.copytree(seed.path, folder, ignore=shutil.ignore_patterns("games")))
    largest = max(seed.chunks.listing().chunks, key=lambda chunk: chunk.games)
    for _ in range(count):
        run.chunks.add(
            "ab", largest.games, largest.positions, (seed.chunks.folder / largest.name).read_bytes()
        )
    small = run.chunks.listing().chunks
    for at in range(0, count, each := merging.MERGE_SECONDS // 2):
        list(merging.merge(run.chunks, small[at : at + each]))
    return run


def cost_of_printing(run: RunDirectory, verdict: Verdict) -> tuple[float, float]:
    """CPU seconds and peak MB, by polling: the system's own peak would count this process's memory too."""
    printing = psutil.Popen([*PLAYMESH, "games", f"--run-dir={run.path}"], stdout=subprocess.DEVNULL)
    seconds = peak = 0.0
    while printing.poll() is None:
        time.sleep(0.1)
        seconds, peak = sum(printing.cpu_times()[:2]), max(peak, printing.memory_info().rss / 1e6)
    verdict.check(not printing.returncode, f"`playmesh games` printed {run.chunks.listing().games:,} games")
    return seconds, peak


def stored_games(seed: RunDirectory, verdict: Verdict) -> None:
    found = []
    for count in (FILES, FACTOR * FILES):
        run = filled(seed, seed.path.with_name(str(count)), count)
        printing, version = cost_of_printing(run, verdict), run.models.versions("blob")[-1]
        with Up(run, [], 300) as up:
            wait_for(lambda: run.models.versions("blob")[-1] > version, "a new version")  # noqa: B023
            (trainer,) = (process for name, process in up.services() if name == "trainer")
            resuming = sum(trainer.cpu_times()[:2]), trainer.memory_info().rss / 1e6
        found.append((*printing, *resuming))
    limits = {
        "`playmesh games`, CPU seconds": FACTOR * NOISE,
        "its MB": LITTLE,
        "the trainer's CPU seconds until it publishes": FACTOR,
        "its MB, with the replay window": LITTLE,
    }
    for (name, most), usual, large in zip(limits.items(), *found, strict=True):
        compare(verdict, name, usual, large, most)


def main() -> None:
    verdict = Verdict()
    with scratch_run() as run:
        with Up(run, [], 600):
            wait_for(lambda: run.chunks.listing().games > 2 * GAMES, "games")
        model = run.models.file("blob", run.models.versions("blob")[-1]).read_bytes()
        workload = Workload(resolve.without_run(Options()).flat(), model)
        games_at_once(workload, verdict)
        asyncio.run(callers(workload, verdict))
        stored_games(run, verdict)
    verdict.exit()


if __name__ == "__main__":
    main()
