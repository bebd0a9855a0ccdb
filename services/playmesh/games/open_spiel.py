"""OpenSpiel's games, as plain games."""

import contextlib
import functools
import os
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from playmesh import progress
from playmesh.errors import InputError, unknown
from playmesh.games.base import CHANCE, MAX_LONGEST, OVER, Array, States
from playmesh.games.batched import Batched, as_numbers
from playmesh.games.plain import PlainGame
from playmesh.options import Option

TRIAL_GAMES, TRIAL_MOVES = 8, 200  # played to find out what a game's description does not say


class _Rules:
    """What all of a game's states share."""

    def __init__(self, game: Any, pyspiel: Any) -> None:
        kind, self.game = game.get_type(), game
        self.hidden = kind.information != pyspiel.GameType.Information.PERFECT_INFORMATION
        if kind.dynamics != pyspiel.GameType.Dynamics.SEQUENTIAL:
            raise _refusal(game, "its players do not take turns")
        if kind.chance_mode == pyspiel.GameType.ChanceMode.SAMPLED_STOCHASTIC:
            raise _refusal(game, "it rolls its dice inside its moves, so its games cannot be replayed")
        # With hidden information, the present observation can leave out what the mover remembers.
        offered = ["information_state_tensor", "observation_tensor"][:: 1 if self.hidden else -1]
        self.tensor = next((name for name in offered if getattr(kind, f"provides_{name}")), "")
        if not self.tensor:
            raise _refusal(game, "it has no tensor for a network to read")
        self.scale = max(abs(game.min_utility()), abs(game.max_utility())) or 1
        self.signed = False
        for state in self._trial_states():
            seen = getattr(state, self.tensor)(state.current_player())
            self.signed |= min(seen) < 0
            if self.hidden:
                self._check_resampling(state, seen, pyspiel)

    def features(self, tensors: Array, seats: Array) -> Array:
        """On a log scale that leaves 0 and 1 alone; then any negative numbers; then the seat."""
        parts = [tensors, *[-tensors] * self.signed, np.arange(self.game.num_players()) == seats[:, None]]
        scaled: Array = np.log2(np.hstack(parts).clip(0, 2**15) + 1)
        return scaled

    def _trial_states(self) -> Iterator[Any]:
        rng = random.Random(0)
        for _ in range(TRIAL_GAMES):
            state = self.game.new_initial_state()
            for _ in range(TRIAL_MOVES):
                if state.is_terminal():
                    break
                if not state.is_chance_node():
                    yield state
                legal = state.legal_actions()
                state.apply_action(legal[int(rng.random() * len(legal))])

    def _check_resampling(self, state: Any, seen: list[float], pyspiel: Any) -> None:
        seat = state.current_player()
        try:
            world = state.resample_from_infostate(seat, random.Random(0).random)
        except pyspiel.SpielError:
            raise _refusal(
                self.game,
                "it cannot draw the states that a player cannot tell apart, so a search would cheat",
            ) from None
        if world.current_player() != seat or getattr(world, self.tensor)(seat) != seen:
            raise _refusal(self.game, "drawing its hidden information afresh changes what the mover sees")


def _refusal(game: Any, reason: str) -> InputError:
    return InputError(f"playmesh cannot play OpenSpiel's {game.get_type().short_name} soundly: {reason}")


class _State(PlainGame):
    def __init__(self, rules: _Rules) -> None:
        game = rules.game
        self._rules, self._state, self.hidden = rules, game.new_initial_state(), rules.hidden
        self.players = game.num_players()
        self.actions = max(game.num_distinct_actions(), game.max_chance_outcomes())
        self.longest = MAX_LONGEST  # many games' own figures leave out chance, or are estimates
        if len(shape := getattr(game, f"{rules.tensor}_shape")()) == 3:
            self.board_shape = (shape[0], shape[1], shape[2])

    def __getstate__(self) -> tuple[str, list[int]]:
        return str(self._state), self._state.history()

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin._rules, twin._state, twin.players = self._rules, self._state.clone(), self.players
        return twin

    def mover(self) -> int:
        seat: int = self._state.current_player()
        return seat if seat >= 0 else CHANCE if self._state.is_chance_node() else OVER

    def legal(self) -> list[int]:
        actions: list[int] = self._state.legal_actions()
        return actions

    def play(self, action: int) -> None:
        self._state.apply_action(action)

    def outcomes(self) -> list[tuple[int, float]]:
        outcomes: list[tuple[int, float]] = self._state.chance_outcomes()
        return outcomes

    def chance_weight(self, outcome: int) -> float:
        return float(next(share for action, share in self.outcomes() if action == outcome))

    def tensor(self) -> list[float]:
        numbers: list[float] = getattr(self._state, self._rules.tensor)(self._state.current_player())
        return numbers

    def features(self) -> Array:
        return self._rules.features(np.array([self.tensor()], np.float32), np.array([self.mover()]))

    def scores(self) -> Sequence[float]:
        return list(self._state.returns())

    def values(self) -> Sequence[float]:
        return [min(max(points / self._rules.scale, -1), 1) for points in self.scores()]

    def resample(self, rng: Generator) -> None:
        self._state = self._state.resample_from_infostate(self._state.current_player(), rng.random)

    def action_name(self, action: int) -> str:
        return str(self._state.action_to_string(action))

    def picture(self) -> str:
        if not self._rules.hidden or self._state.is_terminal():
            return str(self._state)
        remembers = self._rules.game.get_type().provides_information_state_string
        return str(self._state.information_state_string() if remembers else self._state.observation_string())


class _Batched(Batched):
    """Asks OpenSpiel once for each state, and does the arithmetic for them all together."""

    def __init__(self, rules: _Rules) -> None:
        super().__init__(functools.partial(_State, rules))
        self._rules = rules

    def features(self, states: States) -> Array:
        width = (self.own_shape.view - self.shape.seats) // (1 + self._rules.signed)
        tensors = as_numbers([state.tensor() for state in progress.noting(states.tolist())], width)
        return self._rules.features(tensors, np.array([state.mover() for state in states.tolist()]))

    def chances(self, states: States) -> Array:
        weights = np.zeros((len(states), self.shape.actions), np.float32)
        for row, state in zip(weights, progress.noting(states.tolist()), strict=True):
            outcomes, shares = zip(*state.outcomes(), strict=True)
            row.put(outcomes, shares)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """OpenSpiel prints each error as well as raising it."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _pyspiel(name: str) -> Any:
    try:
        import pyspiel
    except ImportError:
        raise InputError("OpenSpiel is not installed: install playmesh's `open-spiel` extra") from None
    if (short := name.partition("(")[0]) not in pyspiel.registered_names():
        raise unknown("OpenSpiel game", short, pyspiel.registered_names(), always_guess=True)
    return pyspiel


def options_of(name: str) -> dict[str, Option]:
    """Its parameters, but for those that the name gives, as `breakthrough(rows=6)` does.

    They have no defaults here, since OpenSpiel works some of them out from the others.
    """
    pyspiel = _pyspiel(name)
    with _quietly():
        named = pyspiel.game_parameters_from_string(name)
    kind = next(kind for kind in pyspiel.registered_games() if kind.short_name == named["name"])
    return {
        key: Option(Option.like(value).annotation, None)
        for key, value in kind.parameter_specification.items()
        if key not in named
    }


def load(name: str, options: Mapping[str, Any]) -> Batched:
    pyspiel = _pyspiel(name)
    with _quietly():
        parameters = {**pyspiel.game_parameters_from_string(name), **options}
        return _Batched(_Rules(pyspiel.load_game(parameters.pop("name"), parameters), pyspiel))
