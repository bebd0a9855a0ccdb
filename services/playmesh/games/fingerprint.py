"""A few games with checksums of their rows, by which a changed encoding is noticed."""

import zlib
from typing import Any

import numpy as np

from playmesh.games.base import OVER, Game, States
from playmesh.games.moves import random_actions, turns_of
from playmesh.games.units import value_units

GAMES = 8
MOVES = 100


def _checksum(game: Game, state: States) -> int:
    return zlib.crc32(game.encode(state).tobytes()) if game.status(state).mover[0] >= 0 else 0


def _declared(game: Game) -> dict[str, int]:
    return {"encoding": game.encoding, **{name: getattr(game.shape, name) for name in game.shape._fields[:4]}}


def _value_units(game: Game) -> dict[str, Any]:
    return value_units(game).model_dump(exclude={"draw"})


def take(game: Game) -> dict[str, Any]:
    """As JSON. The games are kept, so that nothing depends on how random numbers are drawn."""
    rng, games = np.random.default_rng(0), []
    for _ in range(GAMES):
        state, moves = game.start(1, rng), list[tuple[int, int]]()
        games.append({"setup": game.setups(state)[0], "moves": moves})
        while len(moves) < MOVES and game.status(state).mover[0] != OVER:
            action = random_actions(game, state, rng)
            moves.append((_checksum(game, state), int(action[0])))
            state = game.step(state, action)
    return {**_declared(game), "values": _value_units(game), "games": games}


def change(game: Game, taken: dict[str, Any]) -> str | None:
    """How the game differs from the one that `taken` came from."""
    for name, value in _declared(game).items():
        if taken[name] != value:
            return f"its {name} was {taken[name]}, and is now {value}"
    if taken.get("values", _value_units(game)) != _value_units(game):
        return (
            "its values are now scaled otherwise, so calibration.json is not the one that the run began with"
        )
    for played in taken["games"]:
        state = game.from_setups([played["setup"]])
        for checksum, action in played["moves"]:
            if _checksum(game, state) != checksum:
                return "it now gives the network other numbers for the same position"
            if action not in turns_of(game, state).moves[0]:
                return "a move that was legal, or among its choices, no longer is"
            state = game.step(state, np.array([action]))
    return None
