"""Checks the rules of Go and chess against other implementations, over many random games.

python benchmarks/rules.py go|chess [GAMES]
"""

import collections
import multiprocessing
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import oracles

AT_ONCE = 250


def check(name, seed):
    rng = np.random.default_rng(seed)
    if name == "go":
        return collections.Counter({"moves banned by superko": oracles.check_go(AT_ONCE, rng)})
    return collections.Counter(oracles.check_chess(AT_ONCE, rng))


if __name__ == "__main__":
    parts = int(sys.argv[2] if sys.argv[2:] else 10_000) // AT_ONCE
    with multiprocessing.Pool() as pool:
        found = sum(
            pool.starmap(check, [(sys.argv[1], seed) for seed in range(parts)], 1), collections.Counter()
        )
    print(f"{parts * AT_ONCE:,} games agree:", dict(found))
