"""What it takes to make a `Game` of rules for one state, whether they are compiled or not."""

import json
import math
import random
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from playmesh import plugins, progress
from playmesh.errors import InputError, OutOfRange
from playmesh.rules.base import (
    CHANCE,
    MAX_ACTIVE,
    MAX_FEATURE_COUNT,
    MAX_PER_MOVE,
    OVER,
    Array,
    Game,
    Lists,
    Shape,
    States,
    Status,
    Strategy,
)
from playmesh.rules.drawing import Drawing, Drawn, WithBatchedDrawing, WithDrawing
from playmesh.rules.extensions import Target, WithTargets
from playmesh.rules.legal_moves import LegalMoves, WithLegalMoves, move_counts
from playmesh.rules.lists import Active, first_outside, written
from playmesh.rules.plain import (
    PlainGame,
    WithActiveFeatures,
    WithChoices,
    WithClaims,
    WithMoveFeatures,
    WithPlainTargets,
    WithRandomSetup,
    WithSetup,
    WithShorthand,
)
from playmesh.rules.quantising import Quantiser

OPENING_STEPS = 10_000  # of chance, in the search for a state in which a seat moves
UNEVEN = "features() and hidden_features() must always give as many numbers"
UNEVEN_MOVES = "move_features() must always give as many ints"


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


def _declared(first: PlainGame, name: str, most: float = math.inf) -> int:
    if not isinstance(value := getattr(first, name, None), int | np.integer) or not 1 <= value <= most:
        limit = f" to {most:,}" * (most < math.inf)
        raise InputError(
            f"{type(first).__name__}.{name} must be a whole number from 1{limit}, not {value!r:.40}"
        )
    return int(value)


class Adapter(Game, WithLegalMoves, WithTargets):
    def __init__(self, kind: Callable[[], PlainGame]) -> None:
        self.kind, self.first = kind, (first := kind())
        for name in ("players", "actions", "longest"):
            _declared(first, name)
        # Each is 0 without its extension.
        self.feature_count = self.move_feature_count = self.per_move = 0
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
        if isinstance(first, WithActiveFeatures):
            self.feature_count = _declared(first, "feature_count", MAX_FEATURE_COUNT)
        elif not self.defines("features"):
            raise InputError(f"{type(first).__name__} needs the method features, or WithActiveFeatures")
        if isinstance(state, WithMoveFeatures):
            self.move_feature_count = _declared(first, "move_feature_count", MAX_FEATURE_COUNT)
            described = state.move_features(int(next(iter(state.legal()))))
            self.per_move = len(described) if isinstance(described, tuple | list | np.ndarray) else 0
            if not 1 <= self.per_move <= MAX_PER_MOVE:
                raise InputError(
                    f"move_features() must give a tuple of 1 to {MAX_PER_MOVE} ints, not {described!r:.40}"
                )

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
    def _dense_rows(self, states: States) -> Array:
        """uint8 [n, shape.features]"""

    @abstractmethod
    def _active_features(self, states: States) -> Active: ...

    @abstractmethod
    def _move_features(self, states: States, moves: Array) -> Array: ...

    @abstractmethod
    def legal_moves(self, states: States, every_legal: bool = False) -> LegalMoves: ...

    def active_features(self, states: States) -> Active:
        active = self._active_features(states)
        if (most := active.counts.max(initial=0)) > MAX_ACTIVE:
            raise InputError(f"active_features() gave {most:,} features, and the limit is {MAX_ACTIVE:,}")
        self._check_range("active_features", *active, "feature_count")
        return active

    def move_features(self, states: States, moves: Array) -> Array:
        """int32 [n, slots, `per_move`]. What an empty slot holds is undefined."""
        described = self._move_features(states, moves)
        counts = self.per_move * move_counts(moves)
        flat = described.reshape(len(states), moves.shape[1] * self.per_move)
        self._check_range("move_features", flat, counts, "move_feature_count")
        return described

    def _check_range(self, method: str, table: Array, counts: Array, limit: str) -> None:
        is_wrong, number = first_outside(table, counts, most := getattr(self, limit))
        if is_wrong:
            raise InputError(f"{method}() gave {number}, and {limit} allows only 0 to {most - 1}")

    def encode(self, states: States, moves: Array | None = None) -> Array:
        """Lists have their slots in the order of `moves`, which by default are the legal ones."""
        count, lists = len(states), self.shape.lists
        dense = self._dense_rows(states) if self.shape.features else np.empty((count, 0), np.uint8)
        if not lists:
            return dense
        moves = self.legal_moves(states).moves if moves is None else np.ascontiguousarray(moves)
        described, active = (
            np.empty((count, 0, 0), np.int32),
            Active(np.empty((count, 0), np.int32), np.zeros(count, np.int32)),
        )
        if lists.per_move:
            described = self.move_features(states, moves)
        if lists.per_slot:
            active = self.active_features(states)
        return written(lists, dense, moves, described, active)

    def checksums(self, states: States, lists: Lists | None = None) -> Array:
        """[n, 2]: of the active features in any order, and of the moves'. Only of those in `lists`."""
        sums = np.zeros((len(states), 2), np.float32)
        if (lists or self).feature_count:
            sums[:, 0] = _checksums(1 + self.active_features(states).padded())
        if (lists or self).move_feature_count:
            moves = self.legal_moves(states, every_legal=True).moves
            places = moves[:, :, None].astype(np.int64) * self.per_move + np.arange(self.per_move)
            keys = (1 + places * MAX_FEATURE_COUNT + self.move_features(states, moves)) * (places >= 0)
            sums[:, 1] = _checksums(keys.reshape(len(states), moves.shape[1] * self.per_move))
        return sums

    def status(self, states: States) -> Status:
        return self.legal_moves(states, every_legal=True).as_status(self.shape.actions)

    def from_setups(self, setups: Sequence[Any]) -> States:
        states = self.start(len(setups), np.random.default_rng(0))
        firsts: dict[str, int] = {}  # setting up is slow, and stored games share a few setups
        for index, setup in enumerate(setups):
            if not setup:
                continue
            if not isinstance(self.first, WithSetup):
                raise InputError(f"{self.name} has no setup")
            if not isinstance(setup, Mapping):
                raise InputError("a setup is a JSON object")
            if (first := firsts.setdefault(repr(setup), index)) == index:
                (state,) = self.objects(states[index : index + 1])
                cast(WithSetup, state).set_up(setup)
                states[index : index + 1] = self.state_of(state)
            states[index] = states[first]
        return states

    def unclaimed(self, state: States) -> States:
        """[1]: going on, if the game ended where people need not end it."""
        if not (isinstance(self.first, WithClaims) and self.legal_moves(state).mover[0] == OVER):
            return state
        (one,) = self.objects(state)
        cast(WithClaims, one).play_on()
        return self.state_of(one)

    def actions_for(self, states: States, codes: Array) -> Array:
        """For a game `WithShorthand`."""
        pairs = zip(self.objects(states), codes.tolist(), strict=True)
        return np.array([cast(WithShorthand, state).action_for(code) for state, code in pairs], np.int64)

    def targets(self) -> Mapping[str, Target]:
        return self.first.targets() if isinstance(self.first, WithPlainTargets) else {}

    def defines(self, method: str) -> bool:
        return getattr(type(self.first), method) is not getattr(PlainGame, method)

    def write_lists(self, lists: Lists) -> None:
        """Call it before `write_rows_with`. Active features take the place of `features()`."""
        for name in ("feature_count", "move_feature_count", "per_move"):
            if getattr(lists, name) not in (0, getattr(self, name)):
                what = "number of features for a move" if name == "per_move" else name
                raise InputError(f"its {what} was {getattr(lists, name)}, and is now {getattr(self, name)}")
        if lists.feature_count:
            hidden = self.own_shape.features - self.own_shape.view
            self.own_shape = self.own_shape._replace(features=hidden, view=0, board=None)
        self.shape = self.own_shape._replace(board=self.first.board_shape).with_lists(lists)

    def write_rows_with(self, shape: Shape, quantiser: Quantiser) -> None:
        # Engines need the board's size, even if the rows have no board.
        self.shape = shape._replace(board=shape.board or self.shape.board).with_lists(self.shape.lists)
        self._quantiser = quantiser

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


def _checksums(keys: Array) -> Array:
    """Of each row, small enough for float32. A 0 adds nothing."""
    mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(((mixed ^ mixed >> np.uint64(32)) * mixed).sum(axis=1) >> np.uint64(44))


def varied_starts(game: Game, count: int, rng: Generator) -> tuple[States, list[Any]]:
    """Self-play's new games. Their setups are listed only if the game draws them by `random_setup`."""
    if not (isinstance(game, Adapter) and isinstance(game.first, WithRandomSetup)):
        return game.start(count, rng), []
    with plugins.blamed_on(f"{game.name}: random_setup()"):
        # As they will be when they are read back from a stored game.
        setups = json.loads(json.dumps([game.first.random_setup(rng) or None for _ in range(count)]))
        return game.from_setups(setups), setups


def drawn_by(game: Game) -> Drawn | None:
    owner = game.first if isinstance(game, Adapter) else game
    return owner if isinstance(owner, Drawn) else None


def drawing_of(game: Game, state: States, seat: int) -> Drawing | None:
    if isinstance(game, Adapter) and isinstance(game.first, WithDrawing):
        (one,) = game.objects(state)
        return cast(WithDrawing, one).drawing(seat)
    return game.drawing(state, seat) if isinstance(game, WithBatchedDrawing) else None


def has_worlds(game: Game) -> bool:
    """Whether `sample_worlds` works."""
    if isinstance(game, Adapter):
        return not game.hidden or game.defines("resample")
    return not game.hidden or type(game).sample_worlds is not Game.sample_worlds
