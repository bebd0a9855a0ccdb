"""The loops around one state's methods. They are compiled afresh for each game: see `compiler`."""

from typing import Any

import numba
import numpy as np
from numba import literal_unroll
from numba.extending import overload
from numpy.random import Generator

from playmesh.jit import kernel
from playmesh.rules.base import OVER, Array, States
from playmesh.rules.legal_moves import NO_ACTION, insert
from playmesh.rules.quantising import quantise

as_state: Any = None  # from a record to a value that has the game's methods; each game has its own
has_choices = has_may_end = False  # and its own of these


def put(out: Array, numbers: Any) -> None:
    """Fills `out` from a tuple, a list or an array of as many numbers."""
    raise NotImplementedError


def _put(out: Any, numbers: Any) -> Any:
    def from_tuple(out, numbers):  # type: ignore[no-untyped-def]
        if len(numbers) != len(out):
            raise ValueError("a method gave more or fewer numbers than before")
        at = 0
        for number in literal_unroll(numbers):
            out[at] = number
            at += 1  # noqa: SIM113  # Numba cannot enumerate numbers of mixed types

    def from_list(out, numbers):  # type: ignore[no-untyped-def]
        if len(numbers) != len(out):
            raise ValueError("a method gave more or fewer numbers than before")
        for at in range(len(out)):
            out[at] = numbers[at]

    if isinstance(numbers, numba.types.Array) and numbers.ndim > 1:
        return lambda out, numbers: put(out, numbers.ravel())
    if isinstance(numbers, numba.types.BaseTuple) and not isinstance(numbers, numba.types.UniTuple):
        return from_tuple if len(numbers) else lambda out, numbers: None
    return from_list


overload(put, jit_options={"forceinline": True}, strict=False)(_put)


def as_array(out: Array, numbers: Any) -> Array:
    """As `put`, and returns `out`; but an array is not copied."""
    raise NotImplementedError


def _as_array(out: Any, numbers: Any) -> Any:
    def itself(out, numbers):  # type: ignore[no-untyped-def]
        if numbers.size != len(out):
            raise ValueError("a method gave more or fewer numbers than before")
        return numbers.ravel()

    def copied(out, numbers):  # type: ignore[no-untyped-def]
        put(out, numbers)
        return out

    return itself if isinstance(numbers, numba.types.Array) else copied


overload(as_array, jit_options={"forceinline": True}, strict=False)(_as_array)


def advance(
    states: States,
    actions: Array,
    most_steps: int,
    movers: Array,
    moves: Array,
    limit: int,
    every_legal: bool,
) -> int:
    """In place. Plays each action that is not negative, then forced ones up to `most_steps` in all.

    Returns the most moves that a state has. If `moves` has no room for them, it is of no use.
    """
    widest = 1
    for index in range(len(states)):
        state, action, steps, count = as_state(states[index]), actions[index], 0, 0
        while True:
            if action >= 0:
                state.play(action)
                steps += 1
            if len(movers) == 0:
                break
            movers[index], count, row = state.mover(), 0, moves[index]
            if has_choices and movers[index] >= 0 and not every_legal:
                for choice in state.choices():
                    count = _listed(row, count, choice, limit)
            elif movers[index] != OVER:
                for choice in state.legal():
                    count = _listed(row, count, choice, limit)
            if count != 1 or steps >= most_steps:
                break
            action, row[0] = np.int64(row[0]), NO_ACTION
        widest = max(widest, count)
    return widest


@kernel
def _listed(row: Array, count: int, action: int, limit: int) -> int:
    if not 0 <= action < limit:
        raise ValueError("legal() gave an action that is out of range")
    return insert(row, count, action)


def encode(states: States, view: int, features: Array, rows: Array, segments: Array, bytes_: Array) -> bool:
    """`features` has a row for each state, or one for them all to pass through. Returns whether all fit."""
    fits, is_simple = True, len(features) < len(states) and view == features.shape[1]
    for index in range(len(states)):
        state, numbers = as_state(states[index]), features[min(index, len(features) - 1)]
        seen = state.features()
        if is_simple:
            fits &= quantise(as_array(numbers, seen), rows[index], segments, bytes_)
            continue
        put(numbers[:view], seen)
        put(numbers[view:], state.hidden_features())
        fits &= quantise(numbers, rows[index], segments, bytes_)
    return fits


def scores(states: States, out: Array) -> None:
    for index in range(len(states)):
        put(out[index], as_state(states[index]).scores())


def values(states: States, out: Array) -> None:
    for index in range(len(states)):
        put(out[index], as_state(states[index]).values())


def chance_weight(states: States, out: Array) -> None:
    for index in range(len(states)):
        state = as_state(states[index])
        for outcome in state.legal():
            if 0 <= outcome < out.shape[1]:
                out[index, outcome] = state.chance_weight(outcome)


def resample(states: States, rng: Generator) -> None:
    for index in range(len(states)):
        as_state(states[index]).resample(rng)


def transform(states: States, symmetry: int) -> None:
    for index in range(len(states)):
        as_state(states[index]).transform(symmetry)


def endings(states: States, moves: Array, scratch: States, ends: Array) -> None:
    """`scratch` has room for one state."""
    for index in range(len(states)):
        for slot, action in enumerate(moves[index]):
            if action < 0:
                break
            if has_may_end and not as_state(states[index]).may_end(np.int64(action)):
                continue
            scratch[0] = states[index]
            after = as_state(scratch[0])
            after.play(np.int64(action))
            ends[index, slot] = after.mover() == OVER


def target_values(states: States, ends: States, out: Array) -> None:
    for index in range(len(states)):
        put(out[index], as_state(states[index]).target_values(as_state(ends[index])))


LOOPS = (advance, encode, scores, values, chance_weight, resample, transform, endings, target_values)
