"""The whole mesh from random weights: what it learns, and how the trainer's stepping thread spends its time.

python benchmarks/gpu/learning.py --set game.name=othello --seconds 120
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import arguments, finish
from playmesh.config import sources
from playmesh.config.settings import FREE_PORTS
from playmesh.errors import PlaymeshError
from playmesh.store import metric_files, run_config


def playmesh(*words):
    done = subprocess.run(
        [sys.executable, "-m", "playmesh", *map(str, words)], capture_output=True, text=True
    )
    if done.returncode:
        raise PlaymeshError(f"{words[0]} failed: {done.stderr.splitlines()[-1]}")
    return done


def main():
    asked = arguments(__doc__, seconds=60.0)
    settings = [f"--set={one}" for one in (*map("=".join, FREE_PORTS.items()), *asked.set)]
    with tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
        log = playmesh("up", "--run-dir", folder, "--duration", asked.seconds, *settings).stderr.splitlines()
        run = run_config.existing(sources.Options(Path(folder))).run
        totals, games = metric_files.SnapshotReader(run.metrics).totals(), run.chunks.listing().games
        match = json.loads(playmesh("eval", "--run-dir", folder, "--opponent=1", "--json").stdout)
    stepping, stalled = (totals.get(f"playmesh_trainer_{kind}_seconds_total") for kind in ("step", "stall"))
    loads = totals.by_label("playmesh_model_loads_total", "result")
    checks = {
        "nothing was trained": stepping,
        "no version was swapped in": loads["loaded"] > 1,
        "a version was refused": not loads["refused"],
        "requests failed": not totals.get("playmesh_inference_errors_total"),
        "a service was restarted": not any("restarting" in line for line in log),
    }
    return {
        "games": games,
        "trained_positions": totals.get("playmesh_trainer_positions_total"),
        "versions_served": loads["loaded"],
        "swap_seconds": round(totals.get("playmesh_model_swap_seconds_total"), 3),
        "share_in_steps": round(stepping / (stepping + stalled), 4) if stepping else 0,
        "margin_over_version_1": match["margin"],
        "margin_ci95": match["margin_ci95"],
        "log": [line for line in log if "running on" in line or "warning" in line],
        "faults": [fault for fault, passed in checks.items() if not passed],
    }


if __name__ == "__main__":
    finish(main)
