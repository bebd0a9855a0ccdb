"""What the rest of playmesh knows about a game: a few functions over arrays of states."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from playmesh import plugins
from playmesh.errors import InputError

Array = NDArray[Any]
# One state per element, of any dtype. Only the game looks inside.
States = NDArray[Any]
# Chooses an action for the mover of each state.
Strategy = Callable[[States, Generator], Array]

CHANCE = -1
OVER = -2
ONE = 16  # the byte that networks read as 1.0
MAX_ACTIONS = MAX_LONGEST = 2**15 - 1  # both are stored as int16
MAX_SEATS, MAX_FEATURES = 127, 2**20
ROWS, POLICY, VALUE = "rows", "policy", "value"  # the tensors of every game's model
# Methods of `Game` that only playmesh's own games may define, so that no user overrides one by accident.
RESERVED = frozenset(
    [
        "action_named",
        "advance",
        "check_limits",
        "clues",
        "contests",
        "fill_unknown",
        "legal_by_name",
        "parse",
        "pick_worlds",
        "random_actions",
        "strategy",
        "sudden_wins",
        "too_long",
    ]
)


class Shape(NamedTuple):
    """The widths that a network for a game must have."""

    features: int  # bytes in a row
    view: int  # the leading bytes that the mover can see; the policy may use no others
    actions: int
    seats: int  # at the largest table
    board: tuple[int, int, int] | None = None  # planes, height and width of the leading bytes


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

    name: str  # given by `games.create`
    shape: Shape
    encoding = 1  # raised whenever the meaning of a row changes
    longest: int  # no game has more actions
    hidden = False  # whether a mover may not see the whole state
    symmetries: Sequence[Sequence[int]] = ()  # for each but the identity, what every action turns into

    def __init_subclass__(cls) -> None:
        if not cls.__module__.startswith("playmesh.") and (taken := RESERVED & vars(cls).keys()):
            raise InputError(
                f"{cls.__name__} defines {min(taken)}, which playmesh keeps for itself; rename it"
            )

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

    def values(self, states: States) -> Array:
        """float32 [n, seats]: what each seat maximises, within -1 to 1, in finished states."""
        return ranks(self.scores(states), self.status(states).players)

    def chances(self, states: States) -> Array:
        """float32 [n, actions]: the probability of each outcome, where chance is to move."""
        legal = self.status(states).legal
        return np.asarray(legal / legal.sum(axis=1, keepdims=True), np.float32)

    def advance(self, states: States, actions: Array) -> tuple[States, Status]:
        """`step`, then play on through forced moves. Override it only for speed."""
        states = self.step(states, actions)
        status = Status(*map(np.array, self.status(states)))  # copies, which are changed below
        forced = np.flatnonzero(status.legal.sum(axis=1) == 1)
        for _ in range(self.longest + 1):
            if not len(forced):
                return states, status
            states[forced] = self.step(states[forced], status.legal[forced].argmax(axis=1))
            for column, changed in zip(status, self.status(states[forced]), strict=True):
                column[forced] = changed
            forced = forced[status.legal[forced].sum(axis=1) == 1]
        raise self.too_long()

    def sudden_wins(self, states: States) -> Array | None:
        """bool [n, actions]: actions that win at once, and are too rare in self-play to be learned.

        A search with proofs takes them, whatever the network thinks of them.
        """
        return None

    def transform(self, states: States, symmetry: int) -> States:
        """The states' images under one of `symmetries`."""
        raise NotImplementedError("a game with symmetries needs a transform method")

    # Hidden information

    def sample_worlds(self, states: States, count: int, rng: Generator) -> States:
        """[n * count]: for each state, `count` states that look the same to its mover."""
        if self.hidden:
            raise NotImplementedError("a game with `hidden = True` needs a sample_worlds method")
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

    def legal_by_name(self, state: States) -> dict[str, int]:
        names = self.action_names(state)[0]
        return {names[action]: int(action) for action in np.flatnonzero(self.status(state).legal[0])}

    def action_named(self, state: States, name: str) -> int:
        """Case and the space around a name count only where they tell two actions apart."""
        legal = self.legal_by_name(state)
        loose = [action for known, action in legal.items() if known.strip().lower() == name.strip().lower()]
        if name in legal or len(loose) == 1:
            return legal[name] if name in legal else loose[0]
        raise InputError(
            f"{name!r:.40} is not one of {', '.join(legal):.300}" if legal else "the game is over"
        )

    def parse(self, setup: Any, actions: Sequence[str]) -> States:
        """[1]: the state that a position from outside leads to. Raises InputError if there is none."""
        if setup and type(self).from_setups is Game.from_setups:
            raise InputError(f"{self.name} has no setup")
        with plugins.blamed_on("the setup is not valid"):
            state = self.from_setups([setup])
        for number, name in enumerate(actions, 1):
            try:
                state = self.step(state, np.array([self.action_named(state, name)]))
            except InputError as error:
                raise InputError(f"action {number}: {error}") from None
        return state

    def pictures(self, states: States) -> list[str]:
        """What each state's mover sees, for a person."""
        return [""] * len(states)

    # Play against others

    def contests(self, count: int, rng: Generator) -> States:
        """[count, games in each]: starts on which to compare players. Points add up over a contest.

        Unless chance varies them, games open with a few random moves; or all would go the same way.
        """
        starts = states = self.start(count, rng)
        rolls = 0
        for _ in range(0 if any(self.setups(starts)) else min(4, self.longest // 4)):
            rolls += int((self.status(states).mover == CHANCE).sum())
            if (self.status(states).mover == OVER).any():
                break
            after = self.step(states, self.random_actions(states, rng))
            states = np.where(self.status(after).mover == OVER, states, after)
        # One toss of a coin is not variety enough.
        return (starts if rolls > count or (rolls and self.hidden) else states)[:, None]

    def opponents(self) -> Mapping[str, Strategy]:
        """Fixed opponents of the game's own, beside `random` and `rollout`. Weakest first."""
        return {}

    def strategy(self, function: Callable[..., Any]) -> Strategy:
        """A user's opponent, which is written for this game's kind of state."""
        return function

    def random_actions(self, states: States, rng: Generator) -> Array:
        status = self.status(states)
        actions = sample(status.legal, rng)
        if (chance := status.mover == CHANCE).any():
            actions[chance] = sample(self.chances(states.compress(chance)), rng)
        return actions

    # Limits

    def too_long(self) -> InputError:
        return InputError(
            f"a game of {self.name} went past its `longest`, {self.longest}; run playmesh check-game"
        )

    def check_limits(self) -> None:
        features, view, actions, seats, board = self.shape
        if board is not None and len(board) != 3:
            raise InputError(f"{self.name}: its board's shape must be (planes, height, width), not {board!r}")
        for name, value, most in (
            ("features", features, MAX_FEATURES),
            ("view", view, features),
            ("actions", actions, MAX_ACTIONS),
            ("seats", seats, MAX_SEATS),
            ("longest", self.longest, MAX_LONGEST),
            ("board's size", math.prod(board) if board else 1, view),
        ):
            if not (isinstance(value, int | np.integer) and 1 <= value <= most):
                raise InputError(
                    f"{self.name}: its {name} must be a whole number from 1 to {most}, not {value!r}"
                )
        if any(sorted(images) != list(range(actions)) for images in self.symmetries):
            raise InputError(f"{self.name}: each symmetry must list all {actions} actions, once each")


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


def ranks(scores: Array, players: Array) -> Array:
    """1 for a seat that outscores all others, down to -1. A lone player's points count as they are."""
    seated = np.arange(scores.shape[1]) < players[:, None]
    lead = (np.sign(scores[:, :, None] - scores[:, None, :]) * seated[:, None, :]).sum(axis=2)
    ranked = np.where(players[:, None] > 1, lead / np.maximum(players[:, None] - 1, 1), scores)
    return np.where(seated, ranked, 0).astype(np.float32)
