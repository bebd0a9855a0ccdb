"""Which bytes of a row stand for which of a game's features.

A feature with a few levels in whole 16ths takes a byte, and another if it can be negative. Any other takes
eight: its positive and its negative part, five finer digits, and a range. The view and the hidden features
each end in bytes that are 0 unless some feature's own cannot hold its value.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from playmesh.errors import InputError
from playmesh.rules.base import ONE, Array, Shape
from playmesh.rules.quantising import EXACT, LATER, LINEAR, NO_ROOM, SEGMENT, SPILL_BYTES, WIDE, Width

FAR = 8  # times its range from 0, for a feature that is shifted
WIDEST = 4  # what a rescaled feature's largest sample becomes, so that more stays in proportion
LEAST_RANGE = 0.25  # of a feature that is left as it is, unless bytes hold it exactly
FEW_LEVELS = 4  # a feature with more is taken for a quantity, which good play may take anywhere
FEW_CONSTANTS = 8  # more features than this that never varied are taken for rare flags


class Fit(NamedTuple):
    """The network gets (the feature - `offset`) x `scale`."""

    width: Width
    offset: float
    scale: float

    @classmethod
    def to(cls, values: Array, is_plane: bool) -> Self:
        """`values` are distinct, and in order. A feature that never varied may get the scale 0."""
        low, high, offset = values[0], values[-1], 0.0
        if low >= 0 and 0 < ONE * high <= LINEAR and (_are_exact(values) or high - low >= LEAST_RANGE):
            scale = 1.0
        elif low == high:
            return cls(1, float(low), 0)
        else:
            offset = low if min(abs(low), abs(high)) > FAR * (high - low) else 0.0
            sizes = abs(values[values != offset] - offset)
            scale = min(1 / sizes.min(), WIDEST / sizes.max())  # so that a flag becomes 1
        if not _are_exact((values - offset) * scale):
            if not (stepped := _in_whole_steps(values - offset, scale)):
                return cls(WIDE, float(offset), float(scale))
            scale = stepped
        elif len(values) > FEW_LEVELS and not is_plane:
            return cls(WIDE, float(offset), float(scale))
        return cls(2 if low < offset else 1, float(offset), float(scale))


def _are_exact(values: Array) -> bool:
    return bool((abs(ONE * values - np.rint(ONE * values)) <= EXACT * ONE * abs(values)).all())


def _in_whole_steps(values: Array, scale: float) -> float:
    """A scale near that one, at which a count over its limit, such as k / 13, fits a byte; or else 0."""
    step = np.diff(np.union1d(values, [0])).min()
    span = abs(values).max()
    steps = np.rint(span / step)
    fitted = float(max(np.rint(ONE * scale * step), 1) * steps / (ONE * span))
    return fitted if fitted * span <= WIDEST and _are_exact(values * fitted) else 0


class Layout(BaseModel):
    features: int  # as the game gives them
    # For each plane, whose cells share their units as they share a convolution's weights; then each other.
    fits: list[Fit]
    spills: bool  # not if the row is a board of flags alone

    @classmethod
    def fitting(cls, samples: Array, shape: Shape) -> Self:
        planes, cells = _board(shape)
        groups = [
            *np.split(samples[:, : planes * cells], planes or 1, 1)[:planes],
            *samples.T[planes * cells :],
        ]
        levels = [np.unique(group).astype(float) for group in groups]
        fits = [Fit.to(values, at < planes) for at, values in enumerate(levels)]
        # What random play did not show may be as faint as the rest.
        usual = max(float(np.median([fit.scale for fit in fits if fit.scale] or [1])), 1)
        fits = [fit._replace(scale=fit.scale or usual) for fit in fits]
        constants = [at for at in range(planes, len(fits)) if len(levels[at]) == 1]
        for at in constants if len(constants) <= FEW_CONSTANTS else ():
            fits[at] = fits[at]._replace(width=WIDE)
        is_flags = len(fits) == planes and all(
            len(values) == 1 + fit.width <= 3 for fit, values in zip(fits, levels, strict=True)
        )
        return cls(features=shape.features, fits=fits, spills=not is_flags)

    def _by_feature(self, shape: Shape) -> list[Fit]:
        planes, cells = _board(shape)
        if self.features != shape.features:
            raise InputError(f"it had {self.features} features, and now has {shape.features}")
        if len(self.fits) != shape.features - planes * (cells - 1):
            raise InputError(f"its board_shape is now {shape.board}, and was another")
        return [fit for at, fit in enumerate(self.fits) for _ in range(cells if at < planes else 1)]

    def scaled(self, features: Array, shape: Shape) -> Array:
        planes, cells = _board(shape)
        repeats = np.where(np.arange(len(self.fits)) < planes, cells, 1)
        _, offsets, scales = np.array(self.fits).repeat(repeats, axis=0).T
        scaled: Array = (features - offsets) * scales
        return scaled

    def arranged(self, shape: Shape) -> tuple[Shape, Array]:
        """The network's shape for a game of that `shape`, and the row's segments.

        The board, the rest of the view and the hidden features each have their first bytes in order, and then
        their further ones.
        """
        fits, (planes, cells) = self._by_feature(shape), _board(shape)
        bounds, segments, ends = (0, planes * cells, shape.view, shape.features), [], [0]
        for part in range(3):
            low, high = bounds[part : part + 2]
            extra = ends[-1] + high - low
            for source, count, (width, offset, scale) in _runs(fits[low:high], low):
                segments.append([source, count, width, ends[-1] + source - low, extra, LATER, offset, scale])
                extra += (width - 1) * count
            if segments and (part == 1 or (part == 2 and high > low)):
                segments[-1][5] = extra if self.spills else NO_ROOM
                extra += SPILL_BYTES * self.spills
            ends.append(extra)
        board = shape.board and (ends[1] // cells, *shape.board[1:])
        return shape._replace(features=ends[3], view=ends[2], board=board), np.array(
            [*map(tuple, segments)], SEGMENT
        )


def _board(shape: Shape) -> tuple[int, int]:
    """Its planes, and the cells of each."""
    return (shape.board[0], shape.board[1] * shape.board[2]) if shape.board else (0, 1)


def _runs(fits: list[Fit], source: int) -> Iterator[tuple[int, int, Fit]]:
    for fit, run in groupby(fits):
        yield source, (count := len([*run])), fit
        source += count
