"""The position notation: a setup, and actions by their names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from playmesh import plugins
from playmesh.errors import InputError, unknown
from playmesh.games.base import CHANCE, OVER, Game, States
from playmesh.games.extensions import WithParser

KEYS = (
    "game",
    "setup",
    "actions",
    "id",
    "scores",
    "resigned",
)  # the last three let a stored game be cut short and reused


def legal_by_name(game: Game, state: States) -> dict[str, int]:
    names = game.action_names(state)[0]
    return {names[action]: int(action) for action in np.flatnonzero(game.status(state).legal[0])}


def action_named(game: Game, state: States, name: str) -> int:
    """Case and the space around a name count only where they tell two actions apart."""
    legal = legal_by_name(game, state)
    loose = [action for known, action in legal.items() if known.strip().lower() == name.strip().lower()]
    if name in legal or len(loose) == 1:
        return legal[name] if name in legal else loose[0]
    raise InputError(f"{name!r:.40} is not one of {', '.join(legal):.300}" if legal else "the game is over")


def parse(game: Game, setup: Any, actions: Sequence[str]) -> States:
    """[1]: the state that a position from outside leads to. Raises InputError if there is none."""
    if isinstance(game, WithParser):
        with plugins.blamed_on("the position is not valid"):
            return game.parse(setup, actions)
    if setup and type(game).from_setups is Game.from_setups:
        raise InputError(f"{game.name} has no setup")
    with plugins.blamed_on("the setup is not valid"):
        state = game.from_setups([setup])
    for number, name in enumerate(actions, 1):
        try:
            state = game.step(state, np.array([action_named(game, state, name)]))
        except InputError as error:
            raise InputError(f"action {number}: {error}") from None
    return state


def fill_unknown(game: Game, states: States, count: int, rng: Generator) -> States:
    """[n * count]: draws of whatever parsed positions left out."""
    return game.fill_unknown(states, count, rng) if isinstance(game, WithParser) else states.repeat(count)


def read_position(game: Game, position: Any) -> States:
    """[1]: the state of a JSON position from outside, in which a seat is to move."""
    if not isinstance(position, Mapping):
        raise InputError("a position is a JSON object with the keys game, setup and actions")
    for key in position:
        if key not in KEYS:
            raise unknown("key", str(key)[:40], KEYS)
    if position.get("game", game.name) != game.name:
        raise InputError(f"the position is from {position['game']!r:.40}, but this run plays {game.name}")
    actions = position.get("actions", [])
    if not isinstance(actions, list | tuple) or not all(isinstance(action, str) for action in actions):
        raise InputError("actions must be a list of strings")
    states = parse(game, position.get("setup"), actions)
    mover = game.status(states).mover[0]
    if mover in (OVER, CHANCE):
        raise InputError("the game is over" if mover == OVER else "chance is to move, not a seat")
    return states
