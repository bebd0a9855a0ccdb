"""A few rows from real games, kept in a model's metadata. They fix the ranges for int8 convolutions."""

import base64
import zlib

import numpy as np

from playmesh.backends.base import Inputs
from playmesh.backends.errors import explained
from playmesh.backends.model import Model
from playmesh.games.base import Array

KEY, ROWS = "playmesh.typical_rows", 64


def as_metadata(rows: Array) -> dict[str, str]:
    return {KEY: base64.b64encode(zlib.compress(np.resize(rows, (ROWS, rows.shape[1])).tobytes())).decode()}


def rows_of(model: Model, count: int = ROWS) -> Inputs | None:
    if KEY not in model.metadata:
        return None
    with explained():
        ((name, _, (_, width)),) = model.inputs
        data = zlib.decompressobj().decompress(base64.b64decode(model.metadata[KEY]), ROWS * width)
        return {name: np.resize(np.frombuffer(data, np.uint8).reshape(ROWS, width), (count, width))}
