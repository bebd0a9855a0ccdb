"""One player against a table of another, with every deal played once from each seat."""

import math
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh.games.base import CHANCE, OVER, Array, Game, States, Strategy, margins, sample
from playmesh.search.evaluator import Evaluator
from playmesh.search.search import BARE, Plan, Search

# Chooses an action for the mover of each state.
Player = Callable[[States], Awaitable[Array]]

GAMES_AT_ONCE = 2048


def fixed_player(strategy: Strategy, rng: Generator) -> Player:
    async def choose(states: States) -> Array:
        return strategy(states, rng)

    return choose


def network_player(game: Game, evaluator: Evaluator, plan: Plan, rng: Generator) -> Player:
    """Always takes the action that the search likes best."""
    search = Search(game, evaluator, rng)
    if not plan.simulations:
        plan = BARE

    async def choose(states: States) -> Array:
        best: Array = (await search.run(states, plan)).policy.argmax(axis=1)
        return best

    return choose


class Estimate(NamedTuple):
    mean: float
    ci95: float  # half the interval's width


class Outcome(NamedTuple):
    games: int
    margin: Estimate  # points over the others' mean, per game
    win_rate: Estimate  # first places, with ties split
    ahead: Estimate  # opposing seats outscored, with ties as half

    def figures(self) -> dict[str, Any]:
        """As JSON: each estimate under its name, and its interval under that name and `_ci95`."""
        figures: dict[str, Any] = {"games": self.games}
        for name in ("margin", "win_rate", "ahead"):
            figures[name], figures[f"{name}_ci95"] = getattr(self, name)
        return figures


def starts_for(game: Game, games: int, rng: Generator, deal: Callable[[int], States] | None = None) -> States:
    """Enough contests for that many games, since each is played from every seat."""
    deal = deal or (lambda count: game.contests(count, rng))
    (one,) = deal(1)
    return deal(max(2, math.ceil(games / (len(one) * int(game.status(one).players[0])))))


async def play(
    game: Game,
    starts: States,
    player: Player,
    opponent: Player,
    rng: Generator,
    progress: Callable[[int], object] = lambda _games: None,
) -> Outcome:
    """`starts` is [two or more contests, games in each]. A contest is won on its total points."""
    contests, length = starts.shape
    players = game.status(starts[:, 0].copy()).players.astype(np.int64)
    contest = np.arange(contests).repeat(players)
    seat = np.concatenate([np.arange(count) for count in players])
    states, seats = starts.take(contest, axis=0).ravel(), seat.repeat(length)
    parts = []
    for at in range(0, len(states), GAMES_AT_ONCE):
        part = slice(at, at + GAMES_AT_ONCE)
        parts.append(await _play_out(game, states[part], seats[part], player, opponent, rng))
        if game.shape.seats == 1:  # the opponent plays a game of its own, as if in a second seat
            theirs = await _play_out(game, states[part], seats[part], opponent, opponent, rng)
            parts[-1] = np.hstack([parts[-1], theirs])
        progress(len(parts[-1]))
    scores = np.concatenate(parts).reshape(len(contest), length, -1).sum(axis=1, dtype=np.float64)

    table, rows = np.maximum(players[contest], 2), np.arange(len(contest))
    seated, own = np.arange(scores.shape[1]) < table[:, None], scores[rows, seat][:, None]
    above, level = (seated & (scores > own)).sum(axis=1), (seated & (scores == own)).sum(axis=1)

    def estimate(samples: Array) -> Estimate:
        # The seats of one deal share its luck, so the deal is the unit of sampling.
        means = np.bincount(contest, samples) / players
        return Estimate(float(means.mean()), float(1.96 * means.std(ddof=1) / np.sqrt(contests)))

    return Outcome(
        len(states),
        margin=estimate(margins(scores, table)[rows, seat] / length),
        win_rate=estimate((above == 0) / level),
        ahead=estimate(1 - (above + (level - 1) / 2) / (table - 1)),
    )


async def _play_out(
    game: Game, states: States, seats: Array, player: Player, opponent: Player, rng: Generator
) -> Array:
    states = states.copy()
    for _ in range(game.longest + 1):
        if not len(live := np.flatnonzero(game.status(states).mover != OVER)):
            return game.scores(states)
        now = states.take(live)
        status = game.status(now)
        actions, free = status.legal.argmax(axis=1), status.legal.sum(axis=1) > 1
        chance, own = status.mover == CHANCE, status.mover == seats[live]
        if chance.any():
            actions[chance] = sample(game.chances(now.compress(chance)), rng)
        for choose, turn in ((player, free & own), (opponent, free & ~own & ~chance)):
            if turn.any():
                actions[turn] = await choose(now.compress(turn))
        states.put(live, game.step(now, actions))
    raise game.too_long()
