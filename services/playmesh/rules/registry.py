"""Finds games by name. Importing this module compiles and loads none of them."""

import functools
import importlib.metadata
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from playmesh import plugins
from playmesh.errors import InputError, unknown
from playmesh.options import Declared

if TYPE_CHECKING:
    from playmesh.rules.base import Game

SHIPPED = {
    "blob": "playmesh.games.blob.game:Blob",
    "chess": "playmesh.games.chess.game:Chess",
    "connect_four": "playmesh.games.connect_four.game:ConnectFour",
    "go": "playmesh.games.go.game:Go",
    "othello": "playmesh.games.othello.game:Othello",
    "tic_tac_toe": "playmesh.games.tic_tac_toe.game:TicTacToe",
}
DEFAULT = "blob"

ENTRY_POINTS = "playmesh.games"
OPEN_SPIEL = "open_spiel:"
OPTIONS = "game.options."
MAX_NAME = 200
How = Literal["compiled", "checked", "uncompiled"]  # a CompiledGame is run; "checked" checks its indexes


def is_known(name: object) -> bool:
    if not isinstance(name, str) or len(name) > MAX_NAME:
        return False
    return (
        name in SHIPPED
        or name.startswith(OPEN_SPIEL)
        or bool(plugins.NAME.fullmatch(name))
        or name in _installed()
    )


def check_name(name: object) -> None:
    if not is_known(name):
        raise unknown("game.name", name, [*SHIPPED, *_installed(), "module:Class", "open_spiel:NAME"])


def _installed() -> dict[str, str]:
    return {point.name: point.value for point in importlib.metadata.entry_points(group=ENTRY_POINTS)}


def short_name(name: str) -> str:
    """What a game is called in folders, models and positions."""
    short = re.sub(r"[^a-z0-9]+", "_", name.partition(":")[2].lower() or name.lower()).strip("_") or "game"
    return f"open_spiel_{short}" if name.startswith(OPEN_SPIEL) and short in SHIPPED else short


def _class_of(name: str) -> Any:
    from playmesh.rules.base import Game
    from playmesh.rules.plain import PlainGame

    kind = plugins.load(name if ":" in name else SHIPPED.get(name) or _installed()[name])
    if not (isinstance(kind, type) and issubclass(kind, Game | PlainGame)):
        raise InputError(f"{name} is not a subclass of playmesh.api.PlainGame or playmesh.api.Game")
    return kind


def options_of(name: str) -> Declared:
    check_name(name)
    with plugins.blamed_on(f"game.name = {name!r}"):
        if name.startswith(OPEN_SPIEL):
            from playmesh.rules import open_spiel

            return Declared(name, OPTIONS, open_spiel.options_of(name.removeprefix(OPEN_SPIEL)))
        return Declared.by(_class_of(name), name, OPTIONS)


def create(name: str, options: Mapping[str, Any] = {}, how: How = "compiled") -> "Game":
    """In the game's own units: see `calibration`."""
    from playmesh.rules import validation

    declared = options_of(name)
    with plugins.blamed_on(f"game.name = {name!r}"), declared.given(options) as arguments:
        game = _built(name, arguments, how)
        game.name, vars(game)["__options__"] = short_name(name), declared.defaults() | arguments
        validation.check(game)
    validation.refuse_nan(game, name)
    return game


def options_in(game: "Game") -> Mapping[str, Any]:
    """That it was made with, the defaults included."""
    return getattr(game, "__options__", {})


def _built(name: str, arguments: Mapping[str, Any], how: How) -> "Game":
    from playmesh.rules import validation
    from playmesh.rules.plain import CompiledGame, PlainGame, WithPlainEvidence

    if name.startswith(OPEN_SPIEL):
        from playmesh.rules import open_spiel

        return open_spiel.load(name.removeprefix(OPEN_SPIEL), arguments)
    validation.check_extensions(kind := _class_of(name))
    if not issubclass(kind, PlainGame):
        game: Game = kind(**arguments)
        return game
    from playmesh.rules import batched
    from playmesh.rules.compiled.game import Compiled

    first = functools.partial(kind, **arguments)
    if issubclass(kind, CompiledGame) and how != "uncompiled":
        return Compiled(first, how == "checked")
    return (
        batched.BatchedWithEvidence(first) if issubclass(kind, WithPlainEvidence) else batched.Batched(first)
    )
