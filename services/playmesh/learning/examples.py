"""Turns stored games into training examples."""

import zlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from playmesh.encoding.units import value_units
from playmesh.errors import PlaymeshError
from playmesh.learning.encoded import Encoded
from playmesh.learning.targets import Trajectories, ValueTarget, final_outcome, likelihoods
from playmesh.records.stored import Records, replay
from playmesh.rules.base import OVER, Array, Game, States, margins, ranks, rotate
from playmesh.rules.extensions import Target, extensions_of, targets_of
from playmesh.rules.legal_moves import NO_ACTION, LegalMoves, realigned, widened
from playmesh.rules.moves import drawn

HELD_OUT_ONE_IN = 50
UNKNOWN = np.finfo(np.float32).min  # a value; NaN would hide a fault in a method's target


class Examples(NamedTuple):
    states: States  # [n]: the game's, or `Encoded`'s
    moves: Array  # int16 [n, slots]: NO_ACTION after the last
    policy: Array  # float16 [n, slots]
    value: Array  # float32 [n, seats]: the mover's first; UNKNOWN if an imported game has no result
    weight: Array  # float16 [n]
    players: Array  # int8 [n]
    extras: Array  # float16 [n, the sizes of the game's targets]: NaN if the game has no end
    path: Array  # int16 [n, 3]: the slot that was played, the mover, and the game's decisions still to come

    def take(self, indexes: Array) -> "Examples":
        return Examples(*(column.take(indexes, axis=0) for column in self))


class Replayed(NamedTuple):
    """All that training needs from the rules, for the d searched decisions of n games."""

    states: States  # [d]: the game's, or `Encoded`'s
    legal_moves: LegalMoves  # [d]
    policy: Array  # float16 [d, slots]: for the moves in `legal_moves`
    extras: Array  # [d], as in `Examples`
    outcomes: Array  # float32 [n, seats]


def replayed(game: Game, records: Records) -> Replayed:
    """The costly part of making examples. It needs no network, so any process can do it."""
    owner = np.nonzero(records.searched)[0]
    states, legal_moves, ends, finished = _decisions(game, records)
    outcomes = drawn(game, ends)
    if finished.any():
        outcomes[finished] = game.values(ends.compress(finished))
    resigned = records.resigned >= 0
    outcomes[resigned] = np.where(np.arange(game.shape.seats) == records.resigned[resigned, None], -1, 1)
    if records.are_imported:
        finished = _obey_verdicts(game, records, ends, finished, outcomes)
    extras = _extras(game, states, ends, owner, (records.weight > 0) & finished[owner])
    policy = realigned(records.policy.astype(np.float32), records.moves, legal_moves.moves).astype(np.float16)
    return Replayed(
        Encoded(game).of(states, legal_moves.moves) if states.dtype.hasobject else states,
        legal_moves,
        policy,
        extras,
        outcomes,
    )


def _obey_verdicts(game: Game, records: Records, ends: States, finished: Array, outcomes: Array) -> Array:
    """A record's result counts, as after dead stones or a loss on time. Returns where the rules agree."""
    has_verdict, agrees = np.asarray(records.scores.any(axis=1)), finished.copy()
    if finished.any():
        gaps = margins(
            game.scores(ends.compress(finished)) - records.scores[finished], records.players[finished]
        )
        agrees[finished] = (abs(gaps) < 1e-3).all(axis=1) | ~has_verdict[finished]
    # A rank says nothing of a lone player, nor where values are points.
    has_verdict &= (records.players > 1) & bool(value_units(game).to_game(np.ones(1))[0] == 1)
    outcomes[~agrees] = np.where(has_verdict[:, None], ranks(records.scores, records.players), UNKNOWN)[
        ~agrees
    ]
    return agrees


def from_replayed(
    records: Records,
    found: Replayed,
    target: ValueTarget,
    td_lambda: float,
    critic: Callable[[States], Array],
) -> tuple[Examples, Examples]:
    """The examples to train on and those held out. Whole games are held out, always the same ones."""
    (owner, turn), (states, legal_moves, policy, extras, outcomes) = np.nonzero(records.searched), found
    actions, used = records.actions[owner, turn], records.weight > 0
    trajectories = Trajectories(
        owner,
        played=likelihoods(records.policy.astype(np.float32), records.moves, actions),
        search_values=records.value.astype(np.float32),
        critic_values=lambda: rotate(critic(states), -legal_moves.mover, legal_moves.players),
        outcomes=outcomes,
    )
    by_seat = final_outcome(trajectories) if records.are_imported else target(trajectories, td_lambda)
    value = rotate(by_seat, legal_moves.mover, legal_moves.players)
    path = np.stack(
        [
            (legal_moves.moves == actions[:, None]).argmax(axis=1),
            legal_moves.mover,
            np.bincount(owner).cumsum()[owner] - np.arange(len(owner)) - 1,
        ],
        axis=1,
    ).astype(np.int16)
    examples = Examples(
        states, legal_moves.moves, policy, value, records.weight, legal_moves.players, extras, path
    )
    held_out = np.array([zlib.crc32(name.encode()) % HELD_OUT_ONE_IN == 0 for name in records.ids])[owner]
    return examples.take(np.flatnonzero(used & ~held_out)), examples.take(np.flatnonzero(used & held_out))


def _decisions(game: Game, records: Records) -> tuple[States, LegalMoves, States, Array]:
    """The searched states and their turns; and each game's last state, and whether it is over there."""
    index = np.cumsum(records.searched).reshape(records.searched.shape) - 1
    count, lengths = int(records.searched.sum()), (records.actions != NO_ACTION).sum(axis=1)
    mover, moves, players = (
        np.empty(count, np.int8),
        np.full((count, 1), NO_ACTION, np.int16),
        np.empty(count, np.int8),
    )
    finished = np.zeros(len(lengths), bool)
    for now, (games, reached, there) in enumerate(replay(game, records)):
        if now == 0:
            states, ends = np.empty(count, reached.dtype), reached.copy()
        if (last := lengths[games] == now).any():
            ends.put(games[last], reached.compress(last))
            finished[games[last]] = there.mover[last] == OVER
        if now < records.searched.shape[1]:
            searched = records.searched[games, now] & ~last
            places, moves = index[games[searched], now], widened(moves, there.moves.shape[1], NO_ACTION)
            states.put(places, reached.compress(searched))
            mover[places], players[places] = there.mover[searched], there.players[searched]
            moves[places, : there.moves.shape[1]] = there.moves[searched]
    return states, LegalMoves(mover, moves, players), ends, finished


def _extras(game: Game, states: States, ends: States, owner: Array, known: Array) -> Array:
    extras = np.full(
        (len(states), sum(target.size for target in targets_of(game).values())), np.nan, np.float16
    )
    if (own := extensions_of(game).targets) and extras.size and known.any():
        found = own.target_values(states.compress(known), ends.take(owner[known]))
        if found.shape != extras[known].shape or not np.isfinite(found).all():
            raise PlaymeshError(f"{game.name}: target_values() must give {extras.shape[1]} finite numbers")
        extras[known] = found
    return extras


class Augmenter:
    """Puts an equal share of the examples under each symmetry. They must be in random order."""

    def __init__(self, game: Game, targets: Mapping[str, Target]) -> None:
        self._game = game
        self._moves = [np.array([*images, NO_ACTION], np.int16) for images in game.symmetries]
        self.sources = []  # for each symmetry, the column that each extra number comes from
        for symmetry in range(len(game.symmetries)):
            images: list[int] = []
            for size, _, symmetries in targets.values():
                images += [
                    len(images) + image
                    for image in (symmetries[symmetry] if len(symmetries) else range(size))
                ]
            self.sources.append(np.argsort(np.array(images, np.int64)))

    def __call__(self, examples: Examples) -> Examples:
        """In place."""
        states, moves, extras = examples.states, examples.moves, examples.extras
        for symmetry, (images, sources) in enumerate(zip(self._moves, self.sources, strict=True)):
            part = np.arange(symmetry, len(states), len(self._moves) + 1)
            states.put(part, self._game.transform(states.take(part), symmetry))
            moves[part], extras[part] = images.take(moves[part]), extras[part].take(sources, axis=1)
        return examples
