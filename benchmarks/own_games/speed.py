"""Hex 7x7 in the mesh with `mlp` and the defaults, without training: compiled, and as a PlainGame.

They take turns. Then each plain game plays alone, while its self-play processes sample their own stacks.
"""

import collections
import contextlib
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
SECONDS, ROUNDS = 4, 3
PLAIN = ("SameHex", "PlainHex")


def workload(game, folder):
    asked = asked_for(Options(game=game), folder / "none")
    return Workload(asked.settings.flat(), fresh_model(asked.game(), "mlp", 0, folder), asked)


def compare(folder):
    with contextlib.ExitStack() as stack:
        meshes, rates = {}, collections.defaultdict(list)
        for name in ("hex:Hex", *(f"plain_hex:{name}" for name in PLAIN)):
            meshes[name] = mesh = stack.enter_context(trial_mesh.started(workload(name, folder)))
            mesh.warm_up(6)
            mesh.pause()
        for _, (name, mesh) in itertools.product(range(ROUNDS), meshes.items()):
            mesh.resume()
            rates[name].append(mesh.measure(SECONDS).simulations_per_second)
            mesh.pause()
    for name, turns in rates.items():
        ratio = median(ours / theirs for ours, theirs in zip(rates["hex:Hex"], turns, strict=True))
        print(f"{name}: {median(turns):,.0f} simulations/s; compiled is {ratio:.1f} times that", flush=True)


def own_share(name, folder):
    os.environ["SAMPLES"] = str(folder := folder / name)
    folder.mkdir()
    with trial_mesh.started(workload(f"sampled:{name}", folder)) as mesh:
        mesh.warm_up(6)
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
    print(f"{name}'s own methods: {median(shares):.0%} of self-play's CPU time")


if __name__ == "__main__":
    sys.path.append(str(HERE.parents[1] / "examples"))
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    with tempfile.TemporaryDirectory(prefix="playmesh-") as name:
        compare(Path(name))
        for game in PLAIN:
            own_share(game, Path(name))
