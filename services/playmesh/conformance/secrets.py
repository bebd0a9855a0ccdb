"""Finds a sampler of worlds that leaves the secret in place, so that the search sees it.

The proof is a twin: the same game with another secret, which looks the same to the mover at each of its
turns, and yet goes on differently. If a state has one, sampling must sometimes change the state.
"""

import time
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from playmesh.conformance.rules import Broken, contents, rows_of, view_of
from playmesh.rules.adapter import Adapter
from playmesh.rules.base import CHANCE, Array, Game, States
from playmesh.rules.moves import final_scores, sample

DRAWS = (4, 400)  # a first look; and enough to be sure, where it changed nothing
TWINS = 12  # tried for a state
SUSPECTS = 5  # twins that differ in a hidden feature that no sample has changed, before that is a fault

History = Sequence[tuple[States, Array]]  # each state of a game, and the action taken in it


class Leak(Broken):
    def __init__(self, rule: str, turn: int) -> None:
        super().__init__(rule)
        self.turn = turn


class SecretWatch:
    def __init__(self, game: Game, rng: Generator) -> None:
        self._game, self._rng, self._view = game, rng, view_of(game)
        self._sampler = "resample" if isinstance(game, Adapter) else "sample_worlds"
        hidden = game.shape.features - game.shape.view
        self._varied, self._suspected = np.zeros(hidden, bool), np.zeros(hidden, int)

    def check(self, history: History, deadline: float) -> None:
        for turn, (state, _) in enumerate(history):
            if time.monotonic() > deadline:
                return
            status = self._game.status(state)
            if (seat := int(status.mover[0])) < 0 or status.legal.sum() < 2:
                continue
            if self._is_redrawn(state, DRAWS[0]):
                if not self._varied.all() and (twin := self._twin(history, turn, 2)) is not None:
                    self._note_suspects(state, twin, turn)
            elif self._twin(history, turn, TWINS) is not None and not self._is_redrawn(state, DRAWS[1]):
                raise Leak(
                    f"{self._sampler} leaves the secret in place at turn {turn + 1}, "
                    f"when seat {seat} is to move, so the search would see it",
                    turn,
                )

    def _note_suspects(self, state: States, twin: States, turn: int) -> None:
        unexplained = (self._hidden(state) != self._hidden(twin))[0] & ~self._varied
        if unexplained.any() and self._is_redrawn(state, DRAWS[1]):
            self._suspected += unexplained
        if len(fixed := np.flatnonzero((self._suspected >= SUSPECTS) & ~self._varied)):
            raise Leak(
                f"{self._sampler} never changes hidden feature {fixed[0]}, so the search sees it", turn
            )

    def _hidden(self, states: States) -> Array:
        return rows_of(self._game, states)[:, self._view :]

    def _differs(self, state: States, others: States) -> bool:
        if len(self._varied):
            return bool((self._hidden(state) != self._hidden(others)).any())
        # Without hidden features, only the whole state can show the secret. Copies pickle alike.
        game = self._game
        same = game.state_of(*game.objects(state)) if isinstance(game, Adapter) else state
        return any(contents(other) != contents(same) for other in others[:, None])

    def _is_redrawn(self, state: States, draws: int) -> bool:
        worlds = self._game.sample_worlds(state, draws, self._rng)
        self._varied |= (self._hidden(state) != self._hidden(worlds)).any(axis=0)
        return contents(state) is None or self._differs(state, worlds)

    def _twin(self, history: History, turn: int, tries: int) -> States | None:
        for _ in range(tries if turn else 0):
            twin = self._replayed(history[: turn + 1], int(self._rng.integers(turn)))
            if (
                twin is not None
                and self._differs(history[turn][0], twin)
                and self._matters(history[turn:], twin)
            ):
                return twin
        return None

    def _matters(self, future: History, twin: States) -> bool:
        """Whether the same actions lead elsewhere from the twin. A spent secret may be left in place."""
        game = self._game
        for state, action in future:
            if any(
                (ours != theirs).any()
                for ours, theirs in zip(game.status(state), game.status(twin), strict=True)
            ):
                return True
            end, twin = game.step(state, action), game.step(twin, action)
        return bool((final_scores(game, end) != final_scores(game, twin)).any())

    def _replayed(self, history: History, fork: int) -> States | None:
        """With another world, or outcome of chance, at the turn `fork`. None if the mover could tell."""
        game, seat = self._game, self._game.status(history[-1][0]).mover[0]
        twin = history[fork][0]
        if game.status(twin).mover[0] != CHANCE:
            twin = game.sample_worlds(twin, 1, self._rng)
        elif len(self._varied):  # which then tell a secret outcome from a public one
            twin, fork = game.step(twin, sample(game.chances(twin), self._rng)), fork + 1
        else:
            return None
        for turn in range(fork, len(history)):
            state, action = history[turn]
            real, other = game.status(state), game.status(twin)
            if real.mover[0] != other.mover[0] or (
                real.mover[0] == seat and not self._look_alike(state, twin)
            ):
                return None
            if turn < len(history) - 1:
                names = [
                    game.action_names(one)[0][action[0]] for one in (state, twin) if other.legal[0, action[0]]
                ]
                if len(set(names)) != 1:
                    return None
                twin = game.step(twin, action)
        return twin

    def _look_alike(self, state: States, twin: States) -> bool:
        game, both = self._game, np.concatenate([state, twin])
        views, legal = rows_of(game, both)[:, : self._view], game.status(both).legal
        return bool((views[0] == views[1]).all() and (legal[0] == legal[1]).all())
