"""What has happened so far in each of a cohort's games."""

import numpy as np

from playmesh.hardware.memory import FIRST_TURNS
from playmesh.rules.base import Array, Game
from playmesh.rules.legal_moves import NO_ACTION, trimmed, widened
from playmesh.search.search import SearchResult


class GameLog:
    """Its tables are by game and turn. They grow with the longest game, and the most moves, so far."""

    def __init__(self, game: Game, size: int) -> None:
        self.turn, turns = np.zeros(size, np.int64), (size, min(game.longest, FIRST_TURNS) + 1)
        self._actions, self._searched = np.full(turns, NO_ACTION, np.int16), np.zeros(turns, bool)
        self._moves, self._policy = (
            np.full((*turns, 1), NO_ACTION, np.int16),
            np.zeros((*turns, 1), np.float16),
        )
        self._value = np.zeros((*turns, game.shape.seats), np.float16)
        self._weight, self._version = np.zeros(turns, np.float16), np.zeros(turns, np.int32)

    def add_decisions(self, games: Array, found: SearchResult, weight: float) -> None:
        """Before their actions."""
        now, slots = (games, self.turn[games]), found.moves.shape[1]
        if slots > self._moves.shape[2]:
            slots += slots // 8
            self._moves, self._policy = widened(self._moves, slots, NO_ACTION), widened(self._policy, slots)
        slots = self._moves.shape[2]
        self._moves[now], self._policy[now] = (
            widened(found.moves, slots, NO_ACTION),
            widened(found.policy, slots),
        )
        self._searched[now], self._value[now] = True, found.value
        self._weight[now], self._version[now] = weight, found.version

    def add_actions(self, games: Array, actions: Array) -> None:
        self._actions[games, self.turn[games]] = actions
        self.turn[games] += 1
        if self.turn.max() == self._actions.shape[1]:
            self._actions = _longer(self._actions, NO_ACTION)
            self._searched, self._moves, self._policy, self._value, self._weight, self._version = map(
                _longer, (self._searched, self._moves, self._policy, self._value, self._weight, self._version)
            )

    def values_of(self, game: int) -> Array:
        """[decisions, seats]"""
        values: Array = self._value[game, self._searched[game]]
        return values

    def take(self, games: Array) -> dict[str, Array]:
        """As fields of `Records`. Those games then start again."""
        actions, searched = self._actions[games], self._searched[games]
        owners, turns = np.nonzero(searched)
        at = games[owners], turns
        self.turn[games], self._actions[games], self._searched[games] = 0, NO_ACTION, False
        return {
            "actions": actions,
            "searched": searched,
            "moves": (moves := trimmed(self._moves[at])),
            "policy": self._policy[at][:, : moves.shape[1]],
            "value": self._value[at],
            "weight": self._weight[at],
            "version": self._version[at],
        }


def _longer(turns: Array, filling: int = 0) -> Array:
    return np.concatenate([turns, np.full_like(turns[:, : turns.shape[1] // 2 + 1], filling)], axis=1)
