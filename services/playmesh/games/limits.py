"""What playmesh demands of every game, whether or not `check-game` has been run."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from playmesh.errors import InputError
from playmesh.games import extensions
from playmesh.games.adapter import Adapter
from playmesh.games.base import MAX_ACTIONS, MAX_FEATURES, MAX_LONGEST, MAX_SEATS, Game
from playmesh.games.plain import CompiledGame, PlainGame, WithPlainEvidence


def check(game: Game) -> None:
    features, view, actions, seats, board = game.shape
    if board is not None and len(board) != 3:
        raise InputError(f"{game.name}: its board's shape must be (planes, height, width), not {board!r}")
    for name, value, most in (
        ("features", features, MAX_FEATURES),
        ("view", view, features),
        ("actions", actions, MAX_ACTIONS),
        ("seats", seats, MAX_SEATS),
        ("longest", game.longest, MAX_LONGEST),
        ("board's size", math.prod(board) if board else 1, view),
    ):
        if not (isinstance(value, int | np.integer) and 1 <= value <= most):
            raise InputError(
                f"{game.name}: its {name} must be a whole number from 1 to {most}, not {value!r}"
            )
    for name, target in game.__declaration__.networks.items():
        if not isinstance(target, str):
            raise InputError(f'{game.name}: its network {name} must be given by name, as "module:Class"')
    if any(sorted(images) != list(range(actions)) for images in game.symmetries):
        raise InputError(f"{game.name}: each symmetry must list all {actions} actions, once each")


def refuse_nan(game: Game, name: str) -> None:
    """A NaN would pass through the search and the stored games, and be blamed on training."""
    for method, plain in (("scores", "scores"), ("values", "values"), ("chances", "chance_weight")):
        called = plain if isinstance(game, Adapter) else method
        setattr(game, method, _finite(getattr(game, method), f"{name}: {called}()"))


def _finite(method: Callable[[Any], Any], what: str) -> Callable[[Any], Any]:
    def checked(states: Any) -> Any:
        if not np.isfinite(numbers := method(states)).all():
            raise InputError(f"{what} gave numbers that are not finite: NaN or infinity")
        return numbers

    return checked


def check_extensions(kind: type) -> None:
    """One that does not fit would be ignored in silence."""
    for base in kind.__mro__:
        if base.__module__ == extensions.__name__ and issubclass(kind, PlainGame):
            hint = "; use WithPlainEvidence" * (base is extensions.WithEvidence)
            raise InputError(f"{kind.__name__}: {base.__name__} is for a batched Game{hint}")
    if issubclass(kind, WithPlainEvidence) and (
        issubclass(kind, CompiledGame) or not issubclass(kind, PlainGame)
    ):
        raise InputError(f"{kind.__name__}: WithPlainEvidence is for a PlainGame that is not compiled")
