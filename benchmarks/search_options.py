"""Strength at equal wall time: trains a run for each variant, then plays each against the first.

python benchmarks/search_options.py FOLDER GAME SECONDS '' 'search.root_selection=puct' 'search.proofs=false'

A variant is a list of settings. Its run stays in FOLDER, and is not trained again.
"""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from playmesh.evaluation import matches, openings, versions
from playmesh.evaluation.player import AsyncPlayer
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


def player(run, rng):
    game = run.game()
    evaluator = versions.load(game, run.run, "latest")
    return AsyncPlayer(game, evaluator, rng, leaves=1).chooser(SIMULATIONS)


def main(folder, game, seconds, first, *others):
    reference = trained(Path(folder), game, seconds, first)
    game = reference.game()
    for variant in others:
        run, rng = (
            trained(Path(folder), reference.settings.game.name, seconds, variant),
            np.random.default_rng(0),
        )
        starts = openings.for_games(game, GAMES, rng)
        match = asyncio.run(matches.play(game, starts, player(run, rng), player(reference, rng), rng))
        games = run.run.chunks.listing().games
        print(f"{match.win_rate:.1%} ±{match.win_rate_ci95:.1%} after {games:,} games: {variant}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
