"""The loops around one state's methods. They are compiled afresh for each game: see `compiler`."""

from typing import Any

import numba
import numpy as np
from numba import literal_unroll
from numba.extending import overload
from numpy.random import Generator

from playmesh.jit import kernel, lowest_bit
from playmesh.rules.base import OVER, Array, States
from playmesh.rules.legal_moves import NO_ACTION
from playmesh.rules.quantising import quantise

as_state: Any = None  # from a record to a value that has the game's methods; each game has its own
has_choices = has_may_end = False  # and its own of these
SUMMARY = 8  # words, with a bit for each word of 64 actions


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
    widest, marks = 1, np.zeros(SUMMARY + (limit + 63) // 64, np.int64)
    for index in range(len(states)):
        state, action, steps, count = as_state(states[index]), actions[index], 0, 0
        while True:
            if action >= 0:
                state.play(action)
                steps += 1
            if len(movers) == 0:
                break
            movers[index], row = state.mover(), moves[index]
            if has_choices and movers[index] >= 0 and not every_legal:
                for choice in state.choices():
                    _mark(marks, choice, limit)
            elif movers[index] != OVER:
                for choice in state.legal():
                    _mark(marks, choice, limit)
            count = _drain(marks, row, limit)
            if count != 1 or steps >= most_steps:
                break
            action, row[0] = np.int64(row[0]), NO_ACTION
        widest = max(widest, count)
    return widest


@kernel
def _mark(marks: Array, action: int, limit: int) -> None:
    """A set of bits puts the actions in order in a time that follows their number."""
    if not 0 <= action < limit:
        raise ValueError("legal() gave an action that is out of range")
    word = np.int64(action) >> 6
    marks[np.uint64(word >> 6)] |= 1 << (word & 63)
    marks[np.uint64(SUMMARY + word)] |= 1 << (np.int64(action) & 63)


@kernel
def _drain(marks: Array, row: Array, limit: int) -> int:
    """Moves the marked actions to `row`, as far as it has room. Returns their number."""
    count = 0
    for group in range((limit + 4095) // 4096):
        words, marks[group] = marks[group], 0
        while words:
            word, words = 64 * group + lowest_bit(words), words & words - 1
            bits, marks[np.uint64(SUMMARY + word)] = marks[np.uint64(SUMMARY + word)], 0
            while bits:
                if count < len(row):
                    row[np.uint64(count)] = 64 * word + lowest_bit(bits)
                count, bits = count + 1, bits & bits - 1
    return count


def encode(states: States, view: int, features: Array, rows: Array, segments: Array, bytes_: Array) -> bool:
    """`features` has a row for each state, or one for them all to pass through. Returns whether all fit."""
    fits, is_simple = True, len(features) < len(states) and view == features.shape[1]
    for index in range(len(states)):
        state, numbers = as_state(states[index]), features[min(index, len(features) - 1)]
        seen = state.features()
        if is_simple:
            fits &= quantise(as_array(numbers, seen), rows[index], segments, bytes_)
            continue
        if view:  # or the network reads active features in their place
            put(numbers[:view], seen)
        put(numbers[view:], state.hidden_features())
        fits &= quantise(numbers, rows[index], segments, bytes_)
    return fits


def active_features(states: States, out: Array, counts: Array) -> None:
    """Counts them all, even if `out` has no room."""
    for index in range(len(states)):
        count = 0
        for feature in as_state(states[index]).active_features():
            if count < out.shape[1]:
                out[np.uint64(index), np.uint64(count)] = feature | 0  # which refuses a fraction
            count += 1  # it is wanted after the loop, also if that is empty
        counts[index] = count


def move_features(states: States, moves: Array, out: Array) -> None:
    for index in range(np.uint64(len(states))):
        state = as_state(states[index])
        for slot in range(np.uint64(moves.shape[1])):
            if moves[index, slot] < 0:
                break
            put(out[index, slot], state.move_features(np.int64(moves[index, slot])))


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


def action_for(states: States, codes: Array, out: Array) -> None:
    for index in range(len(states)):
        out[index] = as_state(states[index]).action_for(codes[index])


LOOPS = (
    advance,
    encode,
    active_features,
    move_features,
    scores,
    values,
    chance_weight,
    resample,
    transform,
    endings,
    target_values,
    action_for,
)
