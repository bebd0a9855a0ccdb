"""One player against a table of another, with every deal played once from each seat."""

from collections.abc import Callable, Coroutine
from typing import Any

import numpy as np
from numpy.random import Generator

from playmesh.games.base import CHANCE, OVER, Array, Game, States, Strategy, margins
from playmesh.games.moves import final_scores, sample
from playmesh.store.standings import Match

# Chooses an action for the mover of each state.
Chooser = Callable[[States], Coroutine[Any, Any, Array]]

GAMES_AT_ONCE = 2048


def fixed(strategy: Strategy, rng: Generator) -> Chooser:
    async def choose(states: States) -> Array:
        return strategy(states, rng)

    return choose


async def play(
    game: Game,
    starts: States,
    player: Chooser,
    opponent: Chooser,
    rng: Generator,
    progress: Callable[[int], object] = lambda _games: None,
) -> Match:
    """`starts` is [two or more openings, games from each]. The points from one opening add up."""
    count, length = starts.shape
    players = game.status(starts[:, 0].copy()).players.astype(np.int64)
    opening = np.arange(count).repeat(players)
    seat = np.concatenate([np.arange(seats) for seats in players])
    states, seats = starts.take(opening, axis=0).ravel(), seat.repeat(length)
    parts = []
    for at in range(0, len(states), GAMES_AT_ONCE):
        part = slice(at, at + GAMES_AT_ONCE)
        parts.append(await _play_out(game, states[part], seats[part], player, opponent, rng))
        if game.shape.seats == 1:  # the opponent plays a game of its own, as if in a second seat
            theirs = await _play_out(game, states[part], seats[part], opponent, opponent, rng)
            parts[-1] = np.hstack([parts[-1], theirs])
        progress(len(parts[-1]))
    scores = np.concatenate(parts).reshape(len(opening), length, -1).sum(axis=1, dtype=np.float64)

    table, rows = np.maximum(players[opening], 2), np.arange(len(opening))
    seated, own = np.arange(scores.shape[1]) < table[:, None], scores[rows, seat][:, None]
    above, level = (seated & (scores > own)).sum(axis=1), (seated & (scores == own)).sum(axis=1)

    def estimate(samples: Array) -> tuple[float, float]:
        # The seats of one deal share its luck, so the deal is the unit of sampling.
        means = np.bincount(opening, samples) / players
        return float(means.mean()), float(1.96 * means.std(ddof=1) / np.sqrt(count))

    return Match(
        len(states),
        *estimate(margins(scores, table)[rows, seat] / length),
        *estimate((above == 0) / level),
        *estimate(1 - (above + (level - 1) / 2) / (table - 1)),
    )


async def _play_out(
    game: Game, states: States, seats: Array, player: Chooser, opponent: Chooser, rng: Generator
) -> Array:
    states = states.copy()
    for _ in range(game.longest):
        if not len(live := np.flatnonzero(game.status(states).mover != OVER)):
            break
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
    return final_scores(game, states)
