"""How soon a run with a very large window publishes again.

python benchmarks/large_resume.py RUN [POSITIONS]

A copy of the run is filled with links to its newest file of games.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playmesh.config.settings import FREE_PORTS
from playmesh.store import run_config
from playmesh.store.chunks import MERGED, Chunk
from playmesh.trainer import checkpoints

source, wanted = run_config.as_stored(Path(sys.argv[1])), int(sys.argv[2]) if sys.argv[2:] else 50_000_000
small = [chunk for chunk in source.run.chunks.listing().chunks if chunk.writer != MERGED]
chunk, game = max(small, key=lambda each: each.positions), source.settings.game.short_name
with tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
    copy = shutil.copytree(
        source.run.path, Path(folder, "run"), ignore=shutil.ignore_patterns("*.parquet", "ledger.json")
    )
    run, sample = run_config.as_stored(copy).run, shutil.copy(source.run.chunks.folder / chunk.name, folder)
    for number in range(wanted // chunk.positions + 1):
        os.link(sample, run.chunks.folder / Chunk.of(chunk.nanoseconds + number, *chunk[2:]).name)
    positions, state = run.chunks.listing().positions, checkpoints.load_newest(run.checkpoints)[0]
    checkpoints.save(run.checkpoints, {**state, "positions": positions, "owed": 0})
    given = [f"trainer.window={wanted}", "trainer.window_share=1", *map("=".join, FREE_PORTS.items())]
    command = [sys.executable, "-m", "playmesh", "up", "--run-dir", copy, "--duration=300"]
    last, began = run.models.versions(game)[-1], time.monotonic()
    with subprocess.Popen([*command, *(f"--set={one}" for one in given)]) as up:
        while up.poll() is None and run.models.versions(game)[-1] == last:
            time.sleep(0.1)
        seconds, has_published = time.monotonic() - began, up.poll() is None
        up.terminate()
    if not has_published:
        sys.exit("the run stopped before it had published")
    print(f"with {positions:,} positions in its window, it published after {seconds:.1f} s")
