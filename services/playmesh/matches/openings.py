"""The starts on which players are compared, varied until the games from them really differ."""

import functools
import json
import math
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh import plugins
from playmesh.errors import InputError
from playmesh.options import Declared
from playmesh.records import book, notation
from playmesh.rules.adapter import Adapter
from playmesh.rules.base import CHANCE, OVER, Array, Game, States
from playmesh.rules.extensions import extensions_of
from playmesh.rules.legal_moves import NO_ACTION, in_slots
from playmesh.rules.moves import legal_moves_of, random_actions
from playmesh.rules.plain import WithSetup
from playmesh.search.cache import row_hashes

FEWEST_CHOICES, MOST_CHOICES = 4, 32  # made at random; and at most a quarter of the longest game
MOST_VARIED = 30_000
# Games in which a fixed policy shows what chance does, and how many of them must differ.
PROBES, ENOUGH_DIFFERENT = 64, 60
PROBE_STEPS, CALM_CHOICES = 200, 8
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Openings(NamedTuple):
    starts: States  # [count, games in a match]
    actions: Array  # int [count, turns]: made before the players take over; NO_ACTION after the last
    keys: Array  # uint64 [count]: equal for openings that are the same
    by_play: bool = False  # whether chance comes later, so that openings also differ by how their games go
    each_counts: bool = False  # even if it repeats another
    choices: int = 0  # among the actions
    setups: Array | None = None  # object [count], if the match's options or a book gave them

    def part(self, which: slice | Array) -> "Openings":
        setups = None if self.setups is None else self.setups[which]
        return self._replace(
            starts=self.starts[which], actions=self.actions[which], keys=self.keys[which], setups=setups
        )

    def without_repeats(self) -> "Openings":
        return self if self.by_play else self.part(np.sort(np.unique(self.keys, return_index=True)[1]))


def hashed(keys: Array, more: Array) -> Array:
    """A hash of each key with another number."""
    hashes: Array = (keys ^ more.astype(np.uint64)) * _ODD + _ODD
    hashes ^= hashes >> np.uint64(29)
    return hashes


def draw(
    game: Game,
    count: int,
    rng: Generator,
    options: Mapping[str, Any] = {},
    shared: bool = False,
    is_stochastic: bool = False,
) -> Openings:
    """`options` are the match's, which the game declares. A game with too few openings repeats them.

    If deals are hidden, or the result is `shared`, random moves would spoil what is measured. Deals may then
    be few, but each one's frequency is a part of the game, so every draw of one counts. So does every
    game of a player that `is_stochastic`, which varies them by itself.
    """
    starts, none = starts_of(game, count, rng, options), np.empty((count, 0), np.int64)
    variety = "enough" if extensions_of(game).openings else _variety(game)
    setups = np.full(count, setup, object) if (setup := setup_of(game, options)) else None
    is_enough = variety == "enough" and not is_stochastic
    if is_enough or shared or is_stochastic or (variety == "some" and game.hidden):
        keys = _keys(game, starts[:, 0].copy())
        return Openings(starts, none, keys, by_play=True, each_counts=not is_enough, setups=setups)
    varied = _varied(game, min(count, MOST_VARIED), rng, options)
    return varied.part(np.arange(count) % len(varied.keys))._replace(setups=setups)


def from_book(game: Game, path: Path, count: int, rng: Generator, is_stochastic: bool) -> Openings:
    """A book with too few positions is repeated."""
    setups, starts, actions, positions = book.read(game, path, rng, min(count, book.MOST_POSITIONS))
    keys = _rows(game, positions, legal_moves_of(game, positions).mover)
    by_play = is_stochastic or _variety(game) != "none"
    found = Openings(starts[:, None], actions, keys, by_play, is_stochastic, 0, np.fromiter(setups, object))
    return found.part(np.arange(count) % len(keys))


def setup_of(game: Game, options: Mapping[str, Any]) -> Any:
    """For a game that takes a setup, a match's options are its keys."""
    return (
        dict(options) if options and isinstance(game, Adapter) and isinstance(game.first, WithSetup) else None
    )


def starts_of(game: Game, count: int, rng: Generator, options: Mapping[str, Any] = {}) -> States:
    """[count, games in a match]: the game's own, with no move made."""
    owner = f"a match of {game.name}"
    if setup := setup_of(game, options):
        if game.status(start := notation.parse(game, setup, [])).mover[0] == OVER:
            raise InputError("with these options for a match, the game is over before it starts")
        return start.repeat(count)[:, None]
    if not (own := extensions_of(game).openings):
        with Declared(owner, "", {}).given(options):
            return game.start(count, rng)[:, None]
    with plugins.blamed_on(owner), Declared.by(own.openings, owner, "", skip=2).given(options) as arguments:
        starts = own.openings(count, rng, **arguments)
    if np.ndim(starts) != 2 or len(starts) != count:
        raise InputError(f"{game.name}: openings() must give states of the shape [count, games in a match]")
    return starts


def games_in_one(game: Game, starts: States, shared: bool = False) -> int:
    """An opening is played from every seat, unless they all share one result."""
    return len(starts[0]) * (1 if shared else int(game.status(starts[:1, 0].copy()).players[0]))


def for_games(
    game: Game,
    games: int,
    rng: Generator,
    options: Mapping[str, Any] = {},
    shared: bool = False,
    is_stochastic: bool = False,
    book_file: Path | None = None,
) -> Openings:
    if book_file and options:
        raise InputError("a book gives the starts, so it takes no options for a match")
    count = max(2, math.ceil(games / games_in_one(game, starts_of(game, 1, rng, options), shared)))
    if book_file:
        return from_book(game, book_file, count, rng, is_stochastic)
    return draw(game, count, rng, options, shared, is_stochastic)


def _rows(game: Game, states: States, movers: Array) -> Array:
    """Hashes. States that the network cannot tell apart get the same game from it."""
    hashes = np.zeros(len(states), np.uint64)
    if (seated := movers >= 0).any():
        hashes[seated] = row_hashes(np.ascontiguousarray(game.encode(states.compress(seated))))
    return hashed(hashes, movers)


def _keys(game: Game, starts: States) -> Array:
    setups = [zlib.crc32(json.dumps(setup).encode()) for setup in game.setups(starts)]
    return hashed(_rows(game, starts, game.status(starts).mover), np.array(setups))


@functools.lru_cache(maxsize=4)
def _variety(game: Game) -> Literal["enough", "some", "none"]:
    """What the game's own chance does to the games of players that always choose alike."""
    rng, traces = np.random.default_rng(0), np.zeros(PROBES, np.uint64)
    states, live, calm = game.start(PROBES, rng), np.arange(PROBES), 0
    for _ in range(min(game.longest + 1, PROBE_STEPS)):
        movers, legal = (legal_moves := legal_moves_of(game, states)).mover, legal_moves.legal
        if (over := movers == OVER).any():
            results = np.ascontiguousarray(game.values(states.compress(over))).view(np.uint8)
            traces[live[over]] = hashed(traces[live[over]], row_hashes(results))
        seated, actions = movers >= 0, random_actions(game, states, rng, legal_moves)
        traces[live[seated]] = hashed(traces[live], _rows(game, states, movers))[seated]
        picks = traces[live] % np.maximum(legal.sum(axis=1), 1).astype(np.uint64)
        actions[seated] = in_slots(legal_moves.moves, picks.astype(np.int64))[seated]
        calm = 0 if (movers == CHANCE).any() else calm + 1
        if len(set(traces)) >= ENOUGH_DIFFERENT or over.all() or calm > CALM_CHOICES:
            break
        states, live = game.step(states.compress(~over), actions[~over]), live[~over]
    different = len(set(traces))
    return "enough" if different >= ENOUGH_DIFFERENT else "some" if different > 1 else "none"


def _varied(game: Game, count: int, rng: Generator, options: Mapping[str, Any]) -> Openings:
    """Up to `count` that differ, with as few random choices as that takes."""
    starts = starts_of(game, 3 * count + 32, rng, options).ravel()
    found = Openings(starts[:, None], np.empty((len(starts), 0), np.int64), np.zeros(len(starts), np.uint64))
    best, states = found.part(slice(1)), starts
    most = min(max(game.longest // 4, 1), MOST_CHOICES)
    for choices in range(most + 1):
        found, states = _to_next_choice(game, found, states, rng, choose=choices > 0)
        if not len(states):
            break
        # With hidden information a row leaves things out, so the way to it counts too.
        rows = _rows(game, states, legal_moves_of(game, states).mover)
        found = found._replace(keys=hashed(found.keys, rows) if game.hidden else rows, choices=choices)
        distinct, before = found.without_repeats(), len(best.keys)
        if len(distinct.keys) > before or not choices:
            best = distinct
        if choices >= FEWEST_CHOICES and (len(best.keys) >= count or len(distinct.keys) <= before):
            break
    return best.part(slice(count))


def _to_next_choice(
    game: Game, found: Openings, states: States, rng: Generator, choose: bool
) -> tuple[Openings, States]:
    """Makes a random choice, then forced moves and chance's. Games that end or stall are dropped."""
    states, moving = states.copy(), np.full(len(states), choose)
    while True:
        status = legal_moves_of(game, states)
        moving |= (status.mover == CHANCE) | status.is_forced
        legal_moves = (found.actions != NO_ACTION).sum(axis=1)
        going = (status.mover != OVER) & (legal_moves < game.longest)
        if not len(index := np.flatnonzero(moving & going)):
            return found.part(going), states.compress(going)
        if legal_moves[index].max() == found.actions.shape[1]:
            found = found._replace(actions=np.pad(found.actions, ((0, 0), (0, 1)), constant_values=NO_ACTION))
        actions = random_actions(game, now := states.take(index), rng)
        table = found.actions.copy()
        table[index, legal_moves[index]], moving[:] = actions, False
        found = found._replace(actions=table)
        states.put(index, game.step(now, actions))
