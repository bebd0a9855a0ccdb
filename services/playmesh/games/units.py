"""Takes a game's features and values from its own units into the network's."""

import logging
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from playmesh.errors import InputError
from playmesh.games.base import ONE, Array, Game, Shape, States

log = logging.getLogger(__name__)

MOST = 255 / ONE  # that a byte can stand for
FAR = 8  # times its range from 0, for a feature that is shifted
WIDEST = 4  # what a rescaled feature's largest sample becomes, so that twice as much stays in proportion
LEAST_RANGE = 0.25  # of a feature that is left as it is, unless bytes hold it exactly
COMMON = 0.1  # the share of games that must reach an extreme value for it to be taken as a bound


class FeatureUnits(BaseModel):
    """Byte j of a row is ONE x (feature `sources[j]` - `offsets[j]`) x `scales[j]`, kept within 0 to 255.

    A feature that can be negative gets two bytes, with opposite scales.
    """

    sources: list[int]
    offsets: list[float]
    scales: list[float]
    soft: list[bool]  # whether the byte is logarithmic from 128 on, and so has room for almost anything
    view: int
    planes: int  # of the board, if there is one

    @classmethod
    def fitting(cls, samples: Array, shape: Shape) -> Self | None:
        """None if bytes hold the features well as they are."""
        planes, cells = (shape.board[0], shape.board[1] * shape.board[2]) if shape.board else (0, 1)
        # A plane's cells share their units, as they share a convolution's weights.
        groups = [range(at, at + cells) for at in range(0, planes * cells, cells)]
        groups += [range(at, at + 1) for at in range(planes * cells, shape.features)]
        fits = [_Fit.to(np.unique(samples[:, group.start : group.stop])) for group in groups]
        if all(fit.is_kept or fit == _Fit(0, None) for fit in fits):
            return None
        # What random play did not show may be as faint as the rest. If it is large, its byte bends.
        usual = max(float(np.median([fit.scale for fit in fits if fit.scale] or [1])), 1)
        any_signed = any(fit.signed for fit in fits)
        columns: list[tuple[int, float, float, bool]] = []
        ends = []
        for low, high in ((0, planes * cells), (planes * cells, shape.view), (shape.view, shape.features)):
            part = [
                (group, fit) for group, fit in zip(groups, fits, strict=True) if low <= group.start < high
            ]
            for sign in (1, -1):
                for group, fit in part:
                    if sign > 0 or fit.signed or (any_signed and not fit.is_flag):
                        columns += [
                            (source, fit.offset, sign * (fit.scale or usual), not fit.is_kept)
                            for source in group
                        ]
            ends.append(len(columns))
        sources, offsets, scales, soft = map(list, zip(*columns, strict=True))
        return cls(
            sources=sources, offsets=offsets, scales=scales, soft=soft, view=ends[1], planes=ends[0] // cells
        )

    def applied_to(self, shape: Shape) -> Shape:
        board = shape.board and (self.planes, *shape.board[1:])
        return shape._replace(features=len(self.sources), view=self.view, board=board)


class _Fit(NamedTuple):
    offset: float
    scale: float | None  # None for a feature that never varied
    signed: bool = False
    is_flag: bool = False
    is_kept: bool = False  # as it is

    @classmethod
    def to(cls, values: Array) -> Self:
        """`values` are distinct, and in order."""
        low, high = float(values[0]), float(values[-1])
        is_exact = bool((ONE * values % 1 == 0).all())
        if low >= 0 and high <= MOST and high and (low == high or is_exact or high - low >= LEAST_RANGE):
            return cls(0, 1, is_flag=len(values) == 2, is_kept=True)
        if low == high:
            return cls(low, None)
        is_far = min(abs(low), abs(high)) > FAR * (high - low)
        offset = low if is_far else 0.0
        sizes = abs(values[values != offset].astype(float) - offset)
        scale = min(1 / sizes.min(), WIDEST / sizes.max())  # so that a flag becomes 1
        is_flag = len(values) == 2
        return cls(offset, float(scale), not is_flag if is_far else low < 0, is_flag)


class ValueUnits(BaseModel):
    """The network's value is (the game's - `centre`) x `scale`."""

    centre: float = 0
    scale: float = 1
    soft: bool = False  # beyond a half, it bends so as never to reach 1
    draw: float = 0  # the network's value for a game that stalls

    @classmethod
    def fitting(cls, values: Array, seated: Array) -> Self:
        """Both are [games, seats]."""
        if not len(values):
            return cls()
        seen = values[seated].astype(float)
        low, high = seen.min(), seen.max()
        size, shares = max(-low, high), [((values == end) & seated).any(axis=1).mean() for end in (low, high)]
        # Wins, draws and losses. Margins have more levels, and may grow with skill.
        is_bounded = values.shape[1] > 1 and 1 < len(np.unique(seen)) <= 3 and min(shares) >= COMMON
        if size == 0 or (0.5 if is_bounded else 0.1) <= size <= 1:
            units = cls()
        else:  # good play may well go beyond what random play has shown
            reach = (high - low) or size
            units = cls(centre=(low + high) / 2, scale=(2 if is_bounded else 1) / reach, soft=not is_bounded)
        units.draw = round(float(units.to_network(seen).mean()), 3)
        return units

    def to_network(self, values: Array) -> Array:
        scaled = (values.astype(float) - self.centre) * self.scale
        bent = np.sign(scaled) * (1 - 0.25 / np.maximum(abs(scaled), 0.5))
        return np.asarray(np.where(self.soft & (abs(scaled) > 0.5), bent, scaled), np.float32)

    def to_game(self, values: Array) -> Array:
        straight = np.sign(values) * 0.25 / np.maximum(1 - abs(values), 1e-6)
        own: Array = np.where(self.soft & (abs(values) > 0.5), straight, values) / self.scale + self.centre
        return own


class Units(BaseModel):
    features: FeatureUnits | None = None
    values: ValueUnits = ValueUnits()
    other_views: bool = False  # whether the rows of OpenSpiel's games have them, as they do not in format 1


def value_units(game: Game) -> ValueUnits:
    return getattr(game, "__value_units__", ValueUnits())


def rescale_values(game: Game, units: ValueUnits) -> None:
    """From now on, `game.values` gives the network's."""
    own, is_same, warned = game.values, (units.centre, units.scale, units.soft) == (0, 1, False), False

    def values(states: States) -> Array:
        nonlocal warned
        numbers = own(states)
        if not is_same:
            seated = np.arange(game.shape.seats) < game.status(states).players[:, None]
            numbers = units.to_network(numbers) * seated
        if (size := abs(numbers).max(initial=0)) <= 1:
            return numbers
        if not np.isfinite(size):
            raise InputError(f"{game.name}: values() gave numbers that are not finite: NaN or infinity")
        if size > 1.001 and not warned:
            warned = True
            low, high = units.to_game(np.array([-1, 1]))
            log.warning(
                "%s has a value outside %.4g to %.4g, the range that the run began with, so it is clipped. "
                "For a new run, make that range lie within -1 to 1, and random play reach 0.5",
                game.name,
                low,
                high,
            )
        return np.asarray(numbers.clip(-1, 1))

    vars(game).update(values=values, __value_units__=units)
