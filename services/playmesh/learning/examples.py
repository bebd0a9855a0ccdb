"""Turns stored games into training examples."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from playmesh.games.base import OVER, Array, Game, States, Status, rotate
from playmesh.games.moves import drawn
from playmesh.games.records import Records, replay
from playmesh.learning.encoded import Encoded
from playmesh.learning.targets import Trajectories, ValueTarget

HELD_OUT_ONE_IN = 50


class Examples(NamedTuple):
    states: States  # [n]: the game's, or `Encoded`'s
    policy: Array  # float16 [n, actions]
    value: Array  # float32 [n, seats]: the mover's first
    weight: Array  # float16 [n]

    def take(self, indexes: Array) -> "Examples":
        return Examples(*(column.take(indexes, axis=0) for column in self))


def from_records(
    game: Game, records: Records, target: ValueTarget, td_lambda: float, critic: Callable[[States], Array]
) -> tuple[Examples, Examples]:
    """The examples to train on and those held out. Whole games are held out, always the same ones."""
    owner, turn = np.nonzero(records.searched)
    index = np.cumsum(records.searched).reshape(records.searched.shape) - 1
    shape, count = game.shape, len(owner)
    status = Status(
        np.empty(count, np.int8), np.empty((count, shape.actions), bool), np.empty(count, np.int8)
    )
    for now, (games, reached, there) in enumerate(replay(game, records)):
        if now == 0:
            states, outcomes = np.empty(count, reached.dtype), drawn(game, reached)
        over = there.mover == OVER
        if over.any():
            outcomes[games[over]] = game.values(reached.compress(over))
        if now < records.searched.shape[1]:
            searched = records.searched[games, now] & ~over
            places = index[games[searched], now]
            states.put(places, reached.compress(searched))
            for column, part in zip(status, there, strict=True):
                column[places] = part[searched]
    if states.dtype.hasobject:
        states = Encoded(game).of(states, status)

    trajectories = Trajectories(
        owner,
        played=records.policy[np.arange(count), records.actions[owner, turn]].astype(np.float32),
        favourite=records.policy.astype(np.float32).max(axis=1),
        search_values=records.value.astype(np.float32),
        critic_values=lambda: rotate(critic(states), -status.mover, status.players),
        outcomes=outcomes,
    )
    targets = target(trajectories, td_lambda)
    examples = Examples(states, records.policy, rotate(targets, status.mover, status.players), records.weight)
    used = records.weight > 0
    held_out = np.array([zlib.crc32(name.encode()) % HELD_OUT_ONE_IN == 0 for name in records.ids])[owner]
    return examples.take(np.flatnonzero(used & ~held_out)), examples.take(np.flatnonzero(used & held_out))


def augmented(game: Game, examples: Examples) -> Examples:
    """With an equal share of the examples under each symmetry. They must be in random order."""
    if not game.symmetries:
        return examples
    states, policy, shares = examples.states.copy(), examples.policy.copy(), len(game.symmetries) + 1
    for symmetry, images in enumerate(game.symmetries):
        part = np.arange(symmetry, len(states), shares)
        states.put(part, game.transform(states.take(part), symmetry))
        policy[part] = policy[part].take(np.argsort(images), axis=1)
    return examples._replace(states=states, policy=policy)
