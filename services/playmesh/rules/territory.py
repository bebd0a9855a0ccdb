"""`WithTerritory`, for arrays of states."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from playmesh.rules.adapter import Adapter
from playmesh.rules.base import Array, Game, States
from playmesh.rules.plain import WithTerritory

PASS = "pass"
PLAYOUTS = 64  # that settle a game
WORTH_A_TRY = 0.35  # the chance of winning a cell. A neutral one that either side can take has a half.


class Settlement(NamedTuple):
    dead: dict[str, int]  # the seat of each such piece, by its cell
    scores: list[float]  # by seat, without them
    may_gain: tuple[bool, bool]  # by seat: whether playing on might win it another cell


def has_territory(game: Game) -> bool:
    return isinstance(game, Adapter) and isinstance(game.first, WithTerritory)


def _each(game: Game, states: States) -> list[Any]:
    return [*cast(Adapter, game).objects(states)]


def _changed(game: Game, states: States, change: Callable[[WithTerritory], None]) -> States:
    for one in (copies := _each(game, states)):
        change(one)
    return np.concatenate([*map(cast(Adapter, game).state_of, copies)], dtype=states.dtype)


def cells(game: Game) -> list[str]:
    first: Any = cast(Adapter, game).first
    return [*map(first.action_name, range(np.size(first.occupants())))]


def pieces(game: Game, state: States) -> dict[str, int]:
    """The seat of each, by its cell's name."""
    signs = np.ravel(_each(game, state)[0].occupants())
    return {name: int(sign < 0) for name, sign in zip(cells(game), signs, strict=True) if sign}


def ownership(game: Game, states: States) -> Array:
    """[n, cells]"""
    return np.array([np.ravel(one.ownership()) for one in _each(game, states)])


def to_play_out(game: Game, states: States) -> States:
    return _changed(game, states, lambda one: one.play_out())


def settled(game: Game, state: States, ends: Array) -> Settlement:
    """`ends` is [playouts, cells] of ownership. Their mean will do, though a seki then seems open."""
    cleared = _changed(game, state, lambda one: one.remove_dead(ends.mean(axis=0)))
    alive, (area,) = pieces(game, cleared), ownership(game, cleared)
    shares = [ends == sign if len(ends) > 1 else (1 + sign * ends) / 2 for sign in (1, -1)]
    first, second = (
        bool((share.mean(axis=0)[area != sign] > WORTH_A_TRY).any())
        for sign, share in zip((1, -1), shares, strict=True)
    )
    dead = {name: seat for name, seat in pieces(game, state).items() if name not in alive}
    return Settlement(dead, game.scores(cleared)[0].tolist(), (first, second))
