"""The Go board: its geometry, its groups and its areas."""

from typing import NamedTuple, Self

import numpy as np

from playmesh.api import Array

EMPTY, BLACK, WHITE, EDGE = 0, 1, 2, 4  # the colours are bits
COLUMNS = "ABCDEFGHJKLMNOPQRST"
REACHED, QUEUE = 0, 1  # rows of the scratch space for finding groups


def vertex(point: int, size: int) -> str:
    return f"{COLUMNS[point % size]}{point // size + 1}"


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
    scratch = np.full((2, len(stones)), -1, np.int16)
    for first in range(len(neighbours)):
        if stones[first] != EMPTY and scratch[REACHED, first] < 0:
            _name_group(stones, neighbours, group, liberties, first, scratch)


def join_groups(stones: Array, neighbours: Array, group: Array, liberties: Array, point: int) -> None:
    """The same, from how they were before a stone was put there that captured nothing."""
    for side in range(4):
        near = neighbours[point, side]
        is_touched = stones[near] == BLACK + WHITE - stones[point]
        for earlier in range(side):  # a group loses the liberty only once
            other = neighbours[point, earlier]
            is_touched &= (stones[other] != stones[near]) | (group[other] != group[near])
        liberties[group[near]] -= is_touched
    _name_group(stones, neighbours, group, liberties, point, np.full((2, len(stones)), -1, np.int16))


def _name_group(
    stones: Array, neighbours: Array, group: Array, liberties: Array, start: int, scratch: Array
) -> None:
    scratch[QUEUE, 0], scratch[REACHED, start], done, size, free, first = start, start, 0, 1, 0, start
    while done < size:
        stone = int(scratch[QUEUE, done])
        for side in range(4):  # with no branches, since they would be guessed wrongly
            near = neighbours[stone, side]
            is_new, is_empty = scratch[REACHED, near] != start, stones[near] == EMPTY
            is_friend = stones[near] == stones[start]
            scratch[REACHED, near] = start if is_empty | is_friend else scratch[REACHED, near]
            scratch[QUEUE, size] = near
            free, size = free + int(is_new & is_empty), size + int(is_new & is_friend)
        done, first = done + 1, min(first, stone)
    for at in range(size):
        group[scratch[QUEUE, at]] = first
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
