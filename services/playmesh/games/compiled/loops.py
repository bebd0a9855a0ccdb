"""The loops around one state's methods. They are compiled afresh for each game: see `compiler`."""

from typing import Any

import numba
import numpy as np
from numba import literal_unroll
from numba.extending import overload
from numpy.random import Generator

from playmesh.games.base import ONE, OVER, Array, States
from playmesh.games.quantising import quantise

as_state: Any = None  # from a record to a value that has the game's methods; each game has its own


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


def put_bytes(row: Array, numbers: Any) -> bool:
    """The short way to `quantise`, for an array that fits as it is. Returns whether it did."""
    raise NotImplementedError


def _put_bytes(row: Any, numbers: Any) -> Any:
    def from_whole(row, numbers):  # type: ignore[no-untyped-def]
        flat, seen = numbers.ravel(), 0
        for at in range(min(len(row), len(flat))):
            row[at] = ONE * flat[at]
            seen |= flat[at]
        return len(flat) == len(row) and 0 <= seen < 256 // ONE

    def from_floats(row, numbers):  # type: ignore[no-untyped-def]
        flat, misfits = numbers.ravel(), np.int32(0)
        for at in range(min(len(row), len(flat))):
            level = np.rint(np.float32(flat[at]) * np.float32(ONE))
            fits = (level >= 0) & (level <= 255)
            row[at], misfits = np.int32(level if fits else np.float32(0)), np.int32(misfits | (not fits))
        return len(flat) == len(row) and not misfits

    if not isinstance(numbers, numba.types.Array):
        return lambda row, numbers: False
    return from_floats if isinstance(numbers.dtype, numba.types.Float) else from_whole


overload(put_bytes, jit_options={"forceinline": True}, strict=False)(_put_bytes)


def advance(states: States, actions: Array, most_steps: int, movers: Array, legal: Array) -> None:
    """In place. Plays each action that is not negative, then forced ones up to `most_steps` in all."""
    for index in range(len(states)):
        state, action, steps = as_state(states[index]), actions[index], 0
        while True:
            if action >= 0:
                state.play(action)
                steps += 1
            if len(movers) == 0:
                break
            movers[index], count = state.mover(), 0
            if movers[index] != OVER:
                for choice in state.legal():
                    if not 0 <= choice < legal.shape[1]:
                        raise ValueError("legal() gave an action that is out of range")
                    legal[index, choice], action = True, np.int64(choice)
                    count += 1
            if count != 1 or steps >= most_steps:
                break
            legal[index, action] = False


def encode(
    states: States,
    view: int,
    features: Array,
    rows: Array,
    sources: Array,
    offsets: Array,
    scales: Array,
    floors: Array,
    soft: Array,
) -> bool:
    """`features` has a row for each state, or one for them all to pass through. Returns whether all fit."""
    fits, is_simple = True, len(features) < len(states) and view == rows.shape[1] and len(sources) == 0
    for index in range(len(states)):
        state, numbers = as_state(states[index]), features[min(index, len(features) - 1)]
        seen = state.features()
        if is_simple and put_bytes(rows[index], seen):
            continue
        put(numbers[:view], seen)
        put(numbers[view:], state.hidden_features())
        fits &= quantise(numbers, rows[index], sources, offsets, scales, floors, soft)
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


def endings(states: States, scratch: States, ends: Array) -> None:
    """`scratch` has room for one state."""
    for index in range(len(states)):
        for action in as_state(states[index]).legal():
            if 0 <= action < ends.shape[1]:
                scratch[0] = states[index]
                after = as_state(scratch[0])
                after.play(np.int64(action))
                ends[index, action] = after.mover() == OVER


LOOPS = (advance, encode, scores, values, chance_weight, resample, transform, endings)
