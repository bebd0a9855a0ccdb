"""`balance` on games whose answers are known.

cd examples; python ../benchmarks/known_balance.py FOLDER
"""

import json
import subprocess
import sys

# The game, its options, the games to train on; a figure for the first seat, and its known value.
KNOWN = [
    ("nim:Nim", ["heaps=[3, 4, 5]"], 10_000, "win_rate", 1),
    ("nim:Nim", ["heaps=[1, 2, 3]"], 2000, "win_rate", 0),
    ("tic_tac_toe", [], 20_000, "draws", 1),
    ("hex:Hex", ["size=5"], 20_000, "win_rate", 1),
    ("open_spiel:kuhn_poker", [], 300_000, "score", -1 / 18),
]


def playmesh(*arguments):
    command = [sys.executable, "-m", "playmesh", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def main(folder):
    for number, (game, options, games, figure, known) in enumerate(KNOWN):
        run = f"--game={game}", f"--run-dir={folder}/{number}", *(f"--set=game.options.{o}" for o in options)
        playmesh("up", *run, "--repeatable", f"--until-games={games}")
        found = json.loads(playmesh("balance", *run, "--json", f"--out={folder}/{number}.html"))
        found |= found["seats"][0]
        print(
            f"{game} {' '.join(options)}: {figure} {found[figure]:.3f} ±{found[f'{figure}_ci95']:.3f}, "
            f"known to be {known:.3f}; {found['different_games']} different games; {found['trend']['name']}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
