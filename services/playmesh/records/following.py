"""Plays written games through, many at once, and so finds their actions' numbers and their faults."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from playmesh import plugins, progress
from playmesh.errors import InputError
from playmesh.records import notation
from playmesh.rules.adapter import Adapter
from playmesh.rules.base import OVER, Array, Game, States
from playmesh.rules.extensions import Played
from playmesh.rules.legal_moves import NO_ACTION, LegalMoves
from playmesh.rules.plain import WithShorthand

MOST_NAMES = 2**16  # that are remembered


class Followed(NamedTuple):
    """Of n games. The rows of those that have a fault mean nothing."""

    faults: dict[int, str]
    setups: list[Any]  # as they are stored
    starts: States
    ends: States
    actions: Array  # int16 [n, turns]: NO_ACTION after the last
    chosen: Array  # bool [n, turns]: a seat had a choice, and made one that playmesh's players might


def has_shorthand(game: Game) -> bool:
    return isinstance(game, Adapter) and isinstance(game.first, WithShorthand)


class Follower:
    def __init__(self, game: Game) -> None:
        self._game, self._guesses = game, dict[str, int]()  # what each name meant when it was last seen
        if has_shorthand(game):
            self._code_of = functools.lru_cache(MOST_NAMES)(cast(Any, game).first.code_of)

    def __call__(self, games: Sequence[Played]) -> Followed:
        game, lengths = self._game, np.array([len(played.actions) for played in games])
        faults, setups, starts = self._starts(games)
        for index in np.flatnonzero(lengths > game.longest).tolist():
            faults[index] = f"it has {lengths[index]:,} actions, and the limit is {game.longest:,}"
        lengths[[*faults]], states = 0, starts.copy()
        actions = np.full((len(games), max(lengths.max(), 1)), NO_ACTION, np.int16)
        chosen = np.zeros(actions.shape, bool)
        for turn in range(lengths.max()):
            if not len(live := np.flatnonzero(lengths > turn)):
                break
            now, legal = notation.going_on(game, states.take(live), np.ones(len(live), bool))
            names = [games[index].actions[turn] for index in live.tolist()]
            found = self._guessed(now, legal, names)
            for at in np.flatnonzero(found < 0).tolist():
                try:
                    found[at] = self._named(now[at : at + 1], names[at])
                except InputError as error:
                    faults[int(live[at])], lengths[live[at]] = f"action {turn + 1}: {error}", 0
            actions[live, turn] = found
            chosen[live, turn] = (legal.mover >= 0) & legal.has_choice & _among(legal, found)
            if (good := found >= 0).any():
                states.put(live[good], game.step(now.compress(good), found[good]))
        return Followed(faults, setups, starts, states, actions, chosen)

    def _starts(self, games: Sequence[Played]) -> tuple[dict[int, str], list[Any], States]:
        game, faults, made = self._game, dict[int, str](), dict[str, tuple[States, Any]]()
        starts, setups = game.start(len(games), np.random.default_rng(0)), [None] * len(games)
        for index, played in enumerate(progress.noting(games)):
            try:
                if (key := repr(played.setup)) not in made:
                    made[key] = self._start(played.setup)
                starts[index : index + 1], setups[index] = made[key]
            except InputError as error:
                faults[index] = str(error)
        return faults, setups, starts

    def _start(self, setup: Any) -> tuple[States, Any]:
        start = notation.parse(game := self._game, setup, [])
        if isinstance(game, Adapter):
            return start, setup or None
        # A position may leave out what is hidden, and a stored game may not.
        with plugins.blamed_on("the setup is not that of a whole game"):
            return (start := game.from_setups([setup])), game.setups(start)[0]

    def _guessed(self, states: States, legal: LegalMoves, names: list[str]) -> Array:
        """Those actions that can be told quickly, and -1 for the rest."""
        game, found = self._game, np.full(len(names), -1)
        if has_shorthand(game):
            codes = np.array([*map(self._code_of, names)], np.int64)
            if (asked := (codes >= 0) & (legal.mover != OVER)).any():
                found[asked] = cast(Adapter, game).actions_for(states.compress(asked), codes[asked])
            return np.where(_among(legal, found), found, -1)
        guesses = np.array([self._guesses.get(name, -1) for name in names])
        if len(asked := np.flatnonzero(_among(legal, guesses))):
            known = notation.names_of(game, states.take(asked), guesses[asked])
            right = asked[[names[at] == name for at, name in zip(asked.tolist(), known, strict=True)]]
            found[right] = guesses[right]
        return found

    def _named(self, state: States, name: str) -> int:
        game = self._game
        if has_shorthand(game) and (code := self._code_of(name)) >= 0 and game.status(state).mover[0] != OVER:
            if (action := int(cast(Adapter, game).actions_for(state, np.array([code]))[0])) < 0:
                raise InputError(f"{name!r:.40} is not legal, or could mean two moves")
            if notation.is_accepted(game, state, action):
                return action
        if len(self._guesses) == MOST_NAMES:
            self._guesses.clear()
        action = self._guesses[name] = notation.action_named(game, state, name)
        return action


def _among(legal: LegalMoves, actions: Array) -> Array:
    return np.asarray((legal.moves == actions[:, None]).any(axis=1) & (actions >= 0))


def renamed(game: Game, played: Played) -> Played:
    """With its actions' usual names in place of any shorthand."""
    if not has_shorthand(game):
        return played
    if (followed := Follower(game)([played])).faults:
        raise InputError(followed.faults[0])
    state, names = followed.starts, []
    for action in followed.actions[0, : len(played.actions), None]:
        names += notation.names_of(game, state := notation.unclaimed(game, state), action)
        state = game.step(state, action)
    return dataclasses.replace(played, actions=names)
