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
from playmesh.rules.base import Array, Game, Shape, States
from playmesh.rules.lists import policy_columns, policy_width
from playmesh.rules.moves import legal_moves_of

CALIBRATION, POSITIONS = "playmesh.typical_rows", "playmesh.test_positions"  # the keys
WIDTHS = "playmesh.test_widths"  # of those rows and their policy, which a model with lists does not fix
COUNT, MOST_WIDTH = 64, 2**21  # rows under each key; bytes in one


class Positions(NamedTuple):
    rows: Array  # uint8 [n, bytes]
    legal: Array  # bool [n, the policy's columns]

    @classmethod
    def of(cls, rows: Array, moves: Array, shape: Shape) -> "Positions":
        """`moves` are as `LegalMoves` has them."""
        legal = np.zeros((len(rows), policy_width(shape, rows) + 1), bool)
        np.put_along_axis(legal, policy_columns(shape, moves), True, axis=1)  # an empty slot's is the last
        return cls(rows, legal[:, :-1])

    @classmethod
    def of_states(cls, game: Game, states: States) -> "Positions":
        return cls.of(game.encode(states), legal_moves_of(game, states).moves, game.shape)

    def resized(self, count: int) -> "Positions":
        return Positions(*(np.resize(table, (count, table.shape[1])) for table in self))


def as_metadata(positions: Positions, calibrates: bool) -> dict[str, str]:
    """With twice COUNT of them, no row that calibrates also judges."""
    tables = {POSITIONS: np.hstack(positions.resized(COUNT))}
    if calibrates:
        tables[CALIBRATION] = positions.resized(2 * COUNT).rows[COUNT:]
    packed = {key: base64.b64encode(zlib.compress(table.tobytes())).decode() for key, table in tables.items()}
    return packed | {WIDTHS: " ".join(str(table.shape[1]) for table in positions)}


def _widths(model: Model) -> tuple[int, int]:
    if not model.has_lists:
        return model.inputs[0].shape[1], model.outputs[0].shape[1]
    with explained():
        row, policy = (min(max(int(width), 1), MOST_WIDTH) for width in model.metadata[WIDTHS].split())
    return row, policy


def _table(model: Model, key: str, width: int) -> Array:
    with explained():
        data = zlib.decompressobj().decompress(base64.b64decode(model.metadata[key]), COUNT * width)
        return np.frombuffer(data, np.uint8).reshape(COUNT, width)


def calibration_rows(model: Model) -> Inputs | None:
    if CALIBRATION not in model.metadata or not model.is_a_games:
        return None
    return {model.inputs[0].name: _table(model, CALIBRATION, _widths(model)[0])}


def positions_of(model: Model) -> Positions | None:
    if POSITIONS not in model.metadata or not model.is_a_games:
        return None
    features, columns = _widths(model)
    table = _table(model, POSITIONS, features + columns)
    return Positions(np.ascontiguousarray(table[:, :features]), table[:, features:] > 0)
