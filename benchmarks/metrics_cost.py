"""The share of a default run's CPU time that goes to metrics, with a scrape as often as Prometheus makes one.

It adds up CPU time, since a difference of 2% between two runs would be lost in the noise.
"""

import tempfile
import threading
import timeit
import urllib.request
from pathlib import Path
from statistics import median

from playmesh.config import resolve, sources
from playmesh.inference.metrics import InferenceMetrics
from playmesh.launch.up import SERVICES
from playmesh.tuning import trial_mesh
from playmesh.tuning.workload import Workload, fresh_model

SCRAPE_SECONDS = 10
# For each model call: three updates, and at most two more for a request. Self-play's are far rarer.
UPDATES_PER_CALL = 5


def main():
    settings, histogram = resolve.without_run(sources.Options()), InferenceMetrics().request_seconds
    update_seconds = timeit.timeit(lambda: histogram.observe(1), number=100_000) / 100_000
    with tempfile.TemporaryDirectory() as folder:
        model = fresh_model(settings.game.create(), settings.network.name, 0, Path(folder))
    direct, shares = urllib.request.build_opener(urllib.request.ProxyHandler({})), []
    with trial_mesh.started(Workload(settings.flat(), model), SERVICES) as mesh:
        mesh.warm_up()
        url = f"http://{mesh.run.find_address('exporter', ':0')}/metrics"
        for _ in range(3):
            threading.Timer(SCRAPE_SECONDS / 2, lambda: direct.open(url).read()).start()
            activity = mesh.measure(SCRAPE_SECONDS)
            cores = {
                "snapshots": activity.stage_cores["metrics"],
                "exporter": activity.service_cores["exporter"],
                "updates": UPDATES_PER_CALL
                * update_seconds
                * activity.evaluations_per_second
                / activity.mean_batch,
            }
            total = sum(activity.service_cores.values())
            shares.append(sum(cores.values()) / total)
            print(", ".join(f"{part} {used / total:.2%}" for part, used in cores.items()))
    print(f"metrics take {median(shares):.2%} of the CPU time")


if __name__ == "__main__":
    main()
