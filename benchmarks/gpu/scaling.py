"""Evaluations per second as self-play gets more of the cores, without training.

python benchmarks/gpu/scaling.py --set inference.device=cuda:0
"""

import tempfile
from pathlib import Path

from common import arguments, finish, placed
from playmesh.hardware import machine
from playmesh.tuning import trial_mesh
from playmesh.tuning.workload import Workload, fresh_model


def main():
    asked, cores, found = arguments(__doc__, seconds=3.0), machine.cores(), []
    settings = placed(asked.set)[0]
    with tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
        model = fresh_model(settings.game.create(), settings.network.name, 0, Path(folder))
    for count in sorted({1, *(max(cores * eighths // 8, 2) for eighths in (2, 4, 7))}):
        with trial_mesh.started(
            Workload(settings.flat(), model).changed({"selfplay.processes": count})
        ) as mesh:
            mesh.warm_up(asked.seconds / 2)
            activity = mesh.measure(asked.seconds)
        found.append(
            {
                "selfplay_processes": count,
                "evaluations_per_second": round(activity.evaluations_per_second),
                "gpu_utilization": activity.gpu_utilization,
                "cores_used": activity.service_cores,
            }
        )
    return {"steps": found}


if __name__ == "__main__":
    finish(main)
