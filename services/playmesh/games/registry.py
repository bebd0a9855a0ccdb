"""Finds games by name. Importing this module compiles and loads none of them."""

import functools
import importlib.metadata
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from playmesh import plugins
from playmesh.errors import InputError, unknown
from playmesh.options import Declared

if TYPE_CHECKING:
    from playmesh.games.base import Game

SHIPPED = {
    "blob": "playmesh.games.blob.game:Blob",
    "connect_four": "playmesh.games.connect_four.game:ConnectFour",
    "othello": "playmesh.games.othello.game:Othello",
    "tic_tac_toe": "playmesh.games.tic_tac_toe.game:TicTacToe",
}
DEFAULT = "blob"

ENTRY_POINTS = "playmesh.games"
OPEN_SPIEL = "open_spiel:"
OPTIONS = "game.options."
MAX_NAME = 200


def check_name(name: object) -> None:
    if not (
        isinstance(name, str)
        and len(name) <= MAX_NAME
        and (
            name in SHIPPED
            or name.startswith(OPEN_SPIEL)
            or plugins.NAME.fullmatch(name)
            or name in _installed()
        )
    ):
        raise unknown("game.name", name, [*SHIPPED, *_installed(), "module:Class", "open_spiel:NAME"])


def _installed() -> dict[str, str]:
    return {point.name: point.value for point in importlib.metadata.entry_points(group=ENTRY_POINTS)}


def short_name(name: str) -> str:
    """What a game is called in folders, models and positions."""
    short = re.sub(r"[^a-z0-9]+", "_", name.partition(":")[2].lower() or name.lower()).strip("_") or "game"
    return f"open_spiel_{short}" if name.startswith(OPEN_SPIEL) and short in SHIPPED else short


def _class_of(name: str) -> Any:
    from playmesh.games.base import Game
    from playmesh.games.plain import PlainGame

    kind = plugins.load(name if ":" in name else SHIPPED.get(name) or _installed()[name])
    if not (isinstance(kind, type) and issubclass(kind, Game | PlainGame)):
        raise InputError(f"{name} is not a subclass of playmesh.api.PlainGame or playmesh.api.Game")
    return kind


def options_of(name: str) -> Declared:
    check_name(name)
    with plugins.blamed_on(f"game.name = {name!r}"):
        if name.startswith(OPEN_SPIEL):
            from playmesh.games import open_spiel

            return Declared(name, OPTIONS, open_spiel.options_of(name.removeprefix(OPEN_SPIEL)))
        return Declared.by(_class_of(name), name, OPTIONS)


def create(name: str, options: Mapping[str, Any] = {}) -> "Game":
    from playmesh.games import limits, open_spiel, plain

    arguments = options_of(name).arguments(options)
    with plugins.blamed_on(f"game.name = {name!r}"):
        if name.startswith(OPEN_SPIEL):
            game: Game = plain.Batched(open_spiel.load(name.removeprefix(OPEN_SPIEL), arguments))
        elif issubclass(kind := _class_of(name), plain.PlainGame):
            adapter = (
                plain.BatchedWithEvidence if issubclass(kind, plain.WithPlainEvidence) else plain.Batched
            )
            game = adapter(functools.partial(kind, **arguments))
        else:
            game = kind(**arguments)
        game.name = short_name(name)
        limits.check(game)
    limits.refuse_nan(game, name)
    return game
