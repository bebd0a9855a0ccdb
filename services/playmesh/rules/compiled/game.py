"""A `CompiledGame` behind the `Game` interface. Its states are records."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numpy.random import Generator

from playmesh import plugins
from playmesh.errors import InputError
from playmesh.rules.adapter import Adapter
from playmesh.rules.base import MAX_ACTIVE, Array, States, ranks
from playmesh.rules.batched import Batched, as_states
from playmesh.rules.compiled import compiler
from playmesh.rules.compiled.program import Program
from playmesh.rules.extensions import WithEndings, WithThreads
from playmesh.rules.legal_moves import NO_ACTION, LegalMoves, WithAdvanceInPlace
from playmesh.rules.lists import Active
from playmesh.rules.moves import endings_by_trial
from playmesh.rules.plain import (
    PlainGame,
    WithActiveFeatures,
    WithChoices,
    WithEndingHint,
    WithMoveFeatures,
    WithPlainTargets,
    WithShorthand,
)

METHODS = (
    "mover",
    "legal",
    "play",
    "features",
    "hidden_features",
    "scores",
    "values",
    "chance_weight",
    "resample",
    "transform",
)
EXTENSIONS = {
    WithActiveFeatures: "active_features",
    WithMoveFeatures: "move_features",
    WithChoices: "choices",
    WithEndingHint: "may_end",
    WithPlainTargets: "target_values",
    WithShorthand: "action_for",
}
_NO_MOVERS, _NO_MOVES = np.empty(0, np.int8), np.empty((0, 0), np.int16)


class Compiled(Adapter, WithAdvanceInPlace, WithEndings, WithThreads):
    def __init__(self, kind: Callable[[], PlainGame], checked: bool = False) -> None:
        """If `checked`, an index out of bounds is an error. If not, it can give any result, or a crash."""
        super().__init__(kind)
        added = [method for extension, method in EXTENSIONS.items() if isinstance(self.first, extension)]
        self._program = Program(self.first, [*METHODS, *added])
        self._slots = min(self.shape.actions, 16)  # raised to the most moves that a state has had
        self._most_active = 16  # likewise
        self._kernels = compiler.kernels(self._program, checked)
        self._start = self.state_of(self.first)

    def state_of(self, state: PlainGame) -> States:
        record = np.zeros(1, self._program.dtype)
        for name in record.dtype.names or ():
            record[name] = getattr(state, name)
        return record

    def objects(self, states: States) -> Iterator[PlainGame]:
        columns = {name: states[name].copy() for name in states.dtype.names or ()}
        # Each is the kind of number that the constructor gave: Python's and NumPy's overflow differently.
        rows = {
            n: c.tolist() if type(getattr(self.first, n)) in (bool, int, float) else c
            for n, c in columns.items()
        }
        for index in range(len(states)):
            vars(state := copy.copy(self.first)).update({name: row[index] for name, row in rows.items()})
            yield state

    def _run(
        self,
        loop: str,
        states: States,
        *arguments: Any,
        again: Callable[[Batched, States], object],
        before: Callable[[], States] | None = None,
    ) -> Any:
        """`again` does the same uncompiled, on the states as they were `before`, to find a fault's line."""
        try:
            return self._kernels[loop](np.ascontiguousarray(states), *arguments)
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise InputError(compiler.explain(error, self._program, loop)) from None
        except MemoryError:
            raise
        except Exception as error:
            with plugins.blamed_on(self.name):
                self.uncompiled(again, states, before)
            raise InputError(f"{self.name}, only when compiled: {plugins.describe(error)}") from None

    def uncompiled(
        self, again: Callable[[Batched, States], object], states: States, before: Callable[[], States] | None
    ) -> None:
        again(Batched(self.kind), as_states(self.objects(before() if before else states)))

    def start(self, count: int, rng: Generator) -> States:
        return self._start.repeat(count)

    def _advance(
        self, states: States, actions: Array, most_steps: int, every_legal: bool, **replay: Any
    ) -> LegalMoves:
        movers, moves = (
            np.empty(len(states), np.int8),
            np.full((len(states), self._slots), NO_ACTION, np.int16),
        )
        arguments = np.array(actions, np.int64), most_steps, movers, moves, self.shape.actions, every_legal
        if (widest := self._run("advance", states, *arguments, **replay)) > moves.shape[1]:
            self._slots = max(self._slots, widest + widest // 8)
            return self.legal_moves(states, every_legal)
        return LegalMoves(
            movers, np.ascontiguousarray(moves[:, :widest]), np.full(len(states), self.shape.seats, np.int8)
        )

    def legal_moves(self, states: States, every_legal: bool = False) -> LegalMoves:
        return self._advance(
            states, np.full(len(states), -1), 0, every_legal, again=lambda g, s: g.legal_moves(s, every_legal)
        )

    def advance(self, states: States, actions: Array) -> tuple[States, LegalMoves]:
        after = np.empty_like(states)
        return after, self.advance_into(states, np.arange(len(states)), actions, after)

    def advance_into(self, states: States, chosen: Array, actions: Array, out: States) -> LegalMoves:
        states.take(chosen, out=out, mode="clip")  # which needs no buffer
        return self._advance(
            out,
            actions,
            self.longest,
            False,
            again=lambda g, s: g.advance(s, actions),
            before=lambda: states.take(chosen),
        )

    def step(self, states: States, actions: Array) -> States:
        arguments = (
            (after := _copied(states)),
            np.array(actions, np.int64),
            0,
            _NO_MOVERS,
            _NO_MOVES,
            0,
            False,
        )
        self._run(
            "advance",
            *arguments,
            again=lambda game, objects: game.step(objects, actions),
            before=lambda: states,
        )
        return after

    def _encode(self, states: States, kept: int) -> tuple[Array, Array, bool]:
        features = np.empty((kept, self.own_shape.features), np.float32)
        rows = np.empty((len(states), self.shape.features), np.uint8)
        arguments = self.own_shape.view, features, rows, *self._quantiser
        return features, rows, self._run("encode", states, *arguments, again=Batched.features)

    def features(self, states: States) -> Array:
        return self._encode(states, len(states))[0]

    def _active_features(self, states: States) -> Active:
        active = Active(np.empty((len(states), self._most_active), np.int32), np.empty(len(states), np.int32))
        self._run("active_features", states, *active, again=Batched.active_features)
        if active.features.shape[1] < (most := int(active.counts.max(initial=0))) <= MAX_ACTIVE:
            self._most_active = max(self._most_active, most + most // 8)
            return self._active_features(states)
        return active

    def _move_features(self, states: States, moves: Array) -> Array:
        table = np.empty((*moves.shape, self.per_move), np.int32)
        self._run("move_features", states, moves, table, again=lambda g, s: g.move_features(s, moves))
        return table

    def _dense_rows(self, states: States) -> Array:
        _, rows, fits = self._encode(states, 1)
        if not fits:
            raise self._misfit(states)
        return rows

    def _table(
        self, loop: str, states: States, width: int, again: Callable[[Batched, States], object]
    ) -> Array:
        self._run(loop, states, table := np.zeros((len(states), width), np.float32), again=again)
        return table

    def scores(self, states: States) -> Array:
        return self._table("scores", states, self.shape.seats, Batched.scores)

    def values(self, states: States) -> Array:
        if self.defines("values"):
            return self._table("values", states, self.shape.seats, Batched.values)
        return ranks(self.scores(states), np.full(len(states), self.shape.seats))

    def chances(self, states: States) -> Array:
        weights = self._table("chance_weight", states, self.shape.actions, Batched.chances)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def sample_worlds(self, states: States, count: int, rng: Generator) -> States:
        worlds = states.repeat(count)
        if self.hidden:
            self._run(
                "resample",
                worlds,
                rng,
                again=lambda g, s: g.sample_worlds(s, count, rng),
                before=lambda: states,
            )
        return worlds

    def transform(self, states: States, symmetry: int) -> States:
        images = _copied(states)
        self._run(
            "transform", images, symmetry, again=lambda g, s: g.transform(s, symmetry), before=lambda: states
        )
        return images

    def endings(self, states: States, moves: Array) -> Array:
        arguments = moves, _copied(self._start), (ends := np.zeros(moves.shape, bool))
        self._run("endings", states, *arguments, again=lambda g, s: endings_by_trial(g, s, moves))
        return ends

    def actions_for(self, states: States, codes: Array) -> Array:
        actions = np.empty(len(states), np.int64)
        self._run("action_for", states, codes, actions, again=lambda g, s: g.actions_for(s, codes))
        return actions

    def target_values(self, states: States, ends: States) -> Array:
        def again(game: Batched, objects: States) -> None:
            game.target_values(objects, as_states(self.objects(ends)))

        table = np.zeros((len(states), sum(target.size for target in self.targets().values())), np.float32)
        self._run("target_values", states, np.ascontiguousarray(ends), table, again=again)
        return table


def _copied(states: States) -> States:
    """`copy` goes field by field, several times slower."""
    return states.repeat(1)
