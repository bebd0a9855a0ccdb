"""How busy real self-play and inference processes keep a simulated card, with a new version every 2 s.

    python benchmarks/gpu/simulated_card.py --set game.name=go --call-ms 1 --row-us 20

No trainer runs: on these cores it would hold self-play back. The figures come from the
card's own record, which counts the checks of new versions too.
"""

import itertools
import json
import os
import runpy
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import numpy as np

from common import arguments, finish
from playmesh.store import metric_files
from playmesh.tuning import trial_mesh

HERE = Path(__file__).resolve().parent
SWAP_SECONDS, ROUNDS = 2, 3


def measure(asked, folder):
    np.zeros(4).tofile(folder / "record")
    record = np.memmap(folder / "record", np.float64, "r")
    stated = {
        "call_seconds": asked.call_ms / 1e3,
        "row_seconds": asked.row_us / 1e6,
        "streams": bool(asked.streams),
    }
    os.environ["SIMULATED_CARD"] = json.dumps(stated | {"record": str(folder / "record")})
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(HERE / "simulated"), os.environ.get("PYTHONPATH")])
    )
    sys.path += [str(HERE / "simulated"), str(HERE.parent)]
    runpy.run_path(str(HERE / "simulated" / "sitecustomize.py"))
    import mesh_limit

    def publish():
        for version in itertools.count(2):
            if ended.wait(SWAP_SECONDS):
                return
            mesh.run.models.publish(game.name, version, mesh_limit.nearly_free(game, seed=version))

    def mark():
        free_at, busy, rows, size = record.tolist()
        return np.array([now := time.monotonic(), busy - max(free_at - now, 0), rows, size])

    def version():
        return metric_files.SnapshotReader(mesh.run.metrics).totals().get("playmesh_model_version")

    # The CPU, which computes the answers, is slow at float16.
    workload = mesh_limit.workload(["inference.device=simulated", "inference.precision=fp32", *asked.set])
    workload = workload.changed({"selfplay.cache_mb": workload.measured.settings.selfplay.cache_mb})
    ended, rounds = threading.Event(), []
    with trial_mesh.started(workload) as mesh:
        game, publisher = mesh.game(), threading.Thread(target=publish)
        publisher.start()
        try:
            mesh.warm_up(asked.seconds)
            first = version()
            for _ in range(ROUNDS):
                before, activity = mark(), mesh.measure(asked.seconds)
                seconds, busy, rows, size = mark() - before
                real = activity.evaluations_per_second
                rounds.append(
                    {
                        "busy": busy / seconds,
                        "padding": 1 - real * seconds / rows,
                        "bytes_back_for_a_row": size / (real * seconds),
                        "evaluations_per_second": real,
                        "mean_batch": activity.mean_batch,
                        "cores_used": sum(activity.service_cores.values()),
                    }
                )
            versions = version() - first
        finally:
            ended.set()
            publisher.join()
    figures = {name: round(median(one[name] for one in rounds), 3) for name in rounds[0]}
    return {"simulated": stated, **figures, "versions_passed": versions}


def main():
    asked = arguments(__doc__, call_ms=1.0, row_us=20.0, streams=1, seconds=10.0)
    with tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
        return measure(asked, Path(folder))


if __name__ == "__main__":
    finish(main)
