"""The position notation's outer form, which is the same for every game."""

from typing import Any

from playmesh.errors import InputError, unknown
from playmesh.games.base import CHANCE, OVER, Game, States

KEYS = ("game", "setup", "actions", "id", "scores")  # the last two let a stored game be cut short and reused


def read_position(game: Game, position: Any) -> States:
    """[1]: the state of a JSON position from outside, in which a seat is to move."""
    if not isinstance(position, dict):
        raise InputError("a position is a JSON object with the keys game, setup and actions")
    for key in position:
        if key not in KEYS:
            raise unknown("key", key[:40], KEYS)
    if position.get("game", game.name) != game.name:
        raise InputError(f"the position is from {position['game']!r:.40}, but this run plays {game.name}")
    actions = position.get("actions", [])
    if not isinstance(actions, list) or not all(isinstance(action, str) for action in actions):
        raise InputError("actions must be a list of strings")
    states = game.parse(position.get("setup"), actions)
    mover = game.status(states).mover[0]
    if mover in (OVER, CHANCE):
        raise InputError("the game is over" if mover == OVER else "chance is to move, not a seat")
    return states
