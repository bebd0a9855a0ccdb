"""The games that ship with playmesh. Importing this module compiles and loads none of them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from playmesh.errors import InputError, unknown

if TYPE_CHECKING:
    from playmesh.games.base import Game

# Each game's own defaults for the settings.
DEFAULTS: Mapping[str, Mapping[str, object]] = {
    "blob": {
        "network.name": "blob-towers",
        "search.worlds": 4,
        "search.simulations": 4,
        "search.candidates": 5,
    },
}


def check(players: int, cards: int) -> None:
    """Refuse settings that no game can be made from, before a run directory freezes them."""
    if players * cards > 52:
        raise InputError(
            f"game.players = {players} and game.cards = {cards} need more than the deck's 52 cards"
        )


def create(name: str, players: int, cards: int, mixed: bool) -> "Game":
    if name not in DEFAULTS:
        raise unknown("game", name, DEFAULTS)
    from playmesh.games.blob.game import Blob

    return Blob(players, cards, mixed)
