"""Connect Four. A column has seven bits, from the bottom up. The top one is spare, so no line wraps."""

import numpy as np

from playmesh.api import ONE, Array, Shape, States, count_bits, kernel
from playmesh.games.bitboard import NOBODY, BoardGame, State, end, write_bits

COLUMNS, ROWS, STRIDE = 7, 6, 7
CELLS = COLUMNS * ROWS
BOTTOM = sum(1 << STRIDE * column for column in range(COLUMNS))
BOARD: int = BOTTOM * (2**ROWS - 1)
STEPS = (1, STRIDE - 1, STRIDE, STRIDE + 1)  # along each direction of a line
_FOURS = (sum(1 << cell + n * step for n in range(4)) for step in STEPS for cell in range(COLUMNS * STRIDE))
LINES = np.array([line for line in _FOURS if line & BOARD == line])  # all 69
PLANES = 5
FEATURES = PLANES * CELLS + 2 * len(LINES) + 1


@kernel
def _threats(stones: int, taken: int) -> int:
    """The empty cells that would complete four."""
    cells = 0
    for step in STEPS:
        before, after = stones << step & stones << 2 * step, stones >> step & stones >> 2 * step
        cells |= before & (stones << 3 * step | stones >> step) | after & (
            stones >> 3 * step | stones << step
        )
    return cells & BOARD & ~taken


@kernel
def _play(state: State, column: int) -> None:
    seat, taken = state.mover, state.stones[0] | state.stones[1]
    cell = taken + BOTTOM & 2**ROWS - 1 << STRIDE * column
    won = cell & _threats(state.stones[seat], taken)
    state.stones[seat] |= cell
    state.mover = 1 - seat
    if not cell << 1 & BOARD:
        state.moves ^= 1 << column
    if won or not state.moves:
        end(state, seat if won else NOBODY)


@kernel
def _step_all(states: States, actions: Array) -> States:
    states = states.copy()
    for index in range(len(states)):
        _play(states[index], actions[index])
    return states


@kernel
def _packed(bits: int) -> int:
    """Without each column's spare bit."""
    packed = 0
    for column in range(COLUMNS):
        packed |= (bits >> STRIDE * column & 2**ROWS - 1) << ROWS * column
    return packed


@kernel
def _encode_all(states: States) -> Array:
    rows = np.empty((len(states), FEATURES), np.uint8)
    for index in range(len(states)):
        state, row = states[index], rows[index]
        own, other = state.stones[state.mover], state.stones[1 - state.mover]
        taken = own | other
        for plane, bits in enumerate(
            (own, other, taken + BOTTOM, _threats(own, taken), _threats(other, taken))
        ):
            write_bits(row, CELLS * plane, _packed(bits), CELLS)
        for side, (ours, theirs) in enumerate(((own, other), (other, own))):
            part = row[PLANES * CELLS + side * len(LINES) :]
            for line in range(len(LINES)):
                part[line] = ONE * max(count_bits(ours & LINES[line]) - 1, 0) * (theirs & LINES[line] == 0)
        row[-1] = ONE * state.mover
    return rows


class ConnectFour(BoardGame, defaults={"selfplay.games": 4096}):
    """A row is five planes: each side's stones, the playable cells, and the cells where each side would win.

    Then comes each side's hold on every open line (1 for two stones, 2 for three), and the mover's seat.
    """

    name, shape, longest = (
        "connect_four",
        Shape(FEATURES, FEATURES, COLUMNS, 2, (PLANES, COLUMNS, ROWS)),
        CELLS,
    )
    first = (0, 0), 2**COLUMNS - 1
    grid, column_names = np.arange(COLUMNS * STRIDE).reshape(COLUMNS, STRIDE).T[ROWS - 1 :: -1], "1234567"
    names = column_names
    cell_symmetries = (np.arange(COLUMNS * STRIDE).reshape(COLUMNS, STRIDE)[::-1].ravel(),)
    symmetries = (range(COLUMNS - 1, -1, -1),)
    minimax_depth = 4

    def step(self, states: States, actions: Array) -> States:
        return _step_all(states, actions.astype(np.int64, copy=False))

    def encode(self, states: States) -> Array:
        return _encode_all(states)
