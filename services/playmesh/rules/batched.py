"""Batches a `PlainGame`. The loops are kept bare, so that the time goes to the game's own methods."""

import array
import contextlib
import itertools
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from playmesh import progress
from playmesh.errors import InputError
from playmesh.rules.adapter import UNEVEN, UNEVEN_MOVES, Adapter
from playmesh.rules.base import OVER, Array, States, ranks
from playmesh.rules.extensions import ObservedActions, WithEvidence
from playmesh.rules.legal_moves import LegalMoves, from_lists, trimmed
from playmesh.rules.lists import Active
from playmesh.rules.plain import PlainGame
from playmesh.rules.quantising import quantise_all


def as_states(items: Iterable[PlainGame]) -> States:
    return np.fromiter(items, object)


def as_numbers(rows: Sequence[Any], width: int) -> Array:
    """Over lists, `struct` is three times as quick as NumPy. `bytearray` is quicker still, if it fits."""
    try:
        if len(rows) and isinstance(rows[0], list | tuple) and np.ndim(rows[0]) == 1:
            with contextlib.suppress(TypeError, ValueError):  # a fraction, or a number beyond a byte
                if {list, tuple} >= {*map(type, rows)} and {*map(len, rows)} == {width}:
                    whole = np.frombuffer(b"".join(map(bytearray, rows)), np.uint8)
                    return whole.reshape(len(rows), width).astype(np.float32)
            packed = b"".join(itertools.starmap(struct.Struct(f"{width}f").pack, rows))
            return np.frombuffer(bytearray(packed), np.float32).reshape(len(rows), width)
        return np.array(rows, np.float32).reshape(len(rows), width)
    except (ValueError, struct.error):
        raise InputError(UNEVEN) from None


def _as_ints(rows: Sequence[Iterable[int]], method: str) -> Array:
    """End to end. NumPy would cut a fraction off in silence."""
    try:
        return np.frombuffer(array.array("i", itertools.chain.from_iterable(rows)), np.int32)
    except (TypeError, OverflowError) as error:
        raise InputError(f"{method}() must give ints below its count: {error}") from None


class Batched(Adapter):
    """Its states are PlainGame objects, which are copied before they are changed."""

    def state_of(self, state: PlainGame) -> States:
        return as_states([state])

    def objects(self, states: States) -> Iterable[PlainGame]:
        return (state.copy() for state in states)

    def start(self, count: int, rng: Generator) -> States:
        return as_states([self.first] * count)

    def _legal_moves(self, movers: list[int], choices: list[Sequence[int]]) -> LegalMoves:
        counts = np.fromiter(map(len, choices), np.int64, len(choices))
        actions = np.fromiter(itertools.chain.from_iterable(choices), np.int64, counts.sum())
        if len(wrong := actions[(actions < 0) | (actions >= self.shape.actions)]):
            raise InputError(f"legal() gave {wrong[0]}, and actions are from 0 to {self.shape.actions - 1}")
        players = np.full(len(movers), self.shape.seats, np.int8)
        return LegalMoves(np.array(movers, np.int8), trimmed(from_lists(actions, counts)), players)

    def legal_moves(self, states: States, every_legal: bool = False) -> LegalMoves:
        movers, choices, picks = (
            [],
            list[Sequence[int]](),
            self.has_choices and not every_legal,
        )
        for state in progress.noting(states.tolist()):
            movers.append(mover := state.mover())
            choices.append(
                () if mover == OVER else [*(state.choices() if picks and mover >= 0 else state.legal())]
            )
        return self._legal_moves(movers, choices)

    def advance(self, states: States, actions: Array) -> tuple[States, LegalMoves]:
        after, movers, choices, longest = [], [], list[Sequence[int]](), self.longest
        picks = self.has_choices
        for state, action in zip(progress.noting(states.tolist()), actions.tolist(), strict=True):
            state, steps = state.copy(), 0
            while True:
                if (result := state.play(action)) is not None:
                    _refuse_another(result, state, "play")
                mover = state.mover()
                legal = () if mover == OVER else state.choices() if picks and mover >= 0 else state.legal()
                if type(legal) is not list:
                    legal = [*legal]
                if len(legal) != 1 or (steps := steps + 1) > longest:
                    break
                action = int(legal[0])
            after.append(state)
            movers.append(mover)
            choices.append(legal)
        return as_states(after), self._legal_moves(movers, choices)

    def _changed(self, states: States, change: str, arguments: Iterable[Any]) -> States:
        copies = []
        for state, argument in zip(progress.noting(states.tolist()), arguments, strict=True):
            copies.append(state := state.copy())
            if (result := getattr(state, change)(argument)) is not None:
                _refuse_another(result, state, change)
        return as_states(copies)

    def step(self, states: States, actions: Array) -> States:
        return self._changed(states, "play", actions.tolist())

    def features(self, states: States) -> Array:
        objects, view = states.tolist(), self.own_shape.view
        seen = as_numbers([state.features() if view else () for state in progress.noting(objects)], view)
        if rest := self.own_shape.features - view:
            return np.hstack(
                [seen, as_numbers([s.hidden_features() for s in progress.noting(objects)], rest)]
            )
        return seen

    def _active_features(self, states: States) -> Active:
        listed = [[*state.active_features()] for state in progress.noting(states.tolist())]
        counts = np.fromiter(map(len, listed), np.int32, len(listed))
        table = np.empty((len(listed), counts.max(initial=1)), np.int32)
        table[np.arange(table.shape[1]) < counts[:, None]] = _as_ints(listed, "active_features")
        return Active(table, counts)

    def _move_features(self, states: States, moves: Array) -> Array:
        pairs = zip(progress.noting(states.tolist()), moves.tolist(), strict=True)
        listed = [state.move_features(action) for state, row in pairs for action in row if action >= 0]
        if {*map(len, listed)} - {self.per_move}:
            raise InputError(UNEVEN_MOVES)
        table = np.empty((*moves.shape, self.per_move), np.int32)
        table[moves >= 0] = _as_ints(listed, "move_features").reshape(-1, self.per_move)
        return table

    def _dense_rows(self, states: States) -> Array:
        rows = np.empty((len(states), self.shape.features), np.uint8)
        if not quantise_all(self.features(states), rows, *self._quantiser):
            raise self._misfit(states)
        return rows

    def scores(self, states: States) -> Array:
        scores = [state.scores() for state in progress.noting(states.tolist())]
        return np.array(scores, np.float32).reshape(len(states), self.shape.seats)

    def values(self, states: States) -> Array:
        values = (
            [state.values() for state in progress.noting(states.tolist())] if self.defines("values") else []
        )
        if values and values[0] is not None:
            return np.array(values, np.float32)
        return ranks(self.scores(states), np.full(len(states), self.shape.seats))

    def chances(self, states: States) -> Array:
        weights, is_even = (
            np.zeros((len(states), self.shape.actions), np.float32),
            not self.defines("chance_weight"),
        )
        for row, state in zip(weights, progress.noting(states.tolist()), strict=True):
            outcomes = [*state.legal()]
            row[outcomes] = 1 if is_even else [*map(state.chance_weight, outcomes)]
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def target_values(self, states: States, ends: States) -> Array:
        pairs = zip(progress.noting(states.tolist()), ends.tolist(), strict=True)
        return np.array([np.ravel(state.target_values(end)) for state, end in pairs], np.float32)

    def sample_worlds(self, states: States, count: int, rng: Generator) -> States:
        worlds = states.repeat(count)
        return self._changed(worlds, "resample", [rng] * len(worlds)) if self.hidden else worlds

    def transform(self, states: States, symmetry: int) -> States:
        return self._changed(states, "transform", [symmetry] * len(states))


def _refuse_another(result: object, state: PlainGame, method: str) -> None:
    if isinstance(result, PlainGame) and result is not state:
        raise InputError(f"{method}() must change the state itself, not return another")


class BatchedWithEvidence(Batched, WithEvidence):
    def observed_actions(self, worlds: States) -> ObservedActions:
        seen = [list(world.observed_actions()) for world in progress.noting(worlds.tolist())]
        return ObservedActions(
            np.arange(len(worlds)).repeat([len(choices) for choices in seen]),
            as_states(state for choices in seen for state, _ in choices),
            np.array([action for choices in seen for _, action in choices], np.int64),
        )
