"""Hex 7x7 in the mesh with `mlp` and the defaults, without training: compiled, and as a PlainGame.

The two take turns. Then the plain game plays alone, while its self-play processes sample their own stacks.
"""

import itertools
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from playmesh.config.sources import Options
from playmesh.tuning import trial_mesh
from playmesh.tuning.workload import Workload, asked_for, fresh_model

HERE = Path(__file__).parent
SECONDS, ROUNDS = 6, 3


def workload(game, folder):
    asked = asked_for(Options(game=game), folder / "none")
    return Workload(asked.settings.flat(), fresh_model(asked.game(), "mlp", 0, folder), asked)


def compare(folder):
    rates = {"hex:Hex": [], "plain_hex:PlainHex": []}
    with trial_mesh.started(workload("hex:Hex", folder)) as compiled:
        compiled.warm_up(10)
        compiled.pause()
        with trial_mesh.started(workload("plain_hex:PlainHex", folder)) as plain:
            plain.warm_up(20)
            plain.pause()
            for _ in range(ROUNDS):
                for mesh, turns in zip((compiled, plain), rates.values(), strict=True):
                    mesh.resume()
                    turns.append(mesh.measure(SECONDS).simulations_per_second)
                    mesh.pause()
    for name, turns in rates.items():
        print(f"{name}: {median(turns):,.0f} simulations/s")
    print(f"ratio: {median(ours / theirs for ours, theirs in zip(*rates.values(), strict=True)):.1f}")


def own_share(folder):
    os.environ["SAMPLES"] = str(folder)
    with trial_mesh.started(workload("sampled:PlainHex", folder)) as mesh:
        mesh.warm_up(20)
        turns = []
        for _ in range(ROUNDS + 1):
            mesh.measure(SECONDS)
            turns.append(
                [
                    sum(float(file.read_text().split()[part]) for file in folder.glob("*.cpu"))
                    for part in (0, 1)
                ]
            )
    shares = [(now[0] - then[0]) / (now[1] - then[1]) for then, now in itertools.pairwise(turns)]
    print(f"the plain game's own methods: {median(shares):.0%} of self-play's CPU time")


if __name__ == "__main__":
    sys.path.append(str(HERE.parents[1] / "examples"))
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    with tempfile.TemporaryDirectory(prefix="playmesh-") as name:
        compare(Path(name))
        own_share(Path(name))
