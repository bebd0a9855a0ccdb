"""One player against a table of another, with every opening played once from each seat."""

from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh.encoding.units import value_units
from playmesh.matches.engines import RESIGNS, Engine, Transcript
from playmesh.matches.openings import Openings, hashed
from playmesh.rules.base import CHANCE, OVER, Array, Game, States, Strategy
from playmesh.rules.extensions import Played
from playmesh.rules.legal_moves import NO_ACTION
from playmesh.rules.moves import drawn, final_scores, legal_moves_of, pick
from playmesh.stats import tallies

# Chooses an action for the mover of each state.
Chooser = Callable[[States], Coroutine[Any, Any, Array]]
Opponent = Chooser | Engine

GAMES_AT_ONCE = 2048
ALL, NONE = -1, -2  # in place of the player's seat


class _Ends(NamedTuple):
    states: States
    scores: Array  # [n, seats]
    values: Array  # [n, seats]: in the game's own units
    traces: Array  # uint64 [n]: a hash of each game's actions
    plays: Array  # the same, without chance's


class Recorder(NamedTuple):
    player: str  # the sides' names
    opponent: str
    games: list[Played]


def fixed(strategy: Strategy, rng: Generator) -> Chooser:
    async def choose(states: States) -> Array:
        return strategy(states, rng)

    return choose


async def play(
    game: Game,
    openings: Openings,
    player: Chooser,
    opponent: Opponent,
    rng: Generator,
    shared: bool = False,
    recorder: Recorder | None = None,
) -> Array:
    """A tally for each opening. If the result is `shared`, each side has a table to itself instead."""
    count, length = openings.starts.shape
    # An opening's games meet the same luck, from whichever seat.
    luck = rng.integers(2**63, size=(count, length), dtype=np.uint64)
    if shared:
        opening, seat, table = np.arange(count), np.zeros(count, np.int64), np.full(count, 2)
        sides = [
            await _play(game, openings, opening, seat + who, player, opponent, luck, recorder)
            for who in (ALL, NONE)
        ]
        seats = game.status(openings.starts.ravel()).players
        scores = np.stack([side.scores.sum(axis=1) / seats for side in sides], axis=1)
        values, traces = (
            np.stack([side.values[:, 0] for side in sides], axis=1),
            hashed(*(s.traces for s in sides)),
        )
        plays = hashed(*(side.plays for side in sides))
    else:
        players = game.status(openings.starts[:, 0].copy()).players.astype(np.int64)
        opening, seat = np.arange(count).repeat(players), np.concatenate([np.arange(n) for n in players])
        _, scores, values, traces, plays = await _play(
            game, openings, opening, seat, player, opponent, luck, recorder
        )
        table = players[opening]
    keys = np.stack([openings.keys, openings.keys, np.zeros(count, np.uint64)], axis=1)
    np.add.at(keys[:, 2], opening.repeat(length), hashed(plays, seat.repeat(length)))
    if openings.by_play:
        np.add.at(keys[:, 0], opening.repeat(length), hashed(traces, seat.repeat(length)))
    keys[:, 1] = luck[:, 0] if openings.each_counts else keys[:, 0]
    scores, values = (part.reshape(len(opening), length, -1).astype(np.float64) for part in (scores, values))
    return tallies.of(keys, opening, seat, table, scores, values)


async def ends_alone(game: Game, openings: Openings, player: Chooser, rng: Generator) -> States:
    """With the player in every seat."""
    opening = np.arange(len(openings.keys))
    luck = rng.integers(2**63, size=openings.starts.shape, dtype=np.uint64)
    return (await _play(game, openings, opening, np.full(len(opening), ALL), player, player, luck)).states


async def _play(
    game: Game,
    openings: Openings,
    opening: Array,
    seat: Array,
    player: Chooser,
    opponent: Opponent,
    luck: Array,
    recorder: Recorder | None = None,
) -> _Ends:
    length, parts = openings.starts.shape[1], []
    states, seats = openings.starts.take(opening, axis=0).ravel(), seat.repeat(length)
    scripts = openings.actions.take(opening.repeat(length), axis=0)
    luck = luck.take(opening, axis=0).ravel()
    setups = (
        np.full(len(states), None) if openings.setups is None else openings.setups[opening.repeat(length)]
    )
    for at in range(0, len(states), GAMES_AT_ONCE):
        part = slice(at, at + GAMES_AT_ONCE)
        parts.append(
            await _play_out(
                game,
                states[part],
                scripts[part],
                seats[part],
                player,
                opponent,
                luck[part],
                recorder,
                setups[part],
            )
        )
    return _Ends(*map(np.concatenate, zip(*parts, strict=True)))


async def _play_out(
    game: Game,
    states: States,
    scripts: Array,
    seats: Array,
    player: Chooser,
    opponent: Opponent,
    luck: Array,
    recorder: Recorder | None,
    given_setups: Array,
) -> _Ends:
    states, traces, resigned = states.copy(), np.zeros(len(states), np.uint64), np.zeros(len(states), bool)
    transcripts = (
        [Transcript(given or own, []) for given, own in zip(given_setups, game.setups(states), strict=True)]
        if recorder or isinstance(opponent, Engine)
        else []
    )
    live, plays = np.arange(len(states)), traces.copy()
    for turn in range(game.longest):
        legal_moves = legal_moves_of(game, now := states.take(live))
        if (over := legal_moves.mover == OVER).all():
            break
        actions = scripts[live, turn] if turn < scripts.shape[1] else np.full(len(live), NO_ACTION)
        own, several = (legal_moves.mover == seats[live]) | (seats[live] == ALL), legal_moves.has_choice
        if isinstance(opponent, Engine):  # it may well choose a move that playmesh's players leave out
            several = np.where(own, several, game.status(now).legal.sum(axis=1) > 1)
        free = (actions == NO_ACTION) & several
        actions = np.where(actions == NO_ACTION, legal_moves.moves[:, 0], actions)
        if (chance := free & (legal_moves.mover == CHANCE)).any():
            luck[live[chance]] = rolls = hashed(luck[live[chance]], np.ones(1))
            actions[chance] = pick(game.chances(now.compress(chance)), (rolls >> np.uint64(11)) / 2.0**53)
        if (ours := free & ~chance & own).any():
            actions[ours] = await player(now.compress(ours))
        if (theirs := free & ~chance & ~own).any():
            if isinstance(opponent, Engine):
                actions[theirs] = opponent.choose(
                    now.compress(theirs), [transcripts[n] for n in live[theirs]]
                )
            else:
                actions[theirs] = await opponent(now.compress(theirs))
        resigned[live[actions == RESIGNS]] = True
        if not (going := ~over & (actions != RESIGNS)).any():
            break
        plays[live[free & ~chance]] = hashed(plays[live], actions)[free & ~chance]
        live, now, actions = live[going], now.compress(going), actions[going]
        if transcripts:
            Transcript.extend_all(game, now, actions, [transcripts[n] for n in live])
        traces[live] = hashed(traces[live], actions)
        states.put(live, game.step(now, actions))
    scores, values, over = final_scores(game, states), drawn(game, states), game.status(states).mover == OVER
    if over.any():
        values[over] = game.values(states.compress(over))
    # An unfinished game has no points, so a resignation is worth one.
    scores[resigned] = np.arange(game.shape.seats) == seats[resigned, None]
    values[resigned] = 2 * scores[resigned] - 1
    for index, (setup, moves) in enumerate(transcripts) if recorder else ():
        assert recorder
        table, seat = range(game.status(states[index : index + 1]).players[0]), seats[index]
        names = [recorder.player if seat in (other, ALL) else recorder.opponent for other in table]
        loser = 1 - int(seat) if resigned[index] else None
        recorder.games.append(
            Played(setup, [move.name for move in moves], scores[index, table].tolist(), loser, names)
        )
    return _Ends(states, scores, value_units(game).to_game(values), traces, plays)
