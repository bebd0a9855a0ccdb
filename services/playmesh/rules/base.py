"""What the rest of playmesh knows about a game: a few functions over arrays of states."""

import enum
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
MAX_ACTIONS = MAX_LONGEST = 2**15 - 1  # both are stored as int16
MAX_SEATS, MAX_FEATURES = 127, 2**20
MAX_FEATURE_COUNT, MAX_ACTIVE, MAX_PER_MOVE = 2**22, 2**14, 64
ROWS, POLICY, VALUE = "rows", "policy", "value"  # the tensors of every game's model


class Reads(enum.Enum):
    """What a network takes from a plain or compiled game."""

    DENSE = "features() alone"
    MOVES = "features(), and move features if the game has them"
    ACTIVE = "move features likewise; and active features in place of features(), if the game has them"


class Lists(NamedTuple):
    """The slots that end a row, one or more for each legal move. The policy has a column for each.

    A slot holds a legal action, that action's move features, and the next of the active features. Each
    number is stored plus one, so that 0 is padding, in as many bytes as the largest needs. A slot has all of
    its numbers' lowest bytes first, then their next ones. Further slots of zeros change nothing.
    """

    feature_count: int  # 0 if a slot has no active features
    per_slot: int  # active features
    move_feature_count: int  # 0 if a slot has no move features
    per_move: int
    actions: int  # 0 if a slot does not name its action

    @property
    def limits(self) -> list[int]:
        """The highest that each number of a slot can be."""
        moves = [self.actions] * bool(self.actions) + [self.move_feature_count] * self.per_move
        return moves + [self.feature_count] * self.per_slot

    @property
    def numbers(self) -> int:
        """In a slot."""
        return len(self.limits)

    @property
    def digits(self) -> int:
        """Bytes for a number."""
        return (max(self.limits).bit_length() + 7) // 8

    @property
    def slot_bytes(self) -> int:
        return self.numbers * self.digits


class Shape(NamedTuple):
    """The widths that a network for a game must have."""

    features: int  # bytes in a row, before any lists
    view: int  # the leading bytes that the mover can see; the policy may use no others
    actions: int
    seats: int  # at the largest table
    board: tuple[int, int, int] | None = None  # planes, height and width of the leading bytes

    @property
    def lists(self) -> Lists | None:
        """With them, the policy has a column for each slot, and not for each action."""
        return getattr(self, "_lists", None)

    def with_lists(self, lists: Lists | None) -> "Shape":
        vars(listed := _ListedShape(*self))["_lists"] = lists
        return listed if lists else Shape(*self)


class _ListedShape(Shape):
    """Lists are not a field, since a user's network may unpack the five."""


class Status(NamedTuple):
    """Whose turn it is in each state, and what they may do."""

    mover: Array  # int8 [n]: a seat, CHANCE or OVER
    legal: Array  # bool [n, actions]: all False once the game is over
    players: Array  # int8 [n]: seats in use


class Declaration(NamedTuple):
    """What a game's class says in its keywords: `class Pig(PlainGame, defaults={...})`."""

    defaults: Mapping[str, Any]  # settings, by dotted key
    networks: Mapping[str, str]  # its own networks, as `module:Class` by name
    opponents: Mapping[str, Any]  # functions, or Minimax, by name; weakest first


class Declaring:
    """Keywords take none of the class's own names, whatever playmesh comes to ask of a game."""

    __declaration__ = Declaration({}, {}, {})

    def __init_subclass__(
        cls,
        defaults: Mapping[str, Any] = {},
        networks: Mapping[str, str] = {},
        opponents: Mapping[str, Any] = {},
        **others: Any,
    ) -> None:
        super().__init_subclass__(**others)
        parts = zip(cls.__declaration__, (defaults, networks, opponents), strict=True)
        cls.__declaration__ = Declaration(*({**inherited, **own} for inherited, own in parts))


class Game(Declaring, ABC):
    """Batched rules. No method changes its arguments."""

    name: str  # given by `registry.create`
    shape: Shape
    encoding = 1  # raised whenever the meaning of a row changes
    longest: int  # in actions; a game that gets so far is a draw
    hidden = False  # whether a mover may not see the whole state
    symmetries: Sequence[Sequence[int]] = ()  # for each but the identity, what every action turns into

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
        """float32 [n, seats]: what each seat maximises, in finished states."""
        return ranks(self.scores(states), self.status(states).players)

    def chances(self, states: States) -> Array:
        """float32 [n, actions]: the probability of each outcome, where chance is to move."""
        legal = self.status(states).legal
        return np.asarray(legal / legal.sum(axis=1, keepdims=True), np.float32)

    def transform(self, states: States, symmetry: int) -> States:
        """The states' images under one of `symmetries`."""
        raise NotImplementedError("a game with symmetries needs a transform method")

    # Hidden information

    def sample_worlds(self, states: States, count: int, rng: Generator) -> States:
        """[n * count]: for each state, `count` states that look the same to its mover."""
        if self.hidden:
            raise NotImplementedError("this game has no sample_worlds method")
        return states.repeat(count)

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

    def pictures(self, states: States) -> list[str]:
        """What each state's mover sees, for a person."""
        return [""] * len(states)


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
