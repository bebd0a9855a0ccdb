"""The replay window."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from playmesh.encoding.calibration import is_plain
from playmesh.jit import nogil_kernel
from playmesh.learning.examples import Examples
from playmesh.rules.base import Array, Game
from playmesh.rules.extensions import targets_of
from playmesh.rules.legal_moves import NO_ACTION
from playmesh.rules.lists import row_bytes

SLACK = 1.25  # by which the ring of moves grows


def example_bytes(game: Game, moves: float) -> int:
    """With so many moves on average. A plain game's rows are held in place of its states."""
    state = game.start(1, np.random.default_rng(0)).itemsize
    if is_plain(game):
        state = (1 + len(game.symmetries)) * (row_bytes(game.shape, moves) + 48 * bool(game.shape.lists))
    extras = sum(target.size for target in targets_of(game).values())
    return round(state + 4 * moves * SLACK + 4 * game.shape.seats + 2 * extras + 19)


class ReplayWindow:
    """A ring that holds the newest `capacity` examples. Their moves lie end to end in another."""

    def __init__(self, capacity: int, whole_games: bool = False) -> None:
        """With `whole_games`, a draw is of examples that were added one after another, new ones first.

        Drawing as many at random would miss a third of them, and double the noise in what is learned.
        """
        self._capacity, self._whole_games = capacity, whole_games
        self._ring: Examples | None = None  # with no slots
        self._added = self._drawn = 0
        self._first, self._count = np.empty(capacity, np.int64), np.empty(capacity, np.int16)
        self._pairs = np.empty((1, 2), np.int16)  # a move, and its probability's bits
        self._pairs_added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    @property
    def bytes(self) -> int:
        return sum(array.nbytes for array in (*(self._ring or ()), self._first, self._count, self._pairs))

    def add(self, examples: Examples) -> None:
        count = min(len(examples.states), self._capacity)
        examples = Examples(*(column[len(column) - count :] for column in examples))
        fixed = examples._replace(moves=examples.moves[:, :0], policy=examples.policy[:, :0])
        if self._ring is None:
            self._ring = Examples(*(np.empty((self._capacity, *c.shape[1:]), c.dtype) for c in fixed))
        places, listed = np.arange(self._added, self._added + count) % self._capacity, examples.moves >= 0
        self._ring.states.put(places, fixed.states)  # assignment would copy records field by field
        for ring, column in zip(self._ring[1:], fixed[1:], strict=True):
            ring[places] = column
        counts, self._added = listed.sum(axis=1), self._added + count
        self._first[places], self._count[places] = self._pairs_added + counts.cumsum() - counts, counts
        if count:
            self._append(np.stack([examples.moves[listed], examples.policy[listed].view(np.int16)], axis=1))

    def _append(self, pairs: Array) -> None:
        oldest, end = self._first[(self._added - len(self)) % self._capacity], self._pairs_added + len(pairs)
        if end - oldest > len(self._pairs):
            kept = np.roll(self._pairs, -oldest, axis=0)[: max(self._pairs_added - oldest, 0)]
            self._pairs = np.empty((math.ceil(SLACK * (end - oldest)), 2), np.int16)
            self._pairs[: len(kept)] = kept
            self._first[: len(self)] -= oldest
            self._pairs_added, end = self._pairs_added - oldest, end - oldest
        self._pairs[np.arange(self._pairs_added, end) % len(self._pairs)], self._pairs_added = pairs, end

    def draw(self, count: int, among_newest: int, rng: Generator) -> Examples:
        among = min(among_newest, len(self))
        if self._whole_games:
            if (oldest := min(self._added - self._drawn, among)) >= count:
                self._drawn = self._added - oldest + count
            else:
                oldest = int(rng.integers(among))
            ages = (oldest - 1 - np.arange(count)) % among
        else:
            ages = rng.integers(among, size=count)
        return self._at((self._added - 1 - ages) % self._capacity)

    def everything(self) -> Examples:
        """Oldest first."""
        return self._at(np.arange(self._added - len(self), self._added) % self._capacity)

    def state(self) -> dict[str, Array]:
        """Its own arrays, in a form that needs no pickle."""
        if self._ring is None:
            return {}
        held = {**self._ring._asdict(), "first": self._first, "count": self._count}
        arrays = {name: column[: len(self)] for name, column in held.items()}
        if arrays["states"].dtype.hasobject:  # rows of any length, as `bytes`
            arrays["states"] = arrays["states"]["rows"].astype(bytes)
        counters = np.array([self._capacity, self._added, self._drawn, self._pairs_added])
        return {**arrays, "pairs": self._pairs, "counters": counters}

    def restore(self, state: Mapping[str, Array]) -> None:
        def whole(held: Array) -> Array:
            column = np.empty((self._capacity, *held.shape[1:]), held.dtype)
            column[: len(held)] = held
            return column

        if not state:
            return
        self._capacity, self._added, self._drawn, self._pairs_added = state["counters"].tolist()
        ring = Examples(*(state[name] for name in Examples._fields))
        if (rows := ring.states).dtype.kind == "S":
            ring = ring._replace(states=np.empty(len(rows), [("rows", object, rows.shape[1:])]))
            ring.states["rows"] = rows
        self._ring, self._pairs = Examples(*map(whole, ring)), state["pairs"]
        self._first, self._count = whole(state["first"]), whole(state["count"])

    def _at(self, places: Array) -> Examples:
        assert self._ring is not None
        moves, shares = _padded(self._pairs, self._first.take(places), self._count.take(places))
        return self._ring.take(places)._replace(moves=moves, policy=shares.view(np.float16))


@nogil_kernel
def _padded(pairs: Array, firsts: Array, counts: Array) -> tuple[Array, Array]:
    moves = np.full((len(firsts), counts.max()), NO_ACTION, np.int16)
    shares = np.zeros_like(moves)
    for index in range(len(firsts)):
        at = firsts[index] % len(pairs)
        for slot in range(counts[index]):
            moves[index, slot], shares[index, slot] = pairs[at, 0], pairs[at, 1]
            at = at + 1 if at + 1 < len(pairs) else 0
    return moves, shares
