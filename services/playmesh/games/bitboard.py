"""What the board games share. Cell n is bit n of a seat's stones."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from playmesh.games import minimax
from playmesh.games.base import ONE, OVER, Array, Game, States, Status, Strategy
from playmesh.games.extensions import WithAdvance
from playmesh.jit import kernel

State = Any  # one element of an array of STATE
NOBODY = -1
STATE = np.dtype(
    [
        ("stones", np.int64, 2),  # by seat
        ("moves", np.int64),  # a bit for each legal action; none in a live game means a pass, the last action
        ("mover", np.int8),
        ("winner", np.int8),
    ],
    align=True,
)


@kernel
def end(state: State, winner: int) -> None:
    state.moves, state.mover, state.winner = 0, OVER, winner


@kernel
def write_bits(row: Array, at: int, bits: int, count: int) -> None:
    for bit in range(count):
        row[at + bit] = ONE * (bits >> bit & 1)


@kernel
def _status_all(states: States, actions: int) -> tuple[Array, Array, Array]:
    mover, legal = np.empty(len(states), np.int8), np.zeros((len(states), actions), np.bool_)
    for index in range(len(states)):
        mover[index], moves = states[index].mover, states[index].moves
        for action in range(min(actions, 64)):
            legal[index, action] = moves >> action & 1
        if moves == 0 and mover[index] != OVER:
            legal[index, actions - 1] = True
    return mover, legal, np.full(len(states), 2, np.int8)


@kernel
def _moved(bits: int, places: Array) -> int:
    result = 0
    for bit in range(min(len(places), 64)):
        result |= (bits >> bit & 1) << places[bit]
    return result


@kernel
def _transform_all(states: States, cells: Array, actions: Array) -> States:
    states = states.copy()
    for index in range(len(states)):
        state = states[index]
        state.stones[0], state.stones[1] = _moved(state.stones[0], cells), _moved(state.stones[1], cells)
        state.moves = _moved(state.moves, actions)
    return states


def square_symmetries(side: int) -> list[Array]:
    """The seven ways to turn and flip a square, besides leaving it."""
    cells = np.arange(side * side).reshape(side, side)
    return [np.rot90(grid, turns).ravel() for grid in (cells, cells.T) for turns in range(4)][1:]


DEFAULTS = {
    "search.worlds": 1,
    "search.simulations": 24,
    "search.value_weight": 8,
    "selfplay.games": 2048,
    "selfplay.cache_mb": 32,
    "trainer.replay_ratio": 4,
    "trainer.window": 1_000_000,
    "trainer.batch": 1024,
    "trainer.td_lambda": 0.8,
    "arena.opponents": "auto",
}


class BoardGame(Game, WithAdvance, defaults=DEFAULTS):
    first: tuple[tuple[int, int], int]  # the stones and moves at the start
    names: Sequence[str]  # of the actions
    grid: Array  # [rows, columns]: the cells as they are drawn
    column_names: str
    row_names = ""
    cell_symmetries: Sequence[Array]  # where each cell goes, beside `symmetries`
    minimax_depth: int

    def start(self, count: int, rng: Generator) -> States:
        first: States = np.array([(*self.first, 0, NOBODY)], STATE)
        return np.repeat(first, count)

    def status(self, states: States) -> Status:
        return Status(*_status_all(states, self.shape.actions))

    def advance(self, states: States, actions: Array) -> tuple[States, Status]:
        states = self.step(states, actions)
        while len(
            forced := np.flatnonzero((states["moves"] & states["moves"] - 1 == 0) & (states["mover"] != OVER))
        ):
            some = states.take(forced)
            states.put(forced, self.step(some, self.status(some).legal.argmax(axis=1)))
        return states, self.status(states)

    def scores(self, states: States) -> Array:
        """1 for a win, and a half each for a draw."""
        return np.asarray((self.values(states) + 1) / 2)

    def values(self, states: States) -> Array:
        by_winner: Array = np.array([[1, -1], [-1, 1], [0, 0]], np.float32)[states["winner"]]
        return by_winner

    def transform(self, states: States, symmetry: int) -> States:
        return _transform_all(states, self.cell_symmetries[symmetry], np.array(self.symmetries[symmetry]))

    def action_names(self, states: States) -> list[list[str]]:
        return [list(self.names)] * len(states)

    def pictures(self, states: States) -> list[str]:
        def picture(crosses: int, noughts: int) -> str:
            rows = [
                " ".join(".XO"[(crosses >> c & 1) + 2 * (noughts >> c & 1)] for c in row)
                for row in self.grid.tolist()
            ]
            labels = [" ", *(self.row_names or " " * len(rows))]
            return "\n".join(map(" ".join, zip(labels, [" ".join(self.column_names), *rows], strict=True)))

        return [picture(*stones) for stones in states["stones"].tolist()]

    def heuristic(self, states: States) -> Array:
        """How well seat 0 stands, for `minimax`. By default it sees only wins and losses."""
        return np.zeros(len(states))

    def opponents(self) -> Mapping[str, Strategy]:
        return {"minimax": minimax.minimax(self, self.minimax_depth, self.heuristic)}
