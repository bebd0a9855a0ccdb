"""The contents of each row, column, long diagonal and 3x3 corner, as one active feature each.

Places that a turn or a flip of the board exchanges share their features, and so learn from each other.
"""

import numpy as np

from playmesh.api import Array, lowest_bit

_CELLS = np.arange(64).reshape(8, 8)
_TURNED = [np.rot90(_CELLS, turns) for turns in range(4)]
# For each shape: its places, and the order of its cells in the mirror.
_SHAPES = [
    *(([grid[row] for grid in _TURNED], np.arange(8)[::-1]) for row in range(4)),
    *(
        ([grid.diagonal(off) for grid in _TURNED[: 4 if off else 2]], np.arange(8 - off)[::-1])
        for off in range(5)
    ),
    ([grid[:3, :3].ravel() for grid in _TURNED], np.arange(9).reshape(3, 3).T.ravel()),
]
PLACES, LANES = sum(len(places) for places, _ in _SHAPES), 48  # the second is rounded up, for vectors


def _tables() -> tuple[Array, Array, Array]:
    """A place's code is its shape's first, plus its cells as digits: 0 if empty, 1 if the mover's, else 2."""
    digits, firsts = np.zeros((64, LANES), np.uint16), np.zeros(LANES, np.uint16)
    plainest, place, first = [], 0, 0  # for each code, the lesser of it and its mirror image's
    for places, mirror in _SHAPES:
        powers = 3 ** np.arange(len(mirror))
        for cells in places:
            digits[cells, place], firsts[place], place = powers, first, place + 1
        codes = np.arange(3 * powers[-1])
        plainest.append(first + np.minimum(codes, (codes[:, None] // powers % 3) @ powers[mirror]))
        first += len(codes)
    return digits, firsts, np.unique(np.concatenate(plainest), return_inverse=True)[1].astype(np.uint16)


DIGITS, FIRSTS, FEATURES = _tables()  # [cell, place], [place], [code]
COUNT = int(FEATURES.max()) + 1


def read(own: np.int64, other: np.int64, found: Array) -> None:
    """Into the first PLACES of `found`."""
    codes, discs = FIRSTS.copy(), own | other
    while discs:
        cell = lowest_bit(discs)
        digit, discs = np.uint16(1 + (other >> cell & 1)), discs ^ np.int64(1) << cell
        for place in range(LANES):
            codes[place] += digit * DIGITS[cell, place]
    for place in range(PLACES):
        found[place] = FEATURES[codes[place]]
