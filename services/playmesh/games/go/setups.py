"""Where a game of Go may start: its komi, its stones, and who moves first."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh.api import Array, InputError
from playmesh.games.go.board import BLACK, WHITE, vertex

KEYS = ("komi", "handicap", "black", "white", "mover")
COLOURS = {"black": BLACK, "white": WHITE}
MOST_KOMI = 400
# In self-play. Usually the komi is near the run's own; now and then its deviation is the board's size.
USUAL_SPREAD, WIDE_SHARE, HANDICAP_SHARE = 1.5, 0.25, 0.08
STONE_WORTH = 13  # points, for each stone of a handicap after the first


class Setup(NamedTuple):
    komi: float
    stones: Array  # by point
    mover: int  # a seat


def handicap_points(count: int, size: int) -> list[int]:
    """As section 4.1.1 of the Go Text Protocol places them. Empty if it has no place for so many."""
    low = 3 if size >= 13 else 2
    high, middle = size - 1 - low, size // 2
    if not 2 <= count <= (0 if size < 7 else 9 if size % 2 and size > 7 else 4):
        return []
    corners = [(low, low), (high, high), (high, low), (low, high)]
    sides = [(middle, low), (middle, high), (low, middle), (high, middle)]
    has_centre = count > 4 and count % 2
    points = [*corners, *sides][: count - has_centre] + [(middle, middle)] * has_centre
    return [size * row + column for row, column in points]


def read(setup: Mapping[str, Any], size: int, usual_komi: float) -> Setup:
    if wrong := [key for key in setup if key not in KEYS]:
        raise InputError(f"a setup of Go has no key {wrong[0]!r:.40}; it takes {', '.join(KEYS)}")
    given = {key: value for key, value in setup.items() if value is not None}
    komi, handicap = given.get("komi", usual_komi), given.get("handicap", 0)
    if isinstance(komi, bool) or not isinstance(komi, int | float) or not abs(komi) <= MOST_KOMI:
        raise InputError(f"the komi must be a number from -{MOST_KOMI} to {MOST_KOMI}, not {komi!r:.40}")
    if type(handicap) is not int or (handicap and not handicap_points(handicap, size)):
        raise InputError(f"a board of size {size} has no fixed handicap of {handicap!r:.40} stones")
    if (mover := str(given.get("mover", "white" if handicap else "black")).lower()) not in COLOURS:
        raise InputError(f"the mover must be black or white, not {mover!r:.40}")
    stones = np.zeros(size * size, np.int8)
    stones[handicap_points(handicap, size)] = BLACK
    for name, colour in COLOURS.items():
        for point in _points(given.get(name, []), name, size):
            if stones[point]:
                raise InputError(f"the setup puts two stones on {vertex(point, size)}")
            stones[point] = colour
    return Setup(float(komi), stones, COLOURS[mover] - BLACK)


def _points(names: Any, key: str, size: int) -> list[int]:
    if not isinstance(names, list | tuple):
        raise InputError(f'{key} must be a list of points, such as ["C3"], not {names!r:.40}')
    known = {vertex(point, size): point for point in range(size * size if names else 0)}
    if wrong := [name for name in names if str(name).strip().upper() not in known]:
        raise InputError(f"{wrong[0]!r:.40} is not a point on a board of size {size}")
    return [known[name.strip().upper()] for name in names]


def written(stones: Array, mover: int, size: int) -> dict[str, Any]:
    """The inverse of `read`, without the komi and whatever is as usual."""
    lists = {name: [vertex(int(p), size) for p in np.flatnonzero(stones == c)] for name, c in COLOURS.items()}
    return {key: value for key, value in {**lists, "mover": "white" * mover}.items() if value}


def drawn(size: int, usual_komi: float, rng: Generator) -> dict[str, Any]:
    setup, spread = dict[str, Any](), size if rng.random() < WIDE_SHARE else USUAL_SPREAD
    if rng.random() < HANDICAP_SHARE:
        count, inner = int(rng.integers(2, max(size // 2, 2) + 1)), np.arange(size * size).reshape(size, size)
        margin = 1 + (size > 6)  # people place a free handicap on the third line or above
        free = rng.choice(inner[margin:-margin, margin:-margin].ravel(), count, replace=False).tolist()
        points = (rng.random() < 0.5 and handicap_points(count, size)) or free
        setup = {"black": [vertex(point, size) for point in sorted(points)], "mover": "white"}
        usual_komi, spread = usual_komi + STONE_WORTH * (count - 1), size
    komi = round(2 * (usual_komi + spread * float(rng.standard_normal()))) / 2
    return {"komi": min(max(komi, -MOST_KOMI), MOST_KOMI), **setup}
