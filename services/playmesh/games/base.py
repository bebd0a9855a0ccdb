"""What the rest of playmesh knows about a game: a few functions over arrays of states."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
# One state per element, of any dtype. Only the game looks inside.
States = NDArray[Any]
# Chooses an action for the mover of each state.
Strategy = Callable[[States, Generator], Array]

CHANCE = -1
OVER = -2
ONE = 16  # the byte that networks read as 1.0
ROWS, POLICY, VALUE = "rows", "policy", "value"  # the tensors of every game's model


class Shape(NamedTuple):
    """The widths that a network for a game must have."""

    features: int  # bytes in a row
    view: int  # the leading bytes that the mover can see; the policy may use no others
    actions: int
    seats: int  # at the largest table


class Status(NamedTuple):
    """Whose turn it is in each state, and what they may do."""

    mover: Array  # int8 [n]: a seat, CHANCE or OVER
    legal: Array  # bool [n, actions]: all False once the game is over
    players: Array  # int8 [n]: seats in use


class Clues(NamedTuple):
    """Earlier choices of the mover's opponents, as they would have looked in some worlds."""

    world: Array  # int [k]: the world that each choice belongs to
    states: States  # [k]: the state in which it was made
    actions: Array  # int [k]: what was chosen


class Game(ABC):
    """Batched rules. No method changes its arguments."""

    name: str
    shape: Shape
    encoding: int  # raised whenever the meaning of a row changes
    longest: int  # no game has more actions
    hidden = False  # whether a mover may not see the whole state

    @abstractmethod
    def start(self, count: int, rng: Generator) -> States:
        """New games."""

    @abstractmethod
    def status(self, states: States) -> Status: ...

    @abstractmethod
    def step(self, states: States, actions: Array) -> States:
        """The states after one legal action each."""

    @abstractmethod
    def encode(self, states: States) -> Array:
        """uint8 [n, features]: the network's input, for states in which a seat is to move."""

    @abstractmethod
    def scores(self, states: States) -> Array:
        """float32 [n, seats]: the game's own points, by seat, in finished states."""

    @abstractmethod
    def values(self, states: States) -> Array:
        """float32 [n, seats]: what each seat maximises, within -1 to 1, in finished states."""

    def chances(self, states: States) -> Array:
        """float32 [n, actions]: the probability of each outcome, where chance is to move."""
        legal = self.status(states).legal
        return np.asarray(legal / legal.sum(axis=1, keepdims=True), np.float32)

    def advance(self, states: States, actions: Array) -> tuple[States, Status]:
        """`step`, then play on through forced moves. Override it only for speed."""
        states = self.step(states, actions)
        while True:
            status = self.status(states)
            forced = np.flatnonzero(status.legal.sum(axis=1) == 1)
            if not len(forced):
                return states, status
            states[forced] = self.step(states[forced], status.legal[forced].argmax(axis=1))

    # Hidden information

    def sample_worlds(self, states: States, count: int, rng: Generator) -> States:
        """[n * count]: for each state, `count` states that look the same to its mover."""
        return states.repeat(count)

    def fill_unknown(self, states: States, count: int, rng: Generator) -> States:
        """[n * count]: like `sample_worlds`, but draws only what a parsed position left out."""
        return states.repeat(count)

    def clues(self, worlds: States) -> Clues:
        """The choices by which `pick_worlds` can tell likely worlds from unlikely ones."""
        return Clues(np.empty(0, np.int64), worlds[:0], np.empty(0, np.int64))

    def pick_worlds(self, candidates: States, evidence: Array, count: int, rng: Generator) -> States:
        """[n * count]: draw from candidate worlds in proportion to their likelihood.

        `evidence` is [n, candidates per state, seats]: the log-likelihood of each seat's choices.
        """
        states, each, _ = evidence.shape
        noisy = evidence.sum(axis=2)[:, None, :] + rng.gumbel(size=(states, count, each))
        picks: Array = noisy.argmax(axis=2) + each * np.arange(states)[:, None]
        picked: States = candidates.take(picks.ravel())
        return picked

    # Notation

    def setups(self, starts: States) -> list[Any]:
        """As JSON values, whatever sets each new game apart from others; None if nothing does."""
        return [None] * len(starts)

    def from_setups(self, setups: Sequence[Any]) -> States:
        """The inverse of `setups`, for stored games."""
        return self.start(len(setups), np.random.default_rng(0))

    def action_names(self, states: States) -> list[list[str]]:
        """For each state, the name of each action by its number."""
        return [[str(action) for action in range(self.shape.actions)]] * len(states)

    @abstractmethod
    def parse(self, setup: Any, actions: Sequence[str]) -> States:
        """[1]: the state that a position from outside leads to. Raises InputError if there is none."""

    # Play against others

    def contests(self, count: int, rng: Generator) -> States:
        """[count, games in each]: starts on which to compare players. Points add up over a contest."""
        return self.start(count, rng)[:, None]

    def opponents(self) -> Mapping[str, Strategy]:
        """Fixed opponents, weakest first."""
        return {"random": self.random_actions}

    def random_actions(self, states: States, rng: Generator) -> Array:
        return sample(self.status(states).legal, rng)


def sample(weights: Array, rng: Generator) -> Array:
    """For each row, an index drawn in proportion to its weight."""
    running = weights.cumsum(axis=1, dtype=np.float64)
    drawn: Array = (running <= rng.random((len(weights), 1)) * running[:, -1:]).sum(axis=1)
    return drawn


def rotate(values: Array, by: Array, players: Array) -> Array:
    """Column k of the result is column `by + k` around each row's table. Empty seats get 0.

    Rotating by the mover turns values by seat into the network's order; by minus the mover, back.
    """
    seats = np.arange(values.shape[1])
    turned = np.take_along_axis(values, (seats + by[:, None]) % players[:, None], axis=1)
    return np.where(seats < players[:, None], turned, 0)


def margins(scores: Array, players: Array) -> Array:
    """Each seat's points minus the mean of the others' points. Empty seats get 0."""
    others = (scores.sum(axis=1, keepdims=True) - scores) / np.maximum(players[:, None] - 1, 1)
    return np.where(np.arange(scores.shape[1]) < players[:, None], scores - others, 0)
