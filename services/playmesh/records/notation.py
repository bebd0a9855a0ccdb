"""The position notation: a setup, and actions by their names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from playmesh import plugins
from playmesh.errors import InputError, unknown
from playmesh.rules.adapter import Adapter
from playmesh.rules.base import CHANCE, OVER, Array, Game, States
from playmesh.rules.extensions import extensions_of
from playmesh.rules.legal_moves import LegalMoves
from playmesh.rules.moves import legal_moves_of
from playmesh.rules.plain import WithTolerance

KEYS = (
    "game",
    "setup",
    "actions",
    "id",
    "scores",
    "resigned",
    "names",
    "dead",
    "versions",
)  # the last six let a stored game be cut short and reused


def legal_by_name(game: Game, state: States) -> dict[str, int]:
    names = game.action_names(state)[0]
    return {names[action]: int(action) for action in np.flatnonzero(game.status(state).legal[0])}


def names_of(game: Game, states: States, actions: Array) -> list[str]:
    """Of one action in each state."""
    if isinstance(game, Adapter):
        return [state.action_name(a) for state, a in zip(game.objects(states), actions.tolist(), strict=True)]
    return [names[action] for names, action in zip(game.action_names(states), actions, strict=True)]


def every_name(game: Game, state: States) -> list[str]:
    """By action, legal or not. It is for a game whose names do not depend on the position."""
    if isinstance(game, Adapter):
        (one,) = game.objects(state)
        return [*map(one.action_name, range(game.shape.actions))]
    return game.action_names(state)[0]


def _tolerated(game: Game, state: States) -> dict[str, int]:
    if not (isinstance(game, Adapter) and game.status(state).mover[0] >= 0):
        return {}
    (one,) = game.objects(state)
    return {one.action_name(a): int(a) for a in one.tolerated()} if isinstance(one, WithTolerance) else {}


def is_accepted(game: Game, state: States, action: int) -> bool:
    """From outside."""
    is_legal = 0 <= action < game.shape.actions and game.status(state).legal[0, action]
    return bool(is_legal or action in _tolerated(game, state).values())


def _alike(name: str, actions: Mapping[str, int]) -> list[int]:
    return [action for known, action in actions.items() if known.strip().lower() == name.strip().lower()]


def action_named(game: Game, state: States, name: str) -> int:
    """Case and the space around a name count only where they tell two actions apart."""
    legal = legal_by_name(game, state)
    if name in legal:
        return legal[name]
    if len(loose := _alike(name, legal) or _alike(name, _tolerated(game, state))) == 1:
        return loose[0]
    raise InputError(f"{name!r:.40} is not one of {', '.join(legal):.300}" if legal else "the game is over")


def parse(game: Game, setup: Any, actions: Sequence[str]) -> States:
    """[1]: the state that a position from outside leads to. Raises InputError if there is none."""
    if parser := extensions_of(game).parser:
        with plugins.blamed_on("the position is not valid"):
            return parser.parse(setup, actions)
    if setup and type(game).from_setups is Game.from_setups:
        raise InputError(f"{game.name} has no setup")
    with plugins.blamed_on("the setup is not valid"):
        state = game.from_setups([setup])
    return after(game, state, actions)[0]


def after(game: Game, state: States, names: Sequence[str], earlier: int = 0) -> tuple[States, list[int]]:
    """With the actions' numbers. An error counts them from the `earlier` ones on."""
    actions = []
    for number, name in enumerate(names, earlier + 1):
        try:
            actions.append(action_named(game, state := unclaimed(game, state), name))
        except InputError as error:
            raise InputError(f"action {number}: {error}") from None
        state = game.step(state, np.array(actions[-1:]))
    return state, actions


def unclaimed(game: Game, state: States) -> States:
    """[1]: going on, if the game ended where people need not end it."""
    return game.unclaimed(state) if isinstance(game, Adapter) else state


def going_on(game: Game, states: States, has_more: Array) -> tuple[States, LegalMoves]:
    """Changes `states`: those whose games have more moves are `unclaimed`. With their legal moves."""
    legal_moves = legal_moves_of(game, states)
    for at in (ended := np.flatnonzero(has_more & (legal_moves.mover == OVER))):
        states[at : at + 1] = unclaimed(game, states[at : at + 1])
    return states, legal_moves_of(game, states) if len(ended) else legal_moves


def fill_unknown(game: Game, states: States, count: int, rng: Generator) -> States:
    """[n * count]: draws of whatever parsed positions left out."""
    return (
        parser.fill_unknown(states, count, rng)
        if (parser := extensions_of(game).parser)
        else states.repeat(count)
    )


def read_position(game: Game, position: Any) -> States:
    """[1]: the state of a JSON position from outside, in which a seat is to move."""
    return with_a_mover(game, parse(game, *parts_of(game, position)))


def parts_of(game: Game, position: Any) -> tuple[Any, Sequence[str]]:
    """Its setup and its actions."""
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
    return position.get("setup"), actions


def with_a_mover(game: Game, states: States) -> States:
    mover = game.status(states := unclaimed(game, states)).mover[0]
    if mover in (OVER, CHANCE):
        raise InputError("the game is over" if mover == OVER else "chance is to move, not a seat")
    return states
