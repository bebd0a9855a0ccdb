"""The Go board: its geometry, its groups and its areas."""

from typing import NamedTuple, Self

import numpy as np

from playmesh.api import Array

EMPTY, BLACK, WHITE, EDGE = 0, 1, 2, 4  # the colours are bits
COLUMNS = "ABCDEFGHJKLMNOPQRST"


class Geometry(NamedTuple):
    """The point after the last stands for all that is off the board."""

    neighbours: Array  # [points, 4]
    diagonals: Array  # [points, 4]
    images: Array  # [8, points + 1]: under each symmetry, the identity first
    frames: Array  # [8, 8]: the symmetry that undoes the second, and then does the first
    keys: Array  # [3, points]: for Zobrist hashes, by colour

    @classmethod
    def of(cls, size: int) -> Self:
        grid = np.arange(size * size, dtype=np.int16).reshape(size, size)
        padded = np.pad(grid, 1, constant_values=size * size)

        def shifted(*steps: tuple[int, int]) -> Array:
            return np.stack(
                [padded[up : up + size, right : right + size].ravel() for up, right in steps], axis=1
            )

        turned = [np.rot90(side, turns).ravel() for side in (grid, grid.T) for turns in range(4)]
        images = np.pad(turned, ((0, 0), (0, 1)), constant_values=size * size)
        frames = [[(images[:, then] == first).all(axis=1).argmax() for then in images] for first in images]
        keys = np.random.default_rng(0).integers(2**63, size=(3, size * size))
        return cls(
            shifted((0, 1), (1, 0), (1, 2), (2, 1)),
            shifted((0, 0), (0, 2), (2, 0), (2, 2)),
            images,
            np.array(frames),
            keys,
        )


def find_groups(stones: Array, neighbours: Array, group: Array, liberties: Array) -> None:
    """Fills the last two."""
    points = len(neighbours)
    reached, queue = np.full(points + 1, -1, np.int16), np.empty(points, np.int16)
    for first in range(points):
        if stones[first] == EMPTY or reached[first] >= 0:
            continue
        queue[0], reached[first], done, size, free = first, first, 0, 1, 0
        while done < size:
            group[queue[done]] = first
            for side in range(4):
                near = neighbours[queue[done], side]
                if reached[near] != first and (stones[near] == EMPTY or stones[near] == stones[first]):
                    reached[near] = first
                    if stones[near] == EMPTY:
                        free += 1
                    else:
                        queue[size] = near
                        size += 1
            done += 1
        liberties[first] = free


def owners(stones: Array, neighbours: Array) -> Array:
    """[points]: a stone's colour; and for an empty point, the one colour that it reaches, or EMPTY."""
    points = len(neighbours)
    area, queue = stones[:points].copy(), np.empty(points, np.int16)
    reached = np.zeros(points + 1, np.bool_)
    for first in range(points):
        if stones[first] != EMPTY or reached[first]:
            continue
        queue[0], reached[first], done, size, border = first, True, 0, 1, 0
        while done < size:
            for side in range(4):
                near = neighbours[queue[done], side]
                border |= stones[near] & (BLACK | WHITE)
                if stones[near] == EMPTY and not reached[near]:
                    queue[size], reached[near] = near, True
                    size += 1
            done += 1
        for point in queue[:size]:
            area[point] = EMPTY if border == BLACK | WHITE else border
    return area
