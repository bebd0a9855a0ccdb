"""A game written for one state in plain Python, and the adapter that batches it."""

import copy
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from playmesh import progress
from playmesh.errors import InputError
from playmesh.games.base import (
    CHANCE,
    ONE,
    OVER,
    Array,
    Declaring,
    Game,
    Shape,
    States,
    Status,
    Strategy,
    ranks,
)
from playmesh.games.extensions import ObservedActions, WithEvidence

OPENING_STEPS = 10_000  # of chance, in the search for a state in which a seat moves


class PlainGame(Declaring, ABC):
    """An instance is one state, and the constructor makes the first. Only chance moves may be random."""

    players: int
    actions: int  # numbered from 0; chance's outcomes use the same numbers
    longest: int  # no game has more actions, chance's included
    hidden = False  # whether a mover may not see the whole state; then `resample` is needed
    encoding = 1
    board_shape: tuple[int, int, int] | None = None  # planes, height and width of the leading features
    symmetries: Sequence[Sequence[int]] = ()  # for each, what every action turns into

    @abstractmethod
    def mover(self) -> int:
        """A seat, CHANCE or OVER."""

    @abstractmethod
    def legal(self) -> Iterable[int]:
        """The mover's actions, or chance's outcomes."""

    @abstractmethod
    def play(self, action: int) -> None:
        """Change this state by one legal action."""

    @abstractmethod
    def features(self) -> ArrayLike:
        """What the mover can see: always as many numbers, from 0 to 15, kept to the nearest 16th."""

    @abstractmethod
    def scores(self) -> Sequence[float]:
        """Points by seat, once the game is over."""

    def values(self) -> Sequence[float] | None:
        """What each seat maximises, from -1 to 1. None ranks the seats by their scores."""
        return None

    def chance_weight(self, outcome: int) -> float:
        """A legal outcome's weight. The weights need not add up to 1."""
        return 1.0

    def hidden_features(self) -> ArrayLike:
        """Numbers about what the mover cannot see. Only the network's value may use them."""
        return ()

    def resample(self, rng: Generator) -> None:
        """Draw afresh whatever the mover cannot see."""
        raise NotImplementedError("a game with `hidden = True` needs a resample method")

    def transform(self, symmetry: int) -> None:
        """Change this state into its image under one of `symmetries`."""
        raise NotImplementedError("a game with symmetries needs a transform method")

    def action_name(self, action: int) -> str:
        return str(action)

    def picture(self) -> str:
        """What the mover sees, for a person."""
        return ""

    def copy(self) -> Self:
        """Most of the search's time can go here: a quicker copy pays."""
        return copy.deepcopy(self)


class WithPlainEvidence(ABC):
    """For a `PlainGame`: the search prefers the worlds in which the opponents' earlier choices make sense."""

    @abstractmethod
    def observed_actions(self) -> Iterable[tuple[PlainGame, int]]:
        """Each earlier choice that the mover saw an opponent make, and the state in which it was made."""


def as_states(items: Iterable[PlainGame]) -> States:
    return np.fromiter(items, object)


class Batched(Game):
    """Its states are PlainGame objects, which are copied before they are changed."""

    def __init__(self, kind: Callable[[], PlainGame]) -> None:
        self.kind, self._first = kind, (first := kind())
        for name in ("players", "actions", "longest"):
            if not isinstance(value := getattr(first, name), int | np.integer) or value < 1:
                raise InputError(
                    f"{type(first).__name__}.{name} must be a whole number from 1, not {value!r:.40}"
                )
        self.longest, self.hidden, self.encoding = first.longest, first.hidden, first.encoding
        self.symmetries, self.__declaration__ = first.symmetries, first.__declaration__
        state, rng = first.copy(), random.Random(0)
        for _ in range(OPENING_STEPS):
            if state.mover() >= 0:
                break
            if state.mover() == OVER:
                state = first.copy()
            if state.mover() == CHANCE and (outcomes := list(state.legal())):
                state.play(rng.choices(outcomes, [max(state.chance_weight(o), 1e-12) for o in outcomes])[0])
        if state.mover() < 0:
            raise InputError("the game ends, or chance goes on, before any seat moves")
        view = np.size(state.features())
        features = view + np.size(state.hidden_features())
        self.shape = Shape(features, view, first.actions, first.players, first.board_shape)

    def start(self, count: int, rng: Generator) -> States:
        return as_states([self._first] * count)

    def status(self, states: States) -> Status:
        movers = [state.mover() for state in progress.noting(states)]
        choices = [
            [] if mover == OVER else list(s.legal())
            for s, mover in zip(progress.noting(states), movers, strict=True)
        ]
        actions = np.array([action for legal in choices for action in legal], np.int64)
        if len(wrong := actions[(actions < 0) | (actions >= self.shape.actions)]):
            raise InputError(f"legal() gave {wrong[0]}, and actions are from 0 to {self.shape.actions - 1}")
        legal = np.zeros((len(states), self.shape.actions), bool)
        legal[np.arange(len(states)).repeat([len(choice) for choice in choices]), actions] = True
        return Status(np.array(movers, np.int8), legal, np.full(len(states), self.shape.seats, np.int8))

    def _changed(self, states: States, change: str, arguments: Iterable[Any]) -> States:
        copies = [state.copy() for state in states]
        for state, argument in zip(progress.noting(copies), arguments, strict=True):
            if isinstance(result := getattr(state, change)(argument), PlainGame) and result is not state:
                raise InputError(f"{change}() must change the state itself, not return another")
        return as_states(copies)

    def step(self, states: States, actions: Array) -> States:
        return self._changed(states, "play", actions.tolist())

    def encode(self, states: States) -> Array:
        parts, view = [[state.features() for state in progress.noting(states)]], self.shape.view
        if rest := self.shape.features - view:
            parts.append([state.hidden_features() for state in progress.noting(states)])
        try:
            numbers = np.hstack(
                [
                    np.array(p, np.float32).reshape(len(states), n)
                    for p, n in zip(parts, (view, rest), strict=False)
                ]
            )
        except ValueError:
            raise InputError("features() and hidden_features() must always give as many numbers") from None
        if not 0 <= numbers.min(initial=0) <= numbers.max(initial=0) <= 255 / ONE:
            raise InputError(f"features must be from 0 to 15, not {numbers.min():g} to {numbers.max():g}")
        rows: Array = np.rint(ONE * numbers).astype(np.uint8)
        return rows

    def scores(self, states: States) -> Array:
        return np.array([state.scores() for state in progress.noting(states)], np.float32).reshape(
            len(states), self.shape.seats
        )

    def values(self, states: States) -> Array:
        values = [state.values() for state in progress.noting(states)]
        if values and values[0] is not None:
            return np.array(values, np.float32)
        return ranks(self.scores(states), np.full(len(states), self.shape.seats))

    def chances(self, states: States) -> Array:
        weights = np.zeros((len(states), self.shape.actions), np.float32)
        for row, state in zip(weights, progress.noting(states), strict=True):
            outcomes = list(state.legal())
            row[outcomes] = [state.chance_weight(outcome) for outcome in outcomes]
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def sample_worlds(self, states: States, count: int, rng: Generator) -> States:
        worlds = states.repeat(count)
        return self._changed(worlds, "resample", [rng] * len(worlds)) if self.hidden else worlds

    def transform(self, states: States, symmetry: int) -> States:
        return self._changed(states, "transform", [symmetry] * len(states))

    def action_names(self, states: States) -> list[list[str]]:
        names = [[""] * self.shape.actions for _ in states]
        for row, state in zip(names, states, strict=True):
            for action in state.legal() if state.mover() != OVER else ():
                row[action] = state.action_name(action)
        return names

    def pictures(self, states: States) -> list[str]:
        return [state.copy().picture() for state in states]


class BatchedWithEvidence(Batched, WithEvidence):
    def observed_actions(self, worlds: States) -> ObservedActions:
        seen = [list(world.observed_actions()) for world in progress.noting(worlds)]
        return ObservedActions(
            np.arange(len(worlds)).repeat([len(choices) for choices in seen]),
            as_states(state for choices in seen for state, _ in choices),
            np.array([action for choices in seen for _, action in choices], np.int64),
        )


def batched_strategy(function: Callable[[PlainGame, Generator], int]) -> Strategy:
    return lambda states, rng: np.array([function(state.copy(), rng) for state in states])
