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
from playmesh.options import Option
from playmesh.rules.base import CHANCE, MAX_LONGEST, OVER, Array, States
from playmesh.rules.batched import Batched, as_numbers
from playmesh.rules.legal_moves import NO_ACTION
from playmesh.rules.plain import PlainGame

TRIAL_GAMES, TRIAL_MOVES = 8, 200  # played to find out what a game's description does not say
AT_ONCE = -2  # OpenSpiel's current player, where all seats move


class _Rules:
    """What all of a game's states share."""

    def __init__(self, game: Any, pyspiel: Any) -> None:
        kind, self.game, self.players = game.get_type(), game, game.num_players()
        has_secrets = kind.information != pyspiel.GameType.Information.PERFECT_INFORMATION
        self.is_simultaneous = kind.dynamics == pyspiel.GameType.Dynamics.SIMULTANEOUS
        self.hidden = self.other_views = has_secrets or self.is_simultaneous
        if kind.dynamics == pyspiel.GameType.Dynamics.MEAN_FIELD:
            raise _refusal(game, "its players are a crowd, and have no seats")
        if kind.chance_mode == pyspiel.GameType.ChanceMode.SAMPLED_STOCHASTIC:
            raise _refusal(game, "it rolls its dice inside its moves, so its games cannot be replayed")
        # With hidden information, the present observation can leave out what the mover remembers.
        offered = ["information_state_tensor", "observation_tensor"][:: 1 if has_secrets else -1]
        self.tensor = next((name for name in offered if getattr(kind, f"provides_{name}")), "")
        if not self.tensor:
            raise _refusal(game, "it has no tensor for a network to read")
        self.scale = max(abs(game.min_utility()), abs(game.max_utility())) or 1
        self.logarithmic = False  # as in formats 1 and 2
        self._may_resample, self._pyspiel = has_secrets and not self.is_simultaneous, pyspiel

    @functools.cached_property
    def resamples(self) -> bool:
        """Found out only if need be: at bridge, it takes half a minute."""
        trials = (state.can_be_resampled(self._pyspiel) for state in self._trial_states())
        return self._may_resample and all(trials)

    @functools.cached_property
    def signed(self) -> bool:
        return any(min(state.tensor()) < 0 for state in self._trial_states())

    def _scaled(self, tensors: Array, *flags: Array) -> Array:
        if not self.logarithmic:
            return np.hstack([tensors, *flags])
        scaled: Array = np.log2(np.hstack([tensors, *[-tensors] * self.signed, *flags]).clip(0, 2**15) + 1)
        return scaled

    def seen(self, states: Sequence["_State"]) -> Array:
        """The mover's tensor, and its seat."""
        tensors = [state.tensor() for state in progress.noting(states)]
        seats = np.array([state.mover() for state in states])
        return self._scaled(as_numbers(tensors, len(tensors[0])), np.arange(self.players) == seats[:, None])

    def unseen(self, states: Sequence["_State"]) -> Array:
        """Every other seat's tensor, and the choices that have been made at this turn."""
        if not self.other_views or self.players == 1:
            return np.empty((len(states), 0), np.float32)
        tensors = [
            state.tensor(place) for state in progress.noting(states) for place in range(1, self.players)
        ]
        others = as_numbers(tensors, len(tensors[0])).reshape(len(states), -1)
        if not self.is_simultaneous:
            return self._scaled(others)
        chosen = np.array(
            [(*state.chosen, *[NO_ACTION] * self.players)[: self.players - 1] for state in states]
        )
        flags = chosen[:, :, None] == np.arange(self.game.num_distinct_actions())
        return self._scaled(others, flags.reshape(len(states), -1))

    def _trial_states(self) -> Iterator["_State"]:
        rng = random.Random(0)
        for _ in range(TRIAL_GAMES):
            state = _State(self)
            for _ in range(TRIAL_MOVES):
                if state.mover() == OVER:
                    break
                if state.mover() != CHANCE:
                    yield state
                progress.note()
                legal = state.legal()
                state.play(legal[int(rng.random() * len(legal))])


def _refusal(game: Any, reason: str) -> InputError:
    return InputError(f"playmesh cannot play OpenSpiel's {game.get_type().short_name} soundly: {reason}")


class _State(PlainGame):
    """Where seats move at once, they choose in order, and the last one's choice plays them all."""

    def __init__(self, rules: _Rules) -> None:
        game = rules.game
        self._rules, self._state, self.hidden = rules, game.new_initial_state(), rules.hidden
        self.players = rules.players
        self.actions = max(game.num_distinct_actions(), game.max_chance_outcomes())
        self.longest = MAX_LONGEST  # many games' own figures leave out chance, or are estimates
        if len(shape := getattr(game, f"{rules.tensor}_shape")()) == 3:
            self.board_shape = (shape[0], shape[1], shape[2])
        self.chosen: tuple[int, ...] = ()  # by seat, at this turn
        self._find_mover()

    def __getstate__(self) -> tuple[str, list[int], tuple[int, ...]]:
        return str(self._state), self._state.history(), self.chosen

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin._rules, twin._state, twin.players = self._rules, self._state.clone(), self.players
        twin.chosen, twin._mover = self.chosen, self._mover
        return twin

    def _find_mover(self) -> None:
        state = self._state
        while (seat := state.current_player()) == AT_ONCE:
            if len(self.chosen) == self.players:
                state.apply_actions(self.chosen)
                self.chosen = ()
            elif state.legal_actions(seat := len(self.chosen)):
                break
            else:
                self.chosen += (NO_ACTION,)
        self._mover: int = seat if seat >= 0 else CHANCE if state.is_chance_node() else OVER

    def mover(self) -> int:
        return self._mover

    def legal(self) -> list[int]:
        actions: list[int] = self._state.legal_actions(*[self._mover] * (self._mover >= 0))
        return actions

    def play(self, action: int) -> None:
        if self._rules.is_simultaneous and self._state.current_player() == AT_ONCE:
            self.chosen += (action,)
        else:
            self._state.apply_action(action)
        self._find_mover()

    def outcomes(self) -> list[tuple[int, float]]:
        outcomes: list[tuple[int, float]] = self._state.chance_outcomes()
        return outcomes

    def chance_weight(self, outcome: int) -> float:
        return float(next(share for action, share in self.outcomes() if action == outcome))

    def tensor(self, place: int = 0) -> list[float]:
        """Of the seat that many places after the mover."""
        numbers: list[float] = getattr(self._state, self._rules.tensor)((self._mover + place) % self.players)
        return numbers

    def features(self) -> Array:
        return self._rules.seen([self])

    def hidden_features(self) -> Array:
        return self._rules.unseen([self])

    def scores(self) -> Sequence[float]:
        return list(self._state.returns())

    def values(self) -> Sequence[float]:
        return [min(max(points / self._rules.scale, -1), 1) for points in self.scores()]

    def can_be_resampled(self, pyspiel: Any) -> bool:
        """Many games cannot, and some change what the mover sees."""
        try:
            world = self._state.resample_from_infostate(self._mover, random.Random(0).random)
        except pyspiel.SpielError:
            return False
        seen = getattr(world, self._rules.tensor)
        return bool(world.current_player() == self._mover and seen(self._mover) == self.tensor())

    def action_name(self, action: int) -> str:
        return str(self._state.action_to_string(self._mover, action))

    def picture(self) -> str:
        if not self._rules.hidden or self._mover < 0:
            return str(self._state)
        kind = self._rules.game.get_type()
        if kind.provides_information_state_string:
            return str(self._state.information_state_string(self._mover))
        return str(self._state.observation_string(self._mover)) if kind.provides_observation_string else ""

    def resample(self, rng: Generator) -> None:
        self._state = self._state.resample_from_infostate(self._mover, rng.random)


class OpenSpiel(Batched):
    """Asks OpenSpiel once for each state, and does the arithmetic for them all together."""

    def __init__(self, rules: _Rules) -> None:
        super().__init__(functools.partial(_State, rules))
        self._rules = rules

    def defines(self, method: str) -> bool:
        return self._rules.resamples if method == "resample" else super().defines(method)

    def use_log_scale(self, other_views: bool) -> None:
        """For runs of formats 1 and 2. In format 1, the critic did not get the other seats' views."""
        self._rules.logarithmic = True
        self._rules.other_views &= other_views
        self._measure_features()

    def features(self, states: States) -> Array:
        if not (objects := states.tolist()):
            return np.empty((0, self.own_shape.features), np.float32)
        return np.hstack([self._rules.seen(objects), self._rules.unseen(objects)])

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
        return OpenSpiel(_Rules(pyspiel.load_game(parameters.pop("name"), parameters), pyspiel))
