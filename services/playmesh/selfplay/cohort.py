"""A group of games that move in step, each replaced as soon as it ends."""

import json
import math
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh.records.book import Book
from playmesh.records.stored import NOBODY, Records
from playmesh.rules.adapter import varied_starts
from playmesh.rules.base import CHANCE, OVER, Array, Game, States
from playmesh.rules.legal_moves import NO_ACTION, LegalMoves, in_slots, trimmed, widened
from playmesh.rules.moves import automatic_actions, final_scores, legal_moves_of, random_actions, sample
from playmesh.search import policies
from playmesh.search.evaluator import Evaluator
from playmesh.search.plan import BARE, Plan
from playmesh.search.search import Search, SearchResult
from playmesh.selfplay.game_log import GameLog
from playmesh.selfplay.resignation import PLAYED_OUT, Resignation, despair_of
from playmesh.selfplay.threads import ThreadedSearch, Threads

FAST_DIVISOR = 4


class SelfplayOptions(NamedTuple):
    """How self-play departs from the search's own moves. The settings `selfplay.*` explain each."""

    random_moves: float = 0.0
    fast_moves: float = 0.0
    opening_moves: int = 0
    resignation: Resignation | None = None
    temperature: Sequence[tuple[int, float]] = ()  # in order: from which action of a game on, and how high
    random_setups: bool = True
    book: Book | None = None


class Cohort:
    def __init__(
        self,
        game: Game,
        evaluator: Evaluator,
        size: int,
        rng: Generator,
        options: SelfplayOptions = SelfplayOptions(),  # noqa: B008
        threads: Threads | None = None,
        name: str = "",
    ) -> None:
        """Its games' ids begin with its `name`, by default a random one."""
        self.search = (
            ThreadedSearch(game, evaluator, rng, threads) if threads else Search(game, evaluator, rng)
        )
        self._game, self._rng, self._options = game, rng, options
        self._moves = self._ended = 0
        self.most = size  # that play; if it is lowered, the others first finish their games
        self._in_play = np.zeros(size, bool)
        self.stalled = 0  # games that were ended at `longest`
        # Games join over this many moves. They then end at a steady rate, and the first ones end soon.
        self.ramp_moves = min(max(int(1.25 * (game.longest - 1)), 1), 30)
        self._id_prefix = name or secrets.token_hex(10)
        self._drawn_setups: dict[int, Any] = {}  # by game, where its start does not show it
        self._pages = np.zeros(size, np.int64)  # each game's place in the book
        self._starts = self._new_games(np.arange(size))
        self._states = self._starts.copy()
        self._legal_moves = LegalMoves(
            *map(np.array, legal_moves_of(game, self._states))
        )  # kept, since asking can be slow
        self._log = GameLog(game, size)
        self._opening = np.zeros(size, np.int64)  # random choices still to be made
        self._is_played_out, self._resigned = np.zeros(size, bool), np.full(size, NOBODY, np.int8)
        self._last_value = np.zeros((size, game.shape.seats), np.float32)
        self._begin(np.arange(size))

    def playing(self, move: int = 0) -> int:
        """The games that are to take part in that move, counted from 1; by default the last."""
        return min(self.most, math.ceil(self.most * (move or self._moves) / self.ramp_moves))

    @property
    def in_play(self) -> int:
        return int(np.count_nonzero(self._in_play))

    def moves_before(self, length: int) -> int:
        """Still to be made, in all games together, before the first have had `length`."""
        return sum(map(self.playing, range(self._moves + 1, length + 1)))

    async def move(self, plan: Plan) -> Records | None:
        """Search and make one move in every game. Returns the games that have ended."""
        self._moves += 1
        self._in_play[: self.playing()] = True
        games = np.flatnonzero(self._in_play)
        live, decided = self._legal_moves.mover[games] != OVER, self._resigned[games] != NOBODY
        if len(deciding := games[live & ~decided]):
            await self._decide(deciding, plan)
        if len(hurried := games[live & decided]):
            self._play(
                hurried,
                (await self.search.run(self._states.take(hurried), BARE, self._legal_moves_of(hurried))).best,
            )
        self._skip_to_decisions(games)
        return self._replace(over) if len(over := games[self._legal_moves.mover[games] == OVER]) else None

    async def play_once(self, plan: Plan) -> list[Records]:
        """Plays every game to its end, and begins no more."""
        self._in_play[:], self.most, batches = True, 0, []
        while self.in_play:
            batches += [records] if (records := await self.move(plan)) else []
        return batches

    def _new_games(self, games: Array) -> States:
        if book := self._options.book:
            self._pages[games] = pages = self._rng.integers(len(book.setups), size=len(games))
            self._drawn_setups |= zip(games.tolist(), (book.setups[page] for page in pages), strict=True)
            return book.starts.take(pages)
        if not self._options.random_setups:
            return self._game.start(len(games), self._rng)
        starts, setups = varied_starts(self._game, len(games), self._rng)
        self._drawn_setups |= zip(games.tolist(), setups, strict=False)
        return starts

    def _legal_moves_of(self, games: Array) -> LegalMoves:
        legal_moves = self._legal_moves.take(games)
        return legal_moves._replace(moves=trimmed(legal_moves.moves))

    def _set(self, games: Array, states: States) -> None:
        self._states.put(games, states)
        mover, moves, players = legal_moves_of(self._game, states)
        self._legal_moves = all_ = self._legal_moves._replace(
            moves=widened(self._legal_moves.moves, moves.shape[1], NO_ACTION)
        )
        all_.mover[games], all_.players[games] = mover, players
        all_.moves[games] = widened(moves, all_.moves.shape[1], NO_ACTION)

    def _stop(self, games: Array) -> None:
        self._legal_moves.mover[games], self._legal_moves.moves[games] = OVER, NO_ACTION

    async def _decide(self, games: Array, plan: Plan) -> None:
        states, options = self._states.take(games), self._options
        # A fast move only carries the game on, and is not trained on. Games are at different turns, so
        # one toss can serve them all.
        fast = options.fast_moves > 0 and self._rng.random() < options.fast_moves
        quick = plan._replace(simulations=math.ceil(plan.simulations / FAST_DIVISOR), noise=0.0)
        decisions = await self.search.run(states, quick if fast else plan, self._legal_moves_of(games))
        if not plan.simulations:  # with no search, training needs the odds that the move really had
            legal = decisions.moves >= 0
            uniform = legal / legal.sum(axis=1, keepdims=True)
            decisions.policy[:] += options.random_moves * (uniform - decisions.policy)
        self._log.add_decisions(games, decisions, weight=not fast)
        actions = (
            self._drawn(games, decisions) if options.temperature and plan.simulations else decisions.drawn
        )
        # A few random moves show the critic what follows from the actions that the policy has given up.
        if (wild := self._rng.random(len(games)) < options.random_moves).any():
            actions[wild] = random_actions(self._game, states.compress(wild), self._rng)
        self._play(games, actions)
        if options.resignation:
            self._resign(games, decisions, options.resignation)

    def _drawn(self, games: Array, decisions: SearchResult) -> Array:
        """By the schedule of temperatures. Before its first entry, the search's own draw stands."""
        starts, temperatures = np.array(self._options.temperature).T
        stage = np.searchsorted(starts, self._log.turn[games], "right") - 1
        odds = policies.tempered(decisions.policy, temperatures[stage, None])
        return np.where(stage < 0, decisions.drawn, in_slots(decisions.moves, sample(odds, self._rng)))

    def _resign(self, games: Array, decisions: SearchResult, resignation: Resignation) -> None:
        despair, self._last_value[games] = (
            despair_of(decisions.value, self._last_value[games]),
            decisions.value,
        )
        is_lost = (despair.min(axis=1) < resignation.threshold) & ~self._is_played_out[games]
        is_lost &= self._legal_moves.mover[games] != OVER
        self._resigned[games[is_lost]] = despair[is_lost].argmin(axis=1)
        resignation.resigned += int(is_lost.sum())
        if resignation.stops:
            self._stop(games[is_lost])

    def _play(self, games: Array, actions: Array) -> None:
        self._log.add_actions(games, actions)
        self._set(games, self._game.step(self._states.take(games), actions))
        if len(long := games[self._log.turn[games] >= self._game.longest]):
            self._stop(stalled := long[self._legal_moves.mover[long] != OVER])
            self.stalled += len(stalled)

    def _skip_to_decisions(self, games: Array) -> None:
        """Play forced moves, chance and the opening."""
        while len(games):
            legal_moves = self._legal_moves.take(games)
            is_opening = (self._opening[games] > 0) & (legal_moves.mover >= 0) & legal_moves.has_choice
            automatic = np.flatnonzero((legal_moves.mover == CHANCE) | legal_moves.is_forced | is_opening)
            self._opening[games[is_opening]] -= 1
            if len(games := games[automatic]):
                choose = random_actions if is_opening.any() else automatic_actions
                self._play(
                    games,
                    choose(
                        self._game,
                        self._states.take(games),
                        rng=self._rng,
                        legal_moves=legal_moves.take(automatic),
                    ),
                )

    def _begin(self, games: Array) -> None:
        self._resigned[games], self._last_value[games] = NOBODY, 0
        if book := self._options.book:
            for actions in book.actions[self._pages[games]].T:
                self._log.add_actions(games[actions != NO_ACTION], actions[actions != NO_ACTION])
            self._set(games, book.positions.take(self._pages[games]))
        elif most := self._options.opening_moves:
            self._opening[games] = self._rng.integers(most + 1, size=len(games))
        if self._options.resignation:
            self._is_played_out[games] = self._rng.random(len(games)) < PLAYED_OUT
        self._skip_to_decisions(games)

    def _replace(self, games: Array) -> Records:
        scores, resigned = final_scores(self._game, self._states.take(games)), self._resigned[games]
        if resignation := self._options.resignation:
            for game in np.flatnonzero(self._is_played_out[games]):
                values, points = self._log.values_of(games[game]), scores[game]
                if len(values) > 1:
                    resignation.learn(
                        despair_of(values[1:], values[:-1]), int(points.argmin()) if np.ptp(points) else -1
                    )
            resigned = resigned if resignation.stops else np.full_like(resigned, NOBODY)
            scores[resigned != NOBODY] = np.arange(2) != resigned[resigned != NOBODY, None]
        records = Records(
            ids=[f"{self._id_prefix}-{self._ended + number}" for number in range(len(games))],
            setups=[
                json.dumps(self._drawn_setups.get(game, setup), separators=(",", ":"))
                for game, setup in zip(
                    games.tolist(), self._game.setups(self._starts.take(games)), strict=True
                )
            ],
            players=self._legal_moves.players[games],
            scores=scores,
            resigned=resigned,
            **self._log.take(games),
        )
        self._ended += len(games)
        self._in_play[games[games >= self.most]] = False
        self._starts.put(games, starts := self._new_games(games))
        self._set(games, starts)
        self._begin(games)
        return records
