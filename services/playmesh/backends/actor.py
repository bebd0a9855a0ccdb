"""A game's model without its critic, for callers that want only the policy."""

from pathlib import Path

import onnx

from playmesh.backends import compact
from playmesh.backends.base import Run
from playmesh.backends.errors import explained
from playmesh.backends.model import Model
from playmesh.rules.base import POLICY


def is_worth_it(model: Model) -> bool:
    """Only with hidden features does the value have layers of its own."""
    return model.is_a_games and model.metadata.get("view") != model.metadata.get("features")


def load(file: Path) -> Run:
    """On the CPU. ONNX Runtime computes every node of a graph, whichever outputs it is asked for."""
    with explained():
        graph = (model := onnx.load(file)).graph
    needed = {POLICY}
    for at in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[at].output):
            del graph.node[at]
        else:
            needed.update(graph.node[at].input)
    del graph.output[1:]
    actor = Model(model.SerializeToString())
    return compact.finished_on_host(actor.run, actor)
