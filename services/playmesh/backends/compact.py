"""Compact tensors, as in inference.proto: flags given as bits, and outputs cut down to some columns.

Every loaded model takes them. A GPU does the work itself for a game's model, so that less crosses its bus.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from playmesh.backends.base import Inputs, Run, Tensors
from playmesh.backends.errors import ModelError
from playmesh.backends.model import Model
from playmesh.rules.base import ONE, POLICY, ROWS
from playmesh_client._wire import BITS, COLUMNS, REST

# Bytes that a row must be spared, below which the work is not repaid.
WORTH_PACKING, WORTH_PICKING = 384, 256
PICKED = POLICY + ":picked"  # the output of a graph that picks
UNPACKED = ONE * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little")  # [256, 8]


class OnDevice(NamedTuple):
    """What a graph does itself."""

    unpacks: bool = False  # it takes the bits and the rest of ROWS, either of which may have no columns
    picks: bool = False  # it takes the columns of POLICY, and has the output PICKED too

    @classmethod
    def suiting(cls, model: Model) -> "OnDevice":
        if not model.is_a_games or model.has_lists:
            return cls()
        features, actions = model.inputs[0].shape[1], model.outputs[0].shape[1]
        return cls(
            "board" in model.metadata and 7 * features >= 8 * WORTH_PACKING, 4 * actions > WORTH_PICKING
        )

    def feeds(self, inputs: Inputs) -> dict[str, NDArray[Any]]:
        """All of the graph's inputs, from a request in any form."""
        feeds, rows = dict(inputs), len(next(iter(inputs.values())))
        if self.unpacks:
            nothing = np.empty((rows, 0), np.uint8)
            feeds = {ROWS + BITS: nothing, ROWS + REST: feeds.pop(ROWS, nothing)} | feeds
        if self.picks:
            feeds.setdefault(POLICY + COLUMNS, np.zeros((rows, 1), np.int32))
        return feeds


def finished_on_host(run: Run, model: Model, device: OnDevice = OnDevice()) -> Run:  # noqa: B008
    """`run`, with whatever the `device` does not do done around it."""
    own = {spec.name for spec in model.inputs}
    packed = [name for name in own if name + BITS not in own and not device.unpacks]
    columns = {
        spec.name + COLUMNS: index
        for index, spec in enumerate(model.outputs)
        if spec.name + COLUMNS not in own and not (device.picks and spec.name == POLICY)
    }

    def compact_run(inputs: Inputs) -> Tensors:
        if inputs.keys() == own:
            return run(inputs)
        plain = dict(inputs)
        for name in packed:
            if name + BITS in plain:
                plain[name] = _unpacked(plain.pop(name + BITS), plain.pop(name + REST, None))
        wanted = {index: plain.pop(name) for name, index in columns.items() if name in plain}
        return picked(run(plain), wanted)

    return compact_run


def _unpacked(bits: NDArray[Any], rest: NDArray[Any] | None) -> NDArray[Any]:
    flags = 8 * bits.shape[1]
    rows = np.unpackbits(bits, 1, flags + (0 if rest is None else rest.shape[1]), "little")
    rows *= ONE
    if rest is not None:
        rows[:, flags:] = rest
    return rows


def picked(outputs: Tensors, wanted: Mapping[int, NDArray[Any]]) -> Tensors:
    """`wanted` has the columns to keep in each row, by the output's index."""
    outputs = list(outputs)
    for index, columns in wanted.items():
        table = outputs[index]
        if table.ndim != 2 or len(table) != len(columns) or table.shape[1] <= columns.max():
            raise ModelError("an output is narrower than the model declares")
        # As `take_along_axis`, but quicker.
        outputs[index] = table.take(columns + np.arange(0, table.size, table.shape[1])[:, None])
    return outputs
