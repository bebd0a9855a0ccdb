"""The memory of the whole mesh, with the replay window full and as many games at once as an old run plays.

python benchmarks/full_window.py game.name=go game.options.size=19

The run is filled with copies of a few games. Its arguments are settings.
"""

import asyncio
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from playmesh.config import sources
from playmesh.config.settings import FREE_PORTS
from playmesh.search.evaluator import Prediction
from playmesh.search.plan import Plan
from playmesh.selfplay.cohort import Cohort
from playmesh.store import metric_files, parquet, run_config

GAMES, SECONDS = 16, 60  # in a file; of play with the window full


async def blank(rows, moves):
    return Prediction(np.zeros(moves.shape, np.float32), np.zeros((len(rows), 2), np.float32), 1)


async def fill(config):
    cohort, batches = Cohort(config.game(), blank, GAMES, np.random.default_rng(0)), []
    while (games := sum(len(batch.ids) for batch in batches)) < GAMES:
        batches += filter(None, [await cohort.move(Plan(1, 2))])
    positions, data = sum(len(batch.weight) for batch in batches), parquet.to_bytes(batches)
    for _ in range(config.settings.trainer.window // positions + 1):
        config.run.chunks.add("ab", games, positions, data)


def sizes(process):
    """MB. Libraries that processes share count once in the first, and for each process in the second."""
    found = [member.memory_full_info() for member in (process, *process.children(recursive=True))]
    return np.array([sum(one.pss for one in found), sum(one.rss for one in found)]) / 1e6


with tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
    given = [*sys.argv[1:], *map("=".join, FREE_PORTS.items())]
    config = run_config.join(sources.Options(Path(folder), assignments=given))
    asyncio.run(fill(config))
    window = config.settings.trainer.window
    given += [f"trainer.window_start={window}", f"selfplay.games={config.settings.selfplay.games}"]
    given += ["trainer.replay_ratio=0.02"]  # or self-play would wait while all of those are trained on
    command = [sys.executable, "-m", "playmesh", "up", "--run-dir", folder, "--duration=900"]
    with subprocess.Popen([*command, *(f"--set={one}" for one in given)]) as up:
        reader, peak, full = metric_files.SnapshotReader(config.run.metrics), np.zeros(2), 0
        while up.poll() is None and full < SECONDS:
            peak = np.maximum(peak, sizes(psutil.Process(up.pid)))
            full += reader.totals().get("playmesh_trainer_window_positions") >= window
            time.sleep(1)
        up.terminate()
    if full < SECONDS:
        sys.exit("the mesh stopped before it had played with a full window")
    print(f"with {window:,} positions: at most {peak[0]:,.0f} MB; {peak[1]:,.0f} as a sum of resident sizes")
