"""A few positions from real games, kept in a model's metadata.

Some rows fix the ranges for int8 convolutions. Others, with their legal moves, judge any reduced precision.
"""

import base64
import zlib
from typing import NamedTuple

import numpy as np

from playmesh.backends.base import Inputs
from playmesh.backends.errors import explained
from playmesh.backends.model import Model
from playmesh.rules.base import Array

CALIBRATION, POSITIONS = "playmesh.typical_rows", "playmesh.test_positions"  # the keys
COUNT = 64  # of rows under each


class Positions(NamedTuple):
    rows: Array  # uint8 [n, features]
    legal: Array  # bool [n, actions]

    @classmethod
    def of(cls, rows: Array, moves: Array, actions: int) -> "Positions":
        """`moves` are as `LegalMoves` has them."""
        legal = np.zeros((len(rows), actions + 1), bool)
        np.put_along_axis(legal, np.where(moves < 0, actions, moves), True, axis=1)
        return cls(rows, legal[:, :actions])

    def resized(self, count: int) -> "Positions":
        return Positions(*(np.resize(table, (count, table.shape[1])) for table in self))


def as_metadata(positions: Positions, calibrates: bool) -> dict[str, str]:
    """With twice COUNT of them, no row that calibrates also judges."""
    tables = {POSITIONS: np.hstack(positions.resized(COUNT))}
    if calibrates:
        tables[CALIBRATION] = positions.resized(2 * COUNT).rows[COUNT:]
    return {key: base64.b64encode(zlib.compress(table.tobytes())).decode() for key, table in tables.items()}


def _table(model: Model, key: str, width: int) -> Array:
    with explained():
        data = zlib.decompressobj().decompress(base64.b64decode(model.metadata[key]), COUNT * width)
        return np.frombuffer(data, np.uint8).reshape(COUNT, width)


def calibration_rows(model: Model) -> Inputs | None:
    if CALIBRATION not in model.metadata or not model.is_a_games:
        return None
    return {model.inputs[0].name: _table(model, CALIBRATION, model.inputs[0].shape[1])}


def positions_of(model: Model) -> Positions | None:
    if POSITIONS not in model.metadata or not model.is_a_games:
        return None
    features = model.inputs[0].shape[1]
    table = _table(model, POSITIONS, features + model.outputs[0].shape[1])
    return Positions(np.ascontiguousarray(table[:, :features]), table[:, features:] > 0)
