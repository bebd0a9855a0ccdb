"""Requests whose size follows the legal moves and the board's bits. inference.proto describes them."""

import math

import numpy as np

from playmesh.backends.compact import WORTH_PACKING, WORTH_PICKING
from playmesh.jit import nogil_kernel
from playmesh.rules.base import ONE, POLICY, ROWS, Array, Shape
from playmesh_client._wire import BITS, COLUMNS, REST


def inputs(shape: Shape, rows: Array, moves: Array) -> dict[str, Array]:
    """With columns among them, the answer's policy is by slot."""
    if shape.lists:  # they are compact already
        return {ROWS: rows}
    tensors, width = {ROWS: rows}, math.prod(shape.board) // 8 if shape.board else 0
    if 7 * width >= WORTH_PACKING and _pack(
        np.ascontiguousarray(rows), bits := np.empty((len(rows), width), np.uint8)
    ):
        tensors = {ROWS + BITS: bits} | (
            {ROWS + REST: rows[:, 8 * width :]} if 8 * width < shape.features else {}
        )
    if 4 * shape.actions - 6 * moves.shape[1] >= WORTH_PICKING:
        tensors[POLICY + COLUMNS] = np.maximum(moves, 0)
    return tensors


@nogil_kernel
def _pack(rows: Array, bits: Array) -> bool:
    """Whether the leading bytes are all 0 or ONE."""
    flags, seen = np.uint64(0x0101010101010101), np.uint64(0)
    for index in range(len(rows)):
        for at, word in enumerate(rows[index, : 8 * bits.shape[1]].view(np.uint64)):
            seen |= word
            # The product gathers each byte's bit in the top byte, with the first byte's lowest.
            bits[index, at] = (word // np.uint64(ONE) & flags) * np.uint64(0x0102040810204080) >> np.uint64(
                56
            )
    return not seen & ~(flags * np.uint64(ONE))
