"""What the mesh can carry when the model costs almost nothing, as it does on a quick GPU.

The real inference and self-play processes play Blob at 3 x 30, and every row crosses gRPC. Arguments are
settings, such as selfplay.processes=2.
"""

import sys
from statistics import median

import onnx.parser

from playmesh.config import resolve, sources
from playmesh.evaluation.local import model_metadata
from playmesh.tuning import trial_mesh
from playmesh.tuning.bench.command import REFERENCE
from playmesh.tuning.workload import Workload

SECONDS, ROUNDS = 5, 3


def nearly_free(game):
    """Its outputs are a few of each row's bytes, scaled: they vary, so the search does its usual work."""
    features, view, actions, seats, _ = game.shape

    def part(name, start, width):
        return f"""{name}0 = Constant<value_ints = [{start}]>()
        {name}1 = Constant<value_ints = [{start + width}]>() {name}2 = Slice(rows, {name}0, {name}1, axis)
        {name}3 = Cast<to = 1>({name}2) {name} = Mul({name}3, k)"""

    graph = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 18]>
        free (uint8[n, {features}] rows) => (float[n, {actions}] policy, float[n, {seats}] value) {{
        axis = Constant<value_ints = [1]>() k = Constant<value_float = 0.01>()
        {part("policy", view // 2 + 8, actions)} {part("value", view + 2, seats)} }}""")
    onnx.helper.set_model_props(graph, model_metadata(game))
    return graph.SerializeToString()


def workload(assignments):
    reference = [f"{key}={value}" for key, value in REFERENCE.items()]
    settings = resolve.without_run(sources.Options(assignments=[*reference, *assignments]))
    return Workload(settings.flat(), nearly_free(settings.game.create()))


if __name__ == "__main__":
    with trial_mesh.started(workload(sys.argv[1:])) as mesh:
        mesh.warm_up(10)
        activities = [mesh.measure(SECONDS) for _ in range(ROUNDS)]
    activity = sorted(activities, key=lambda activity: activity.evaluations_per_second)[ROUNDS // 2]
    print(f"{activity.evaluations_per_second:,.0f} evaluations/s, in batches of {activity.mean_batch:.0f}")
    for name, parts in (("stage", "stage_cores"), ("service", "service_cores")):
        costs = {
            part: median(1e6 * getattr(p, parts)[part] / p.evaluations_per_second for p in activities)
            for part in getattr(activity, parts)
        }
        print(f"CPU µs a row by {name}: " + ", ".join(f"{part} {cost:.2f}" for part, cost in costs.items()))
