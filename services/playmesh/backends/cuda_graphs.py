"""A session that replays each shape of batch as a CUDA graph."""

import itertools
from dataclasses import dataclass, field

import numpy as np
import onnxruntime as ort

from playmesh.backends.base import Backend, Buffer, Inputs, SessionOptions, Source
from playmesh.backends.binding import BoundSession, Weights

RUNS_TO_CAPTURE = 3  # ONNX Runtime captures a graph on its third run
NO_GRAPH = -1
# Beyond either limit, a new shape gets ordinary runs. The share is of the session's memory.
MOST_SHAPES, BUFFERS_SHARE = 256, 0.25
CHECKED_REPLAYS = 2  # with each version's weights
ROUNDING = 0.01  # of an output's largest magnitude


@dataclass
class _Graph:
    binding: ort.IOBinding
    options: ort.RunOptions
    unchecked: int = CHECKED_REPLAYS


@dataclass
class _Shape:
    """A graph replays fixed addresses, so each shape of batch has buffers of its own."""

    inputs: dict[str, Buffer]
    outputs: dict[str, Buffer]
    by_slot: dict[int, _Graph] = field(default_factory=dict)


class CapturedSession(BoundSession):
    """For the device's thread alone. A graph's first answers are checked against an ordinary run's."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self._run_options.add_run_config_entry("gpu_graph_id", str(NO_GRAPH))
        self._shapes: dict[object, _Shape] = {}
        self._ids, self._room = itertools.count(1), 0.0
        self.fault: str | None = None

    def open(self, source: Source, options: SessionOptions) -> None:
        super().open(source, options)
        self._room = BUFFERS_SHARE * options.memory_bytes

    def fill_slot(self, weights: Weights) -> int:
        slot = super().fill_slot(weights)
        for shape in self._shapes.values():
            if slot in shape.by_slot:
                shape.by_slot[slot].unchecked = CHECKED_REPLAYS
        return slot

    def run(self, slot: int, inputs: Inputs, outputs: Inputs) -> None:
        if self.fault or not (shape := self._shape_of(inputs, outputs)):
            return super().run(slot, inputs, outputs)
        graph = shape.by_slot.get(slot) or self._capture(shape, slot, inputs)
        for name, buffer in shape.inputs.items():
            buffer.update_inplace(inputs[name])
        self._session.run_with_iobinding(graph.binding, graph.options)
        for name, buffer in shape.outputs.items():
            ort.OrtValue.ortvalue_from_numpy(outputs[name]).update_inplace(buffer)
        if graph.unchecked:
            graph.unchecked -= 1
            self._check(slot, inputs, outputs)

    def _shape_of(self, inputs: Inputs, outputs: Inputs) -> _Shape | None:
        arrays = [*inputs.items(), *outputs.items()]
        key, size = frozenset((name, array.shape) for name, array in arrays), sum(a.nbytes for _, a in arrays)
        if key not in self._shapes and len(self._shapes) < MOST_SHAPES and size <= self._room:
            self._room -= size
            self._shapes[key] = _Shape(self._buffers_for(inputs), self._buffers_for(outputs))
        return self._shapes.get(key)

    def _capture(self, shape: _Shape, slot: int, inputs: Inputs) -> _Graph:
        """On the rows in another order, so that a graph which ignores new input fails its first check."""
        for name, buffer in shape.inputs.items():
            buffer.update_inplace(np.roll(inputs[name], 1, axis=0))
        graph = _Graph(self._bound({**shape.inputs, **self._slots[slot]}), ort.RunOptions())
        graph.options.add_run_config_entry("gpu_graph_id", str(next(self._ids)))
        for name, buffer in shape.outputs.items():
            graph.binding.bind_ortvalue_output(name, buffer)
        for _ in range(RUNS_TO_CAPTURE):
            self._session.run_with_iobinding(graph.binding, graph.options)
        shape.by_slot[slot] = graph
        return graph

    def _check(self, slot: int, inputs: Inputs, outputs: Inputs) -> None:
        """Leaves the ordinary run's answers in `outputs`."""
        replayed = {name: array.copy() for name, array in outputs.items()}
        super().run(slot, inputs, outputs)
        for name, want in outputs.items():
            limit = ROUNDING * np.abs(want[np.isfinite(want)].astype(float)).max(initial=0)
            if not np.allclose(replayed[name], want, 0, limit, True):
                self.fault = f"at {len(want)} rows, a graph's {name} differs from an ordinary run's"

    def close(self) -> None:
        self._shapes.clear()
        super().close()
