"""A group of games that move in step, each replaced as soon as it ends."""

import json
import math
import secrets

import numpy as np
from numpy.random import Generator

from playmesh.games.base import CHANCE, OVER, Array, Game, States, Status
from playmesh.games.moves import final_scores, random_actions, sample
from playmesh.games.records import NO_ACTION, Records
from playmesh.hardware.memory import FIRST_TURNS
from playmesh.search.evaluator import Evaluator
from playmesh.search.plan import Plan
from playmesh.search.search import Search

FAST_DIVISOR = 4


class Cohort:
    def __init__(
        self,
        game: Game,
        evaluator: Evaluator,
        size: int,
        rng: Generator,
        random_moves: float = 0.0,
        fast_moves: float = 0.0,
    ) -> None:
        self.search = Search(game, evaluator, rng)
        self._game, self._rng, self._size, self._random_moves = game, rng, size, random_moves
        self._fast_moves = fast_moves
        self._moves = self._ended = 0
        self.most = size  # that play; it may only be raised
        self.stalled = 0  # games that were ended at `longest`
        # Games join over this many moves. They then end at a steady rate, and the first ones end soon.
        self.ramp_moves = min(max(int(0.6 * game.longest), 1), 30)
        self._id_prefix = secrets.token_hex(10)
        self._starts = game.start(size, rng)
        self._states = self._starts.copy()
        self._status = Status(*map(np.array, game.status(self._states)))  # kept, since asking can be slow
        self._turn = np.zeros(size, np.int64)
        turns = (size, min(game.longest, FIRST_TURNS) + 1)
        self._actions = np.full(turns, NO_ACTION, np.int16)
        self._searched = np.zeros(turns, bool)
        self._policy = np.zeros((*turns, game.shape.actions), np.float16)
        self._value = np.zeros((*turns, game.shape.seats), np.float16)
        self._weight, self._version = np.zeros(turns, np.float16), np.zeros(turns, np.int32)
        self._skip_to_decisions(np.arange(size))

    def playing(self, move: int = 0) -> int:
        """The games that take part in that move, counted from 1; by default the last."""
        return min(self.most, math.ceil(self.most * (move or self._moves) / self.ramp_moves))

    def moves_before(self, length: int) -> int:
        """Still to be made, in all games together, before the first have had `length`."""
        return sum(map(self.playing, range(self._moves + 1, length + 1)))

    async def move(self, plan: Plan) -> Records | None:
        """Search and make one move in every game. Returns the games that have ended."""
        self._moves += 1
        games = np.arange(self.playing())
        if len(deciding := games[self._status.mover[games] != OVER]):
            await self._decide(deciding, plan)
        self._skip_to_decisions(games)
        return self._replace(over) if len(over := games[self._status.mover[games] == OVER]) else None

    def _status_of(self, games: Array) -> Status:
        return Status(*(column.take(games, axis=0) for column in self._status))

    def _set(self, games: Array, states: States) -> None:
        self._states.put(games, states)
        for column, part in zip(self._status, self._game.status(states), strict=True):
            column[games] = part

    async def _decide(self, games: Array, plan: Plan) -> None:
        states = self._states.take(games)
        # A fast move only carries the game on, and is not trained on. Games are at different turns, so
        # one toss can serve them all.
        fast = self._fast_moves > 0 and self._rng.random() < self._fast_moves
        quick = plan._replace(simulations=math.ceil(plan.simulations / FAST_DIVISOR), noise=0.0)
        decisions = await self.search.run(states, quick if fast else plan, self._status_of(games))
        now, actions = (games, self._turn[games]), decisions.drawn
        self._searched[now], self._weight[now], self._version[now] = True, not fast, decisions.version
        self._policy[now], self._value[now] = decisions.policy, decisions.value
        # A few random moves show the critic what follows from the actions that the policy has given up.
        if (wild := self._rng.random(len(games)) < self._random_moves).any():
            actions[wild] = random_actions(self._game, states.compress(wild), self._rng)
        self._play(games, actions)

    def _play(self, games: Array, actions: Array) -> None:
        self._actions[games, self._turn[games]] = actions
        self._turn[games] += 1
        self._set(games, self._game.step(self._states.take(games), actions))
        if (turn := self._turn.max()) >= self._game.longest:
            stalled = games[(self._turn[games] >= self._game.longest) & (self._status.mover[games] != OVER)]
            self._status.mover[stalled], self._status.legal[stalled] = OVER, False
            self.stalled += len(stalled)
        if turn == self._actions.shape[1]:
            self._actions = _doubled(self._actions, NO_ACTION)
            self._searched, self._policy, self._value, self._weight, self._version = map(
                _doubled, (self._searched, self._policy, self._value, self._weight, self._version)
            )

    def _skip_to_decisions(self, games: Array) -> None:
        """Play forced moves and chance."""
        while len(games):
            status = self._status_of(games)
            actions, chance = status.legal.argmax(axis=1), status.mover == CHANCE
            if chance.any():
                actions[chance] = sample(self._game.chances(self._states.take(games[chance])), self._rng)
            automatic = chance | (status.legal.sum(axis=1) == 1)
            games = games[automatic]
            if len(games):
                self._play(games, actions[automatic])

    def _replace(self, games: Array) -> Records:
        searched = self._searched[games]
        owners, turns = np.nonzero(searched)
        decisions = games[owners], turns
        records = Records(
            ids=[f"{self._id_prefix}-{self._ended + number}" for number in range(len(games))],
            setups=[
                json.dumps(setup, separators=(",", ":"))
                for setup in self._game.setups(self._starts.take(games))
            ],
            players=self._status.players[games],
            actions=self._actions[games],
            scores=final_scores(self._game, self._states.take(games)),
            searched=searched,
            policy=self._policy[decisions],
            value=self._value[decisions],
            weight=self._weight[decisions],
            version=self._version[decisions],
        )
        self._ended += len(games)
        self._starts.put(games, starts := self._game.start(len(games), self._rng))
        self._set(games, starts)
        self._turn[games], self._actions[games], self._searched[games] = 0, NO_ACTION, False
        self._skip_to_decisions(games)
        return records


def _doubled(turns: Array, filling: int = 0) -> Array:
    return np.concatenate([turns, np.full_like(turns, filling)], axis=1)
