"""What the mesh can carry when the model costs almost nothing, as it does on a quick GPU.

The real inference and self-play processes play Blob at 3 x 30, or another game with its own defaults.
As in `bench`, the cache is off, so every row that is encoded is counted.
Arguments are settings, such as game.name=go or selfplay.processes=2.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import onnx.numpy_helper
import onnx.parser

from playmesh.config import sources
from playmesh.models.local import file_metadata
from playmesh.tuning import trial_mesh
from playmesh.tuning.bench.command import REFERENCE
from playmesh.tuning.workload import Workload, asked_for

SECONDS, ROUNDS = 5, 3
SQUARES, RANK = 64, 2


def nearly_free(game, seed=0):
    """Its outputs come from a few of each row's bytes: they vary, so the search does its usual work."""
    features, view, actions, seats, board = game.shape

    def part(name, start, width):
        return f"""{name}0 = Constant<value_ints = [{start}]>()
        {name}1 = Constant<value_ints = [{start + width}]>() {name}2 = Slice(rows, {name}0, {name}1, axis)
        {name}3 = Cast<to = 1>({name}2) {name} = Mul({name}3, k)"""

    nodes, weights = f"{part('policy', view // 2 + 8, actions)} {part('value', view + 2, seats)}", {}
    if board:  # single squares are mostly empty, and there may be more actions than bytes
        nodes = f"{part('squares', 0, SQUARES)} mixed = MatMul(squares, a)"
        nodes += " policy = MatMul(mixed, b) value = MatMul(mixed, c)"
        weights = {"a": (SQUARES, RANK), "b": (RANK, actions), "c": (RANK, seats)}
    if lists := game.shape.lists:  # a byte of each slot
        nodes = f"""{part("value", features, seats).replace("k)", "small)")}
        first = Constant<value_ints = [{features}]>() end = Constant<value_ints = [{2**30}]>()
        step = Constant<value_ints = [{lists.slot_bytes}]>() each = Slice(rows, first, end, axis, step)
        numbers = Cast<to = 1>(each) policy = Mul(numbers, k)"""
        nodes, weights, features, actions = f"small = Constant<value_float = 0.001>() {nodes}", {}, "w", "s"
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 18]>
        free (uint8[n, {features}] rows) => (float[n, {actions}] policy, float[n, {seats}] value) {{
        axis = Constant<value_ints = [1]>() k = Constant<value_float = 0.01>() {nodes} }}""")
    rng = np.random.default_rng(seed)
    for name, shape in weights.items():
        array = rng.normal(0, 0.2 if name == "c" else 1, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.helper.set_model_props(model, file_metadata(game))
    return model.SerializeToString()


def workload(assignments):
    with tempfile.TemporaryDirectory() as folder:
        asked = asked_for(sources.Options(assignments=assignments), Path(folder, "none"))
    values = asked.settings.flat() | {"selfplay.cache_mb": 0}
    if asked.settings.game.name == "blob":
        values |= {key: value for key, value in REFERENCE.items() if key not in asked.chosen}
    return Workload(values, nearly_free(asked.game()), asked)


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
