"""Measures a game in random play, at a run's start: its units, its size, and the cost of a step."""

import time
import timeit
import zlib

import numpy as np
from numpy.random import Generator
from pydantic import BaseModel

from playmesh import plugins, progress
from playmesh.encoding import units
from playmesh.encoding.layout import Layout
from playmesh.encoding.units import Units, ValueUnits
from playmesh.errors import InputError
from playmesh.rules import moves
from playmesh.rules.adapter import Adapter, varied_starts
from playmesh.rules.base import OVER, Array, Game, Lists, Reads, States
from playmesh.rules.open_spiel import OpenSpiel
from playmesh.rules.quantising import Quantiser

ROUNDS = (4, 28, 96, 384)  # of games; a long game gets fewer rounds, however quick the machine is
MOST_CHOICES, MOST_PLAIN_CHOICES = 20_000, 6000  # in a round
MOST_TURNS = 2000
MOST_NUMBERS = 2**23  # of features, in the sample


class Calibration(BaseModel):
    subject: str = ""  # what was measured
    units: Units = Units()
    length: float = 1  # choices in a game
    branching: float = 2  # legal actions at a choice
    step_microseconds: float = 1  # to make a move and encode the result; it may size a batch, and no more
    value_spread: float = 1  # the standard deviation of a seat's final value, in the network's units


def random_games(game: Game, count: int, rng: Generator) -> tuple[States, States]:
    """Every state in which a seat had a choice, and the ends of the games that finished."""
    states, _ = varied_starts(game, count, rng)
    choices, ends = [states[:0]], [states[:0]]
    legal_moves = moves.legal_moves_of(game, states)
    for turn in range(min(game.longest, MOST_TURNS) + 1):
        ends.append(states.compress(legal_moves.mover == OVER))
        choices.append(states.compress((legal_moves.mover >= 0) & legal_moves.has_choice))
        # One move, after `advance`, means forced moves without end.
        going = np.flatnonzero(legal_moves.has_choice if turn else legal_moves.legal[:, 0])
        if not len(states := states.take(going)):
            break
        states, legal_moves = moves.advance(
            game, states, moves.random_actions(game, states, rng, legal_moves.take(going))
        )
        progress.note()
    return np.concatenate(choices), np.concatenate(ends)


def measure(game: Game, subject: str = "", reads: Reads = Reads.DENSE) -> Calibration:
    """`game` is in its own units, and is left in those of a network that `reads` so."""
    with plugins.blamed_on(
        f"{game.name} failed in a random game, of which `playmesh check-game` can say more"
    ):
        rng, rounds = np.random.default_rng(0), list[tuple[States, States]]()
        most, games, seen = MOST_PLAIN_CHOICES if is_plain(game) else MOST_CHOICES, 0, 0
        for count in ROUNDS:
            if games and count * seen / games > most:
                break
            rounds.append(random_games(game, count, rng))
            games, seen = games + count, seen + len(rounds[-1][0])
        choices, ends = map(np.concatenate, zip(*rounds, strict=True))
        if not len(choices):
            raise InputError(f"in {game.name}, no seat ever has a choice")
        sample = rng.permutation(choices)[: max(MOST_NUMBERS // max(game.shape.features, 256), 16)]
        values = game.values(ends) if len(ends) else np.zeros((0, game.shape.seats))
        seated = np.arange(game.shape.seats) < game.status(ends if len(ends) else sample[:1]).players[:, None]
        fitted = ValueUnits.fitting(values, seated)
        lists = _lists(game, sample, reads) if isinstance(game, Adapter) else None
        found = Units(
            layout=_layout(game, sample), lists=lists, lossless=True, values=fitted, other_views=True
        )
        apply(game, found)
        return Calibration(
            subject=subject,
            units=found,
            length=len(choices) / games,
            branching=float(moves.legal_moves_of(game, sample[:1000]).legal.sum(axis=1).mean()),
            step_microseconds=_step_microseconds(game, sample, rng),
            value_spread=float(fitted.to_network(values[:, 0]).std() or 1) if len(ends) else 1,
        )


def is_plain(game: Game) -> bool:
    """Whether its states are Python objects, which makes a step tens of times slower."""
    return bool(game.start(1, np.random.default_rng(0)).dtype.hasobject)


def _lists(game: Adapter, sample: States, reads: Reads) -> Lists | None:
    """Also tells the game."""
    count, per_slot = game.feature_count * (reads == Reads.ACTIVE), 0
    if not (count or game.own_shape.view):
        raise InputError(f"{game.name} has active features alone, which only network.name=sparse reads")
    if reads == Reads.DENSE or not (count or game.per_move):
        return None
    if count:  # a batch is as wide as its widest row, and good play has more moves than random play
        active, legal = game.active_features(sample).counts, game.legal_moves(sample).legal.sum(axis=1)
        per_slot = max(round(np.quantile(active, 0.99) / np.quantile(legal, 0.99)), 1)
    # The network `sparse` needs a move's action only if it has no other fact about it.
    actions = 0 if reads == Reads.ACTIVE and game.per_move else int(game.shape.actions)
    game.write_lists(lists := Lists(count, per_slot, game.move_feature_count, game.per_move, actions))
    return lists


def _layout(game: Game, sample: States) -> Layout | None:
    if not isinstance(game, Adapter) or not game.own_shape.features:
        return None  # it makes its own bytes, or has only lists
    features: Array = game.features(sample)
    if not np.isfinite(features).all():
        raise InputError(f"{game.name}: features() gave numbers that are not finite: NaN or infinity")
    return Layout.fitting(features, game.own_shape)


def _step_microseconds(game: Game, sample: States, rng: Generator) -> float:
    for size in (8, 64, 512):
        states = np.resize(sample, size)
        actions = moves.random_actions(game, states, rng)

        def step(states: States = states, actions: Array = actions) -> None:
            moves.advance(game, states, actions)
            game.encode(states)

        # In CPU time, since other services may be starting.
        if (seconds := min(timeit.repeat(step, timer=time.thread_time, number=1, repeat=3))) > 0.005:
            break
    return round(1e6 * seconds / size, 2)


def apply(game: Game, found: Units) -> None:
    if isinstance(game, OpenSpiel) and not found.lossless:
        game.use_log_scale(found.other_views)
    if isinstance(game, Adapter):
        if found.lists:
            game.write_lists(found.lists)
        if found.layout:
            shape, segments = found.layout.arranged(game.own_shape)
            game.write_rows_with(shape, Quantiser(segments))
        elif found.features:
            game.write_rows_with(found.features.applied_to(game.own_shape), found.features.quantiser())
        if rows := found.layout or found.features:
            vars(game)["__feature_units__"] = f"{zlib.crc32(rows.model_dump_json().encode()):08x}"
    vars(game)["__units__"] = found
    units.rescale_values(game, found.values, found.lossless)
