"""A session, with the weights of its versions bound to it on the device."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from playmesh.backends.base import Backend, Buffer, Inputs, Session, SessionOptions, Source, Tensors
from playmesh.backends.model import TensorSpec

Weights = Mapping[str, NDArray[Any]]


class BoundSession:
    """For the device's thread alone, but that any thread may run it if the backend has streams."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._session: Session = None
        self._run_options = ort.RunOptions()
        self._slots: list[dict[str, Buffer]] = []
        self._idle: list[list[ort.IOBinding]] = []  # by slot; binding all of the weights takes a while
        self.free_slots: list[int] = []
        self.types: dict[str, np.dtype[Any]] = {}  # of the inputs

    def open(self, source: Source, options: SessionOptions) -> None:
        self._session = self._backend.open(source, options)
        self.types = {tensor.name: TensorSpec.of(tensor).dtype for tensor in self._session.get_inputs()}

    def nodes_on(self, provider: str) -> set[str]:
        parts = self._session.get_provider_graph_assignment_info()
        return {node.name for part in parts if part.ep_name == provider for node in part.get_nodes()}

    def fill_slot(self, weights: Weights) -> int:
        if not self.free_slots:
            self._slots.append(self._buffers_for(weights))
            self._idle.append([])
            self.free_slots.append(len(self._slots) - 1)
        for name, buffer in self._slots[self.free_slots[-1]].items():
            buffer.update_inplace(weights[name])
        return self.free_slots.pop()

    def _buffers_for(self, arrays: Inputs) -> dict[str, Buffer]:
        return {name: self._backend.allocate(array) for name, array in arrays.items()}

    def _bound(self, buffers: Mapping[str, Buffer]) -> ort.IOBinding:
        binding = self._session.io_binding()
        for name, buffer in buffers.items():
            binding.bind_ortvalue_input(name, buffer)
        return binding

    def run(self, slot: int, inputs: Inputs, outputs: Inputs) -> None:
        """Fills `outputs`. The device copies straight from and to these arrays."""
        try:
            binding = self._idle[slot].pop()
        except IndexError:
            binding = self._bound(self._slots[slot])
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        # The run itself copies them out. Fetching afterwards would hold the GIL while WebGPU computes.
        binding.clear_binding_outputs()
        for name, array in outputs.items():
            binding.bind_ortvalue_output(name, ort.OrtValue.ortvalue_from_numpy(array))
        self._session.run_with_iobinding(binding, self._run_options)
        self._idle[slot].append(binding)

    def run_unbound(self, slot: int, inputs: Inputs) -> Tensors:
        """For outputs whose shapes are not known beforehand."""
        outputs: Tensors = self._session.run(None, {**inputs, **self._slots[slot]})
        return outputs

    def close(self) -> None:
        self._idle.clear()
        self._slots.clear()
        self._session = None
