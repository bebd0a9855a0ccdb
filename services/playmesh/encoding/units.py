"""Takes a game's features and values from its own units into the network's."""

import logging
import math
from typing import Self

import numpy as np
from pydantic import BaseModel

from playmesh.encoding.layout import Layout
from playmesh.errors import InputError, OutOfRange
from playmesh.rules.base import ONE, Array, Game, Lists, Shape, States
from playmesh.rules.quantising import FORMAT_2_BYTE, Quantiser

log = logging.getLogger(__name__)

COMMON = 0.1  # the share of games that must reach an extreme value for it to be taken as a bound


class FeatureUnits(BaseModel):
    """Format 2's rows: byte j is 16 x (feature `sources[j]` - `offsets[j]`) x `scales[j]`, within 0 to 255.

    A feature that can be negative gets two bytes, with opposite scales.
    """

    sources: list[int]
    offsets: list[float]
    scales: list[float]
    soft: list[bool]  # whether the byte is logarithmic from 128 on, and so has room for almost anything
    view: int
    planes: int  # of the board, if there is one

    def quantiser(self) -> Quantiser:
        columns = self.sources, self.offsets, ONE * np.array(self.scales, np.float32), self.soft
        return Quantiser(bytes=np.array([*zip(*columns, strict=True)], FORMAT_2_BYTE))

    def resized(self, then: Shape, now: Shape) -> Self:
        assert then.board and now.board
        old, new = (math.prod(board[1:]) for board in (then.board, now.board))
        on_board = self.planes * old
        alike = [*np.arange(0, on_board, old).repeat(new), *range(on_board, len(self.sources))]
        sources = [first // old * new + cell for first in self.sources[:on_board:old] for cell in range(new)]
        sources += [source + now.features - then.features for source in self.sources[on_board:]]
        columns = {name: [getattr(self, name)[at] for at in alike] for name in ("offsets", "scales", "soft")}
        return self.model_copy(update={**columns, "sources": sources, "view": len(sources)})

    def applied_to(self, shape: Shape) -> Shape:
        if set(self.sources) != set(range(shape.features)) or not (
            len(self.sources) == len(self.offsets) == len(self.scales) == len(self.soft)
        ):
            raise InputError(f"it had {max(self.sources) + 1} features, and now has {shape.features}")
        board = shape.board and (self.planes, *shape.board[1:])
        return shape._replace(features=len(self.sources), view=self.view, board=board)


class ValueUnits(BaseModel):
    """The network's value is (the game's - `centre`) x `scale`."""

    centre: float = 0
    scale: float = 1
    soft: bool = False  # beyond a half it is compressed, so that it never reaches 1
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
        # A lone player's points have no natural bound, however few random play gets.
        if values.shape[1] > 1 and (size == 0 or (0.5 if is_bounded else 0.1) <= size <= 1):
            units = cls()
        else:  # good play may well go beyond what random play has shown
            reach = (high - low) or size or 1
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
    layout: Layout | None = None  # of a game that gives features, and not bytes
    lists: Lists | None = None  # of one that has active features or move features, if the network reads them
    lossless: bool = False  # from format 3 on
    features: FeatureUnits | None = None
    values: ValueUnits = ValueUnits()
    other_views: bool = False  # whether the rows of OpenSpiel's games have them, as they do not in format 1

    def resized(self, then: Shape, now: Shape, measured: Self) -> Self:
        """The same units for each plane, on a board of another size. `measured` are that board's own."""
        return self.model_copy(
            update={
                "layout": self.layout and self.layout.model_copy(update={"features": now.features}),
                "features": self.features and self.features.resized(then, now),
                "lists": self.lists and measured.lists,
                "values": measured.values,
            }
        )


def value_units(game: Game) -> ValueUnits:
    return getattr(game, "__value_units__", ValueUnits())


def rescale_values(game: Game, units: ValueUnits, lossless: bool) -> None:
    """From now on, `game.values` gives the network's. An older run clips them, as it always has."""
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
            warned = not lossless
            low, high = units.to_game(np.array([-1, 1]))
            fault = (
                f"{game.name} has a value outside {low:.4g} to {high:.4g}, the range that the run began "
                "with. Scale values() so that all lie within that, and start a new run with --init-from"
            )
            if lossless:
                raise OutOfRange(fault)
            log.warning("%s. Meanwhile it is clipped", fault)
        return np.asarray(numbers.clip(-1, 1))

    vars(game).update(values=values, __value_units__=units, __draw__=units.draw)
