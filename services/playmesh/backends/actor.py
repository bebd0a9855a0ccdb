"""A game's model without its critic, for callers that want only the policy."""

import math
from pathlib import Path

import onnx

from playmesh.backends import compact
from playmesh.backends.base import Run
from playmesh.backends.errors import ModelError
from playmesh.backends.model import Model
from playmesh.rules.base import POLICY

LEAST_SAVING = 0.2  # of the weights, which repays a second session


def load(file: Path, whole: Model) -> Run | None:
    """On the CPU, if it pays. ONNX Runtime computes every node, whichever outputs it is asked for."""
    if whole.metadata.get("view") == whole.metadata.get("features"):  # the value then shares the layers
        return None
    graph, needed = (model := onnx.load(file)).graph, {POLICY}
    for at in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[at].output):
            del graph.node[at]
        else:
            needed.update(graph.node[at].input)
    del graph.output[1:]
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.initializer}
    if sum(size for name, size in sizes.items() if name not in needed) <= LEAST_SAVING * sum(sizes.values()):
        return None
    try:
        actor = Model(model.SerializeToString())
    except ModelError:  # a branch or a loop has read what was cut
        return None
    return compact.finished_on_host(actor.run, actor)
