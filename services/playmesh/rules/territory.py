"""`WithTerritory`, for arrays of states."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from playmesh.rules.adapter import Adapter
from playmesh.rules.base import Array, Game, States
from playmesh.rules.plain import WithTerritory

PASS = "pass"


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


def without_dead(game: Game, state: States, expected: Array) -> States:
    return _changed(game, state, lambda one: one.remove_dead(expected))
