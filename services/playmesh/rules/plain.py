"""A game written for one state in plain Python."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from numpy.random import Generator
from numpy.typing import ArrayLike

from playmesh.rules.base import Array, Declaring
from playmesh.rules.extensions import Target


class PlainGame(Declaring, ABC):
    """An instance is one state, and the constructor makes the first. Only chance moves may be random."""

    players: int
    actions: int  # numbered from 0; chance's outcomes use the same numbers
    longest: int  # in actions, chance's included; a game that gets so far is a draw
    hidden = False  # whether a mover may not see the whole state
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

    def features(self) -> ArrayLike:
        """What the mover can see: always as many numbers, in any units. Optional with active features."""
        return ()

    @abstractmethod
    def scores(self) -> Sequence[float]:
        """Points by seat, once the game is over."""

    def values(self) -> Sequence[float] | None:
        """What each seat maximises, in any units. None ranks the seats by their scores."""
        return None

    def chance_weight(self, outcome: int) -> float:
        """A legal outcome's weight. The weights need not add up to 1."""
        return 1.0

    def hidden_features(self) -> ArrayLike:
        """Numbers about what the mover cannot see. Only the network's value may use them."""
        return ()

    def resample(self, rng: Generator) -> None:
        """Draw afresh whatever the mover cannot see. Only a search, and the opponent `rollout`, need it."""
        raise NotImplementedError("this game has no resample method")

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


class CompiledGame(PlainGame):
    """A `PlainGame` whose rules Numba compiles. The class's annotations name the fields of its state.

    The constructor gives each field a number or a NumPy array. Any other attribute is a constant.
    """


class WithActiveFeatures(ABC):
    """For a `PlainGame` or a `CompiledGame`: describes a position to the network `sparse`."""

    feature_count: int

    @abstractmethod
    def active_features(self) -> Iterable[int]:
        """The facts that hold now, as the mover sees them: any number of ints below `feature_count`."""


class WithMoveFeatures(ABC):
    """For a `PlainGame` or a `CompiledGame`: the network scores each move from facts about it."""

    move_feature_count: int

    @abstractmethod
    def move_features(self, action: int) -> Sequence[int]:
        """Of a legal action, as the mover sees it: always as many ints, each below `move_feature_count`."""


class WithPlainEvidence(ABC):
    """For a `PlainGame`: the search prefers the worlds in which the opponents' earlier choices make sense."""

    @abstractmethod
    def observed_actions(self) -> Iterable[tuple[PlainGame, int]]:
        """Each earlier choice that the mover saw an opponent make, and the state in which it was made."""


class WithChoices(ABC):
    """For a `PlainGame` or a `CompiledGame`: playmesh's players leave some legal moves out."""

    @abstractmethod
    def choices(self) -> Iterable[int]:
        """Those of `legal` that are worth trying; at least one. Any legal move is accepted from outside."""


class WithEndingHint(ABC):
    """For a `CompiledGame`: spares the search from trying every move to see whether it ends the game."""

    @abstractmethod
    def may_end(self, action: int) -> bool:
        """False only if the game cannot be over after this legal action."""


class WithSetup(ABC):
    """For a `PlainGame` or a `CompiledGame`: a position from outside may start elsewhere."""

    @abstractmethod
    def set_up(self, setup: Mapping[str, Any]) -> None:
        """Change the first state into the one described, or raise InputError. It is never compiled."""


class WithRandomSetup(WithSetup):
    """Self-play's games start from varied setups, so that the network learns to play them all."""

    @abstractmethod
    def random_setup(self, rng: Generator) -> Mapping[str, Any]:
        """One that `set_up` takes, of JSON's types; empty for the usual start. It is never compiled."""


class WithTolerance(ABC):
    """For a `PlainGame` or a `CompiledGame` that other people play by looser rules."""

    @abstractmethod
    def tolerated(self) -> Iterable[int]:
        """Actions that are not legal, but that `play` takes from outside. It is never compiled."""


class WithTerritory(ABC):
    """For a game of two seats that people end by passing, and score without the pieces that are dead.

    Its cells are its first actions, and another is named "pass". Nothing here is compiled.
    """

    @abstractmethod
    def occupants(self) -> ArrayLike:
        """By cell: 1 for a piece of seat 0, -1 for one of seat 1, or 0."""

    @abstractmethod
    def ownership(self) -> ArrayLike:
        """Likewise, who would score each cell if the game ended now."""

    @abstractmethod
    def play_out(self) -> None:
        """Change this state, even if it is over, into one whose players go on to capture what is dead."""

    @abstractmethod
    def remove_dead(self, expected: Array) -> None:
        """Take off the pieces that are lost, by each cell's `expected` ownership."""


class WithClaims(ABC):
    """For a `PlainGame` or a `CompiledGame` that ends by itself where people must claim a draw."""

    @abstractmethod
    def play_on(self) -> None:
        """For a position from outside that is over: undo such an ending. It is never compiled."""


class WithShorthand(ABC):
    """For a `PlainGame` or a `CompiledGame` whose records write moves otherwise than `action_name` does."""

    @abstractmethod
    def code_of(self, text: str) -> int:
        """What a written move says, in any position; or -1 if it is none. It is never compiled."""

    @abstractmethod
    def action_for(self, code: int) -> int:
        """The one legal action that it can mean here, or -1."""


class WithPlainTargets(ABC):
    """For a `PlainGame` or a `CompiledGame`: gives training more to learn from in each game."""

    @abstractmethod
    def targets(self) -> Mapping[str, Target]:
        """By name. It is never compiled."""

    @abstractmethod
    def target_values(self, end: Self) -> ArrayLike:
        """All of the targets' numbers in order, as this state's mover sees them. Its game ended in `end`."""
