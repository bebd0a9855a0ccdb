"""Turns stored games into training examples."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from playmesh.games.base import OVER, Array, Game, States, rotate
from playmesh.games.records import Records, replay
from playmesh.learning.targets import Trajectories, ValueTarget

HELD_OUT_ONE_IN = 50


class Examples(NamedTuple):
    states: States  # [n]: encoded only when drawn, since a state is smaller than its row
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
    outcomes = np.zeros(records.scores.shape, np.float32)
    for now, (games, reached) in enumerate(replay(game, records)):
        if now == 0:
            states = np.empty(len(owner), reached.dtype)
        over = game.status(reached).mover == OVER
        if over.any():
            outcomes[games[over]] = game.values(reached.compress(over))
        if not over.all():
            searched = records.searched[games, now] & ~over
            states.put(index[games[searched], now], reached.compress(searched))

    status = game.status(states)
    trajectories = Trajectories(
        owner,
        played=records.policy[np.arange(len(owner)), records.actions[owner, turn]].astype(np.float32),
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
