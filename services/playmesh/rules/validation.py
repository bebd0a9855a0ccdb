"""What playmesh demands of every game, whether or not `check-game` has been run."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from playmesh.errors import InputError
from playmesh.rules import extensions
from playmesh.rules.adapter import Adapter
from playmesh.rules.base import MAX_ACTIONS, MAX_FEATURES, MAX_LONGEST, MAX_SEATS, Game
from playmesh.rules.plain import (
    CompiledGame,
    PlainGame,
    WithActiveFeatures,
    WithChoices,
    WithClaims,
    WithEndingHint,
    WithMoveFeatures,
    WithPlainEvidence,
    WithPlainTargets,
    WithSetup,
    WithTerritory,
    WithTolerance,
)


def check(game: Game) -> None:
    features, view, actions, seats, board = game.shape
    if isinstance(game, Adapter) and game.feature_count and not view:  # it has active features alone
        view = math.prod(board or ())
        features += view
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
    for name, path in game.__declaration__.networks.items():
        if not isinstance(path, str):
            raise InputError(f'{game.name}: its network {name} must be given by name, as "module:Class"')
    if any(sorted(images) != list(range(actions)) for images in game.symmetries):
        raise InputError(f"{game.name}: each symmetry must list all {actions} actions, once each")
    for name, target in extensions.targets_of(game).items():
        if not (isinstance(name, str) and re.fullmatch("[a-z][a-z0-9_]*", name)) or name in (
            "policy",
            "value",
        ):
            raise InputError(f"{game.name}: a target cannot be named {name!r}; use lower-case letters and _")
        if not (
            isinstance(target, extensions.Target) and 1 <= target.size <= MAX_FEATURES and target.weight >= 0
        ):
            raise InputError(f"{game.name}: {name} must be a Target, with a size from 1 and a weight from 0")
        if len(target.symmetries) not in (0, len(game.symmetries)) or any(
            sorted(images) != list(range(target.size)) for images in target.symmetries
        ):
            raise InputError(f"{game.name}: for each symmetry, {name} must list its {target.size} numbers")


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
        if (
            base.__module__ == extensions.__name__
            and not issubclass(base, extensions.WithRecords)
            and issubclass(kind, PlainGame)
        ):
            twin = {extensions.WithEvidence: WithPlainEvidence, extensions.WithTargets: WithPlainTargets}
            hint = f"; use {twin[base].__name__}" if base in twin else ""
            raise InputError(f"{kind.__name__}: {base.__name__} is for a batched Game{hint}")
    for base in (
        WithActiveFeatures,
        WithMoveFeatures,
        WithChoices,
        WithClaims,
        WithEndingHint,
        WithPlainTargets,
        WithSetup,
        WithTerritory,
        WithTolerance,
    ):
        if issubclass(kind, base) and not issubclass(kind, PlainGame):
            raise InputError(f"{kind.__name__}: {base.__name__} is for a PlainGame or a CompiledGame")
    if issubclass(kind, WithPlainEvidence) and (
        issubclass(kind, CompiledGame) or not issubclass(kind, PlainGame)
    ):
        raise InputError(f"{kind.__name__}: WithPlainEvidence is for a PlainGame that is not compiled")
