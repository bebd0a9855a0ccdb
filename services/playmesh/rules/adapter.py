"""What it takes to make a `Game` of rules for one state, whether they are compiled or not."""

import random
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from playmesh import progress
from playmesh.errors import InputError, OutOfRange
from playmesh.rules.base import CHANCE, OVER, Array, Game, Shape, States, Status, Strategy
from playmesh.rules.extensions import Target, WithTargets
from playmesh.rules.legal_moves import LegalMoves, WithLegalMoves
from playmesh.rules.plain import PlainGame, WithChoices, WithClaims, WithPlainTargets, WithSetup
from playmesh.rules.quantising import Quantiser

OPENING_STEPS = 10_000  # of chance, in the search for a state in which a seat moves
UNEVEN = "features() and hidden_features() must always give as many numbers"


def _first_choice(first: PlainGame) -> PlainGame:
    state, rng = first.copy(), random.Random(0)
    for _ in range(OPENING_STEPS):
        if state.mover() >= 0:
            return state
        if state.mover() == OVER:
            state = first.copy()
        if state.mover() == CHANCE and (outcomes := list(state.legal())):
            state.play(rng.choices(outcomes, [max(state.chance_weight(o), 1e-12) for o in outcomes])[0])
    raise InputError("the game ends, or chance goes on, before any seat moves")


class Adapter(Game, WithLegalMoves, WithTargets):
    def __init__(self, kind: Callable[[], PlainGame]) -> None:
        self.kind, self.first = kind, (first := kind())
        for name in ("players", "actions", "longest"):
            if not isinstance(value := getattr(first, name), int | np.integer) or value < 1:
                raise InputError(
                    f"{type(first).__name__}.{name} must be a whole number from 1, not {value!r:.40}"
                )
        self.longest, self.hidden, self.encoding = first.longest, first.hidden, first.encoding
        self.symmetries, self.__declaration__ = first.symmetries, first.__declaration__
        self.__adapted__, self.has_choices = first, isinstance(first, WithChoices)
        self._measure_features()
        self._quantiser = Quantiser()

    def _measure_features(self) -> None:
        first, view = self.first, np.size((state := _first_choice(self.first)).features())
        features = view + np.size(state.hidden_features())
        # As the game gives them. The network's may be wider.
        self.shape = self.own_shape = Shape(features, view, first.actions, first.players, first.board_shape)

    @abstractmethod
    def state_of(self, state: PlainGame) -> States:
        """[1]"""

    @abstractmethod
    def objects(self, states: States) -> Iterable[PlainGame]:
        """Copies, as instances of the user's class."""

    @abstractmethod
    def features(self, states: States) -> Array:
        """float32 [n, own_shape.features], in the game's own units."""

    @abstractmethod
    def legal_moves(self, states: States, every_legal: bool = False) -> LegalMoves: ...

    def status(self, states: States) -> Status:
        return self.legal_moves(states, every_legal=True).as_status(self.shape.actions)

    def from_setups(self, setups: Sequence[Any]) -> States:
        states = self.start(len(setups), np.random.default_rng(0))
        for index, setup in enumerate(setups):
            if not setup:
                continue
            if not isinstance(state := self.first.copy(), WithSetup):
                raise InputError(f"{self.name} has no setup")
            if not isinstance(setup, Mapping):
                raise InputError("a setup is a JSON object")
            state.set_up(setup)
            states[index : index + 1] = self.state_of(state)
        return states

    def unclaimed(self, state: States) -> States:
        """[1]: going on, if the game ended where people need not end it."""
        if not (isinstance(self.first, WithClaims) and self.legal_moves(state).mover[0] == OVER):
            return state
        (one,) = self.objects(state)
        cast(WithClaims, one).play_on()
        return self.state_of(one)

    def targets(self) -> Mapping[str, Target]:
        return self.first.targets() if isinstance(self.first, WithPlainTargets) else {}

    def defines(self, method: str) -> bool:
        return getattr(type(self.first), method) is not getattr(PlainGame, method)

    def write_rows_with(self, shape: Shape, quantiser: Quantiser) -> None:
        self.shape, self._quantiser = shape, quantiser

    def _misfit(self, states: States) -> InputError:
        """Some feature of these states could not be written."""
        if not (len(self._quantiser.segments) and np.isfinite(self.features(states)).all()):
            return InputError(f"{self.name}: features() gave numbers that are not finite: NaN or infinity")
        return OutOfRange(
            f"{self.name}: random play showed only a board of flags, so this run has no room for the other "
            "numbers that features() now gives. Add any feature after the board, and start a new run"
        )

    def action_names(self, states: States) -> list[list[str]]:
        names = [[""] * self.shape.actions for _ in states]
        for row, state, legal in zip(
            names, self.objects(states), self.legal_moves(states, True).moves, strict=True
        ):
            for action in legal[legal >= 0].tolist():
                row[action] = state.action_name(action)
        return names

    def pictures(self, states: States) -> list[str]:
        return [state.picture() for state in self.objects(states)]

    def strategy(self, function: Callable[[PlainGame, Generator], int]) -> Strategy:
        """From a user's opponent, which takes one state."""
        return lambda states, rng: np.array([function(s, rng) for s in progress.noting(self.objects(states))])


def has_worlds(game: Game) -> bool:
    """Whether `sample_worlds` works."""
    if isinstance(game, Adapter):
        return not game.hidden or game.defines("resample")
    return not game.hidden or type(game).sample_worlds is not Game.sample_worlds
