"""One graph's session on a device, shared by every version that has that graph.

A version's weights sit in a slot: a set of device buffers that the session takes as inputs. Once the version
is gone, the next one is copied into its slot, and nothing has to be built, planned or captured again.
"""

import bisect
import functools
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from playmesh.backends import compact, graphs
from playmesh.backends.base import CPU_PROVIDER, Inputs, Run, SessionOptions, Source, Tensors
from playmesh.backends.binding import BoundSession, Weights
from playmesh.backends.cuda_graphs import CapturedSession
from playmesh.backends.device import Device, free_with
from playmesh.backends.mode import Mode
from playmesh.rules.base import POLICY
from playmesh_client._wire import COLUMNS

COLUMN_STEP = 16  # to which a captured graph's columns are padded


class SharedSession:
    def __init__(
        self,
        device: Device,
        source: Source,
        mode: Mode,
        example: Mapping[str, NDArray[Any]],
        does: compact.OnDevice,
    ) -> None:
        """With padding, `example` has the model's outputs for some rows."""
        self._device, self._mode, self._sizes, self._does = device, mode, mode.sizes(), does
        self._outputs = {name: (array.shape[1:], array.dtype) for name, array in example.items()}
        self._compute = device.call if mode.cuda_graphs else device.compute
        self._held = (CapturedSession if mode.cuda_graphs else BoundSession)(device.backend)
        free_with(self, self._held.close)
        options = SessionOptions(mode.gpu_bytes, mode.cuda_graphs, mode.precision != "fp32", mode.nhwc)
        device.call(self._held.open, source, options)
        self.on_cpu = Counter[str]()  # nodes, by operator
        if device.backend.is_gpu and isinstance(source, bytes):
            left = device.call(self._held.nodes_on, CPU_PROVIDER)
            nodes = graphs.computing_nodes(onnx.load_from_string(source).graph)
            self.on_cpu.update(node.op_type for node in nodes if node.name in left)
        self.is_proven = False  # whether some version has passed the checks at every size

    @property
    def graph_fault(self) -> str | None:
        """How a captured graph has gone wrong. From then on, none is replayed."""
        return self._held.fault if isinstance(self._held, CapturedSession) else None

    def load(self, weights: Weights) -> Run:
        """A function that any thread may call, with these weights."""
        with np.errstate(over="ignore"):  # the checks at load will show it
            cast = {name: array.astype(self._held.types[name], copy=False) for name, array in weights.items()}
        slot = self._device.call(self._held.fill_slot, cast)
        run = functools.partial(self._run_padded if self._mode.padding else self._run, slot)
        free_with(run, functools.partial(self._held.free_slots.append, slot))
        return run

    def _run(self, slot: int, inputs: Inputs) -> Tensors:
        return self._compute(self._held.run_unbound, slot, inputs)

    def _run_padded(self, slot: int, inputs: Inputs) -> Tensors:
        """The caller's thread does all copying on the host, while the device runs another's batch."""
        rows, feeds = len(next(iter(inputs.values()))), self._does.feeds(inputs)
        size, outputs, columns = self._sizes[bisect.bisect_left(self._sizes, rows)], self._outputs, 0
        if self._does.picks and POLICY + COLUMNS in inputs:
            columns = inputs[POLICY + COLUMNS].shape[1]
            if self._mode.cuda_graphs:
                feeds[POLICY + COLUMNS] = np.pad(
                    feeds[POLICY + COLUMNS], ((0, 0), (0, -columns % COLUMN_STEP))
                )
            picked = feeds[POLICY + COLUMNS].shape[1:], outputs[POLICY][1]
            outputs = {compact.PICKED: picked} | {
                name: kind for name, kind in outputs.items() if name != POLICY
            }
        kinds = [(array.shape[1:], self._held.types[name]) for name, array in feeds.items()]
        arrays = self._device.host_arrays(
            [((size, *row), dtype) for row, dtype in (*kinds, *outputs.values())]
        )
        sent, fetched = arrays[: len(feeds)], arrays[len(feeds) :]
        for staged, array in zip(sent, feeds.values(), strict=True):
            # Zeros are not valid input for every model, and an old row may be one that made it fail.
            staged[:rows], staged[rows:] = array, array[0]
        self._compute(
            self._held.run,
            slot,
            dict(zip(feeds, sent, strict=True)),
            dict(zip(outputs, fetched, strict=True)),
        )
        self._device.meter.count_batch(
            size - rows, *(sum(a.nbytes for a in part) for part in (sent, fetched))
        )
        if columns:
            fetched[0] = fetched[0][:, :columns]
        return [array[:rows].copy() for array in fetched]
