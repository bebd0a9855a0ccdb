"""Strength at equal wall time: trains a run for each variant, then plays each against the first.

python benchmarks/search_options.py FOLDER GAME SECONDS '' 'method.name=puct' 'search.proofs=false'

A variant is a list of settings. Its run stays in FOLDER, and is not trained again.
"""

import re
import subprocess
import sys
from pathlib import Path

from playmesh.api import Player, evaluate
from playmesh.store import run_config

GAMES, SIMULATIONS = 1500, 32


def trained(folder, game, seconds, variant):
    path = folder / (re.sub(r"\W+", "-", variant) or "defaults")
    if not path.exists():
        settings = [f"{service}.address=127.0.0.1:0" for service in ("inference", "agent", "exporter")]
        command = [
            sys.executable,
            "-m",
            "playmesh",
            "up",
            f"--game={game}",
            f"--run-dir={path}",
            f"--duration={seconds}",
        ]
        subprocess.run(
            [*command, *(f"--set={s}" for s in [*settings, *variant.split()])],
            check=True,
            capture_output=True,
        )
    return run_config.as_stored(path)


def main(folder, game, seconds, first, *others):
    reference = trained(Path(folder), game, seconds, first)
    for variant in others:
        run = trained(Path(folder), game, seconds, variant)
        sides = Player(run.run.path), Player(reference.run.path)
        match = evaluate(*sides, GAMES, SIMULATIONS, opponent_simulations=SIMULATIONS)
        games = run.run.chunks.listing().games
        print(f"{match.score:.1%} ±{match.score_ci95:.1%} after {games:,} games: {variant}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
