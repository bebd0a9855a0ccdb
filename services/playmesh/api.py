"""The names for writing your own game or network. Every other module of this package is private."""

from playmesh.games.base import CHANCE, ONE, OVER, Game, Shape, Status
from playmesh.games.plain import PlainGame

__all__ = ["CHANCE", "ONE", "OVER", "Game", "PlainGame", "Shape", "Status"]
