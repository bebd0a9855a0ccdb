"""Tic-tac-toe. Cells are numbered row by row from the top left."""

import numpy as np

from playmesh.api import Array, Shape, States, kernel
from playmesh.games.bitboard import NOBODY, BoardGame, State, end, square_symmetries, write_bits

LINES = (0o007, 0o070, 0o700, 0o111, 0o222, 0o444, 0o421, 0o124)


@kernel
def _play(state: State, cell: int) -> None:
    seat = state.mover
    state.stones[seat] |= 1 << cell
    state.moves &= ~(1 << cell)
    state.mover = 1 - seat
    if not state.moves:
        end(state, NOBODY)
    for line in LINES:
        if state.stones[seat] & line == line:
            end(state, seat)


@kernel
def _step_all(states: States, actions: Array) -> States:
    states = states.copy()
    for index in range(len(states)):
        _play(states[index], actions[index])
    return states


@kernel
def _encode_all(states: States) -> Array:
    rows = np.empty((len(states), 27), np.uint8)
    for index in range(len(states)):
        state = states[index]
        for plane, bits in enumerate((state.stones[state.mover], state.stones[1 - state.mover], state.moves)):
            write_bits(rows[index], 9 * plane, bits, 9)
    return rows


class TicTacToe(BoardGame, defaults={"selfplay.random_moves": 0.3}):
    """A row is three planes: the mover's stones, the opponent's, and the empty cells."""

    name, shape, longest = "tic_tac_toe", Shape(27, 27, 9, 2, (3, 3, 3)), 9
    first = (0, 0), 0o777
    grid, column_names, row_names = np.arange(9).reshape(3, 3), "abc", "123"
    names = tuple(column + row for row in "123" for column in "abc")
    cell_symmetries = square_symmetries(3)
    symmetries = tuple(cells.tolist() for cells in cell_symmetries)
    minimax_depth = 2

    def step(self, states: States, actions: Array) -> States:
        return _step_all(states, actions.astype(np.int64, copy=False))

    def encode(self, states: States) -> Array:
        return _encode_all(states)
