"""Othello. Cells are numbered row by row from a1 at the top left, and seat 0 is black."""

import numpy as np

from playmesh.api import ONE, Array, Shape, States, WithSuddenWins, count_bits, kernel
from playmesh.games.bitboard import NOBODY, BoardGame, State, end, square_symmetries, write_bits

PASS = 64
FEATURES = 4 * 64 + 4
INNER = 0x7E7E7E7E7E7E7E7E  # all but the outer columns
# Each line through a cell: the step along it, and the cells that can be flipped along it without wrapping.
LINES = ((1, INNER), (8, -1), (7, INNER), (9, INNER))


@kernel
def _shifted(bits: int, by: int) -> int:
    return bits << by if by > 0 else bits >> -by & ~(-1 << 64 + by)  # with no copies of the sign


@kernel
def _run(start: int, through: int, by: int) -> int:
    """The unbroken cells of `through` that follow a cell of `start`."""
    run = _shifted(start, by) & through
    for _ in range(5):
        run |= _shifted(run, by) & through
    return run


@kernel
def _moves(own: int, other: int) -> int:
    moves = 0
    for step, flippable in LINES:
        for by in (step, -step):
            moves |= _shifted(_run(own, other & flippable, by), by)
    return moves & ~(own | other)


@kernel
def _flips(own: int, other: int, cell: int) -> int:
    flipped = 0
    for step, flippable in LINES:
        for by in (step, -step):
            run = _run(1 << cell, other & flippable, by)
            flipped |= run if _shifted(run, by) & own else 0
    return flipped


@kernel
def _play(state: State, action: int) -> None:
    seat = state.mover
    own, other = state.stones[seat], state.stones[1 - seat]
    if action != PASS:
        flipped = _flips(own, other, action)
        own, other = own | flipped | 1 << action, other ^ flipped
    state.stones[seat], state.stones[1 - seat] = own, other
    state.mover, state.moves = 1 - seat, _moves(other, own)
    if not state.moves and not _moves(own, other):
        lead = count_bits(own) - count_bits(other)
        end(state, NOBODY if lead == 0 else seat if lead > 0 else 1 - seat)


@kernel
def _step_all(states: States, actions: Array) -> States:
    states = states.copy()
    for index in range(len(states)):
        _play(states[index], actions[index])
    return states


@kernel
def _wipe_outs(states: States) -> Array:
    found = np.zeros((len(states), PASS + 1), np.bool_)
    for index in range(len(states)):
        state = states[index]
        for cell in range(64):
            if state.moves >> cell & 1:
                own, other = state.stones[state.mover], state.stones[1 - state.mover]
                found[index, cell] = _flips(own, other, cell) == other
    return found


@kernel
def _encode_all(states: States) -> Array:
    rows = np.empty((len(states), FEATURES), np.uint8)
    for index in range(len(states)):
        state, row = states[index], rows[index]
        own, other = state.stones[state.mover], state.stones[1 - state.mover]
        replies, empty = _moves(other, own), count_bits(~(own | other))
        for plane, bits in enumerate((own, other, state.moves, replies)):
            write_bits(row, 64 * plane, bits, 64)
        row[256], row[257] = 2 * count_bits(state.moves), 2 * count_bits(replies)
        row[258], row[259] = empty, ONE * (empty & 1)
    return rows


class Othello(BoardGame, WithSuddenWins, defaults={"selfplay.fast_moves": 0.5}):
    """A row is four planes: each side's discs and each side's moves, the mover's first.

    Then come the two numbers of moves, the number of empty cells, and whether that is odd.
    """

    name, shape, longest = "othello", Shape(FEATURES, FEATURES, 65, 2, (4, 8, 8)), 120
    first = (1 << 28 | 1 << 35, 1 << 27 | 1 << 36), 1 << 19 | 1 << 26 | 1 << 37 | 1 << 44
    grid, column_names, row_names = np.arange(64).reshape(8, 8), "abcdefgh", "12345678"
    names = (*(column + row for row in "12345678" for column in "abcdefgh"), "pass")
    cell_symmetries = square_symmetries(8)
    symmetries = tuple([*cells.tolist(), PASS] for cells in cell_symmetries)
    minimax_depth = 3

    def step(self, states: States, actions: Array) -> States:
        return _step_all(states, actions.astype(np.int64, copy=False))

    def sudden_wins(self, states: States) -> Array:
        """Taking the other side's last discs. Good play keeps few, and its own kind never punishes that."""
        return _wipe_outs(states)

    def encode(self, states: States) -> Array:
        return _encode_all(states)

    def scores(self, states: States) -> Array:
        """Discs."""
        discs: Array = np.bitwise_count(states["stones"].astype(np.uint64))
        return discs.astype(np.float32)

    def heuristic(self, states: States) -> Array:
        lead: Array = self.scores(states) @ [1, -1]
        return lead
