"""From what the trees found at their roots to a policy and a value."""

from typing import NamedTuple

import numpy as np

from playmesh.games.base import Array
from playmesh.games.turns import Turns
from playmesh.search.evaluator import softmax
from playmesh.search.plan import Plan
from playmesh.search.tree import SURE

# Below 1, so that a policy which is trained on its own search can change its mind.
PRIOR_WEIGHT = 0.9


class RootStats(NamedTuple):
    """By position and root action."""

    visits: Array  # int [n, slots]: summed over worlds
    values: Array  # [n, slots, seats]: by seat, averaged over worlds
    proven: Array  # bool [n, slots]: the value is exact

    def for_mover(self, turns: Turns) -> Array:
        own: Array = self.values[np.arange(len(self.values)), :, turns.mover]
        return own

    def mean_under(self, policy: Array) -> Array:
        """[n, seats]: over the actions that were tried."""
        weights = (policy + 1e-12) * (self.visits > 0)
        mean: Array = np.einsum("na,nas->ns", weights / weights.sum(axis=1, keepdims=True), self.values)
        return mean

    def value(self, policy: Array, expected: Array) -> Array:
        """[n, seats]. The network's `expected` one, if all that was tried is proven lost, or nothing was."""
        with np.errstate(invalid="ignore"):
            return np.where(
                (policy * self.visits).any(axis=1, keepdims=True), self.mean_under(policy), expected
            )


def log(probabilities: Array) -> Array:
    return np.asarray(np.log(np.maximum(probabilities, 1e-12)))


def improved(prior: Array, found: RootStats, turns: Turns, plan: Plan, weight: float | Array) -> Array:
    policy = from_visits(found) if plan.root == "puct" else from_values(prior, found, turns, weight)
    return within_proofs(policy + 1e-6 * prior, found, turns) if plan.proofs else policy


def from_visits(found: RootStats) -> Array:
    shares: Array = found.visits / found.visits.sum(axis=1, keepdims=True)
    return shares


def from_values(prior: Array, found: RootStats, turns: Turns, weight: float | Array) -> Array:
    """Tilt the prior towards actions that do well.

    Over several worlds, summed visits would favour an action that is best in most, however badly it does
    in the rest. Under sequential halving, visits say only how long an action lasted.
    """
    expected = found.mean_under(prior)[np.arange(len(prior)), turns.mover]
    gain = np.where(found.visits > 0, found.for_mover(turns) - expected[:, None], 0)
    return softmax(PRIOR_WEIGHT * log(prior) + weight * gain, turns.legal)


def within_proofs(policy: Array, found: RootStats, turns: Turns) -> Array:
    """Without the actions for which another is proven better."""
    own = found.for_mover(turns)
    at_least = np.where(found.proven, own, -1).max(axis=1, keepdims=True)
    at_most = np.where(found.proven, own, np.where(at_least >= SURE, -np.inf, 1))
    hopeful = turns.legal & (at_most >= at_least - (1 - SURE)) & (at_most > -SURE)
    kept: Array = (policy + 1e-15) * np.where(hopeful.any(axis=1, keepdims=True), hopeful, turns.legal)
    kept /= kept.sum(axis=1, keepdims=True)
    return kept
