"""Turns stored games into training examples."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from playmesh.games.base import OVER, Array, Game, States, rotate
from playmesh.games.records import Records, replay

HELD_OUT_ONE_IN = 50
# A move that the search gave less than this was exploration, and says little about the position before it.
TRUSTED_PROBABILITY = 0.05


class Examples(NamedTuple):
    states: States  # [n]: encoded only when drawn, since a state is smaller than its row
    policy: Array  # float16 [n, actions]
    value: Array  # float32 [n, seats]: the mover's first
    weight: Array  # float16 [n]

    def take(self, indexes: Array) -> "Examples":
        return Examples(*(column.take(indexes, axis=0) for column in self))


def from_records(
    game: Game, records: Records, critic: Callable[[States], Array], td_lambda: float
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
    # A search over sampled worlds knows less than the critic, which sees the real one. Any other knows more.
    estimates = (
        rotate(critic(states), -status.mover, status.players)
        if game.hidden
        else records.value.astype(np.float32)
    )
    played = records.policy[np.arange(len(owner)), records.actions[owner, turn]]
    trust = np.minimum(played.astype(np.float32) / TRUSTED_PROBABILITY, 1)
    targets = value_targets(owner, estimates, trust, outcomes, td_lambda)
    if not game.hidden:
        targets = estimates + td_lambda * (targets - estimates)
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


def value_targets(owner: Array, estimates: Array, trust: Array, outcomes: Array, td_lambda: float) -> Array:
    """V-trace returns: each game's outcome, blended backwards with the critic's later estimates.

    The first three arguments have a row per decision, in order of game (`owner`) and turn. A lambda of 1
    with full trust gives the plain outcome; a lambda of 0 gives the next decision's estimate.
    """
    targets = np.empty_like(estimates)
    counts = np.bincount(owner, minlength=len(outcomes))
    ends, ahead = counts.cumsum(), outcomes.copy()
    for back in range(1, counts.max() + 1):
        games = np.flatnonzero(counts >= back)
        rows = ends[games] - back
        targets[rows] = estimates[rows] + trust[rows, None] * (ahead[games] - estimates[rows])
        ahead[games] = estimates[rows] + td_lambda * (targets[rows] - estimates[rows])
    return targets
