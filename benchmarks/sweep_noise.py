"""How often a sweep of one setting against itself claims a difference.

python benchmarks/sweep_noise.py FOLDER [SWEEPS]
"""

import json
import subprocess
import sys

FLAGS = ["--game=tic_tac_toe", "--vary=search.simulations=8,8", "--seeds=2", "--until-games=2000"]
QUICK = ["--repeatable", "--games=200", "--set=up.check_game=false", "--set=arena.share=0"]


def main(folder, sweeps=20):
    claims = 0
    for number in range(int(sweeps)):
        own = f"--out={folder}/{number}", f"--set=trainer.seed={2 * number}"
        command = [sys.executable, "-m", "playmesh", "sweep", *FLAGS, *QUICK, *own, "--json"]
        (found,) = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["differences"]
        claims += found["beyond_noise"]
        print(
            f"{found['by']:.0f} ±{found['by_ci95']:.0f} Elo; {claims} claims in {number + 1} sweeps",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
