"""Files of solved positions: on each line the moves, then the mover's outcome for every action."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from playmesh.errors import InputError
from playmesh.records.notation import read_position
from playmesh.rules.base import Array, Game, States

MAX_BYTES = 2**24
ILLEGAL = "-"
OUTCOMES = {"W": 1, "D": 0, "L": -1, ILLEGAL: -2}


class Solved(NamedTuple):
    states: States  # [n]
    outcomes: Array  # int [n, actions]: higher is better

    def errors(self, actions: Array) -> Array:
        """Whether another action has a better outcome."""
        wrong: Array = self.outcomes[np.arange(len(actions)), actions] < self.outcomes.max(axis=1)
        return wrong


def _read_line(game: Game, line: str) -> tuple[States, list[int]]:
    words, count = line.split(), game.shape.actions
    moves, outcomes = words[:-count], [word.upper() for word in words[-count:]]
    if len(outcomes) < count or not OUTCOMES.keys() >= set(outcomes):
        raise InputError(f"it must end with {count} outcomes, each one of {' '.join(OUTCOMES)}")
    # Names of one character need no spaces between them.
    joined = len(moves) == 1 and moves[0].isdigit() and count < 10
    state = read_position(game, {"actions": list(moves[0]) if joined else moves})
    if game.status(state).legal[0].tolist() != [outcome != ILLEGAL for outcome in outcomes]:
        raise InputError(f"{ILLEGAL} must mark the actions that are not legal, and no others")
    return state, [OUTCOMES[outcome] for outcome in outcomes]


def read(game: Game, source: Path) -> Solved:
    try:
        with source.open("rb") as file:
            return parse(game, file.read(MAX_BYTES + 1), source)
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from None


def parse(game: Game, data: bytes, source: Path) -> Solved:
    if len(data) > MAX_BYTES:
        raise InputError(f"{source} is over the limit of {MAX_BYTES >> 20} MiB")
    text = data.decode(json.detect_encoding(data), "replace")
    found = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            found += [_read_line(game, line)] if line.strip() else []
        except InputError as error:
            raise InputError(f"{source}, line {number}: {error}") from None
    if not found:
        raise InputError(f"{source} has no positions")
    states, outcomes = zip(*found, strict=True)
    return Solved(np.concatenate(states), np.array(outcomes))
