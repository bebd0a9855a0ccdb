"""Fixed opponents for any game. They measure the network and never train it."""

import functools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from playmesh import plugins, progress
from playmesh.config import engines
from playmesh.errors import InputError, unknown
from playmesh.matches import tables
from playmesh.matches.gtp import GtpEngine
from playmesh.matches.minimax import best_actions, in_parts, minimax
from playmesh.matches.uci import UciEngine
from playmesh.rules.adapter import Adapter, has_worlds
from playmesh.rules.base import Array, Game, States, Strategy
from playmesh.rules.extensions import Minimax
from playmesh.rules.moves import legal_moves_of, play_out, random_actions

PLAYOUTS = 32  # for a move, shared among its actions; each gets at least one
PART_SECONDS = 0.5  # that a user's opponent is asked to think at a time
ENGINES = dict(zip(engines.PROTOCOLS, (GtpEngine, UciEngine), strict=True))
OTHERS = ("module:function", *(f"{protocol}:COMMAND" for protocol in ENGINES))


class Misplayed(InputError):
    """A user's opponent is at fault."""


def named(game: Game) -> Mapping[str, Strategy]:
    """Weakest first."""
    own = {
        name: minimax(game, *how) if isinstance(how, Minimax) else _guarded(game, name, how)
        for name, how in game.__declaration__.opponents.items()
    }
    general: dict[str, Strategy] = {"random": functools.partial(random_actions, game)}
    if has_worlds(game):
        general["rollout"] = in_parts(_rollout(game))
    return {**{name: how for name, how in general.items() if name not in own}, **own}


def find(game: Game, name: str) -> Strategy:
    """One of the game's, or the user's `module:function`."""
    if ":" not in name:
        if name not in named(game):
            raise unknown("opponent", name, [*named(game), *OTHERS])
        return named(game)[name]
    return _guarded(game, name, plugins.load(name))


def rival(game: Game, name: str, rng: Generator, hang_seconds: float) -> tables.Opponent:
    """Any opponent but a version. An engine must be closed after use."""
    if engines.is_engine(name):
        return ENGINES[name.partition(":")[0]](game, name, hang_seconds)
    return tables.fixed(find(game, name), rng)


def _guarded(game: Game, name: str, function: Callable[..., Any]) -> Strategy:
    choose = _paced(game.strategy(function) if isinstance(game, Adapter) else function, name)

    def checked(states: States, rng: Generator) -> Array:
        try:
            # A fresh draw of the hidden information, so that it cannot cheat even by mistake.
            actions = np.asarray(
                choose(game.sample_worlds(states, 1, rng) if has_worlds(game) else states.copy(), rng)
            )
        except (Misplayed, MemoryError):
            raise
        except Exception as error:
            raise Misplayed(f"the opponent {name} failed: {plugins.describe(error)}") from None
        legal = game.status(states).legal
        if actions.dtype.kind not in "iu":
            raise Misplayed(f"the opponent {name} must give one action's number for each state")
        if len(wrong := actions[~(legal & (actions[:, None] == np.arange(legal.shape[1]))).any(axis=1)]):
            raise Misplayed(f"the opponent {name} chose {wrong[0]}, which was not legal")
        return actions.astype(np.int64)

    return checked


def _paced(strategy: Strategy, name: str) -> Strategy:
    """Asks about as many positions at a time as take PART_SECONDS, so that slow thinking is seen to move."""
    size = 1

    def parts(states: States, rng: Generator) -> Iterator[Array]:
        nonlocal size
        while len(states):
            began, part, states = time.monotonic(), states[:size], states[size:]
            if (actions := np.asarray(strategy(part, rng))).shape != (len(part),):
                raise Misplayed(f"the opponent {name} must give one action's number for each state")
            yield actions
            seconds = time.monotonic() - began
            if seconds > PART_SECONDS:
                size = max(len(part) // 2, 1)
            elif seconds < PART_SECONDS / 4:
                size = max(size, 4 * len(part))

    return lambda states, rng: np.concatenate([*progress.noting(parts(states, rng))])


def _rollout(game: Game) -> Strategy:
    def choose(states: States, rng: Generator) -> Array:
        status = legal_moves_of(game, states).as_status(game.shape.actions)
        owners, actions = np.nonzero(status.legal)
        each = np.maximum(PLAYOUTS // status.legal.sum(axis=1), 1)[owners]
        tried = np.arange(len(owners)).repeat(each)
        worlds = game.sample_worlds(states.take(owners[tried]), 1, rng)
        values = play_out(game, game.step(worlds, actions[tried]), rng)
        own = values[np.arange(len(tried)), status.mover[owners[tried]]]
        return best_actions(np.bincount(tried, own) / each, status.legal, rng)

    return choose
