"""From what the trees found at their roots to a policy and a value."""

from typing import NamedTuple

import numpy as np

from playmesh.rules.base import Array
from playmesh.rules.legal_moves import LegalMoves
from playmesh.search.evaluator import softmax
from playmesh.search.plan import Plan
from playmesh.search.tree import SURE

# Below 1, so that a policy which is trained on its own search can change its mind.
PRIOR_WEIGHT = 0.9
COLDEST = 1e-3  # a lower temperature is 0


class RootStats(NamedTuple):
    """By position and root action."""

    visits: Array  # int [n, slots]: summed over worlds
    values: Array  # [n, slots, seats]: by seat, averaged over worlds
    proven: Array  # bool [n, slots]: the value is exact

    def for_mover(self, legal_moves: LegalMoves) -> Array:
        own: Array = self.values[np.arange(len(self.values)), :, legal_moves.mover]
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


def tempered(policy: Array, temperature: Array) -> Array:
    """The policy to the power of 1 / temperature, which is [n, 1]. At 0, only the likeliest move is left."""
    best = np.arange(policy.shape[1]) == policy.argmax(axis=1)[:, None]
    return np.where(
        temperature < COLDEST, best, softmax(log(policy) / np.maximum(temperature, COLDEST), policy > 0)
    )


def improved(
    prior: Array, found: RootStats, own: Array, legal_moves: LegalMoves, plan: Plan, weight: float | Array
) -> Array:
    """`own` is what the moves are worth to the mover, on the scale that `weight` is for."""
    policy = (
        from_visits(found)
        if plan.root == "puct"
        else from_values(prior, found.visits > 0, own, legal_moves, weight)
    )
    return within_proofs(policy + 1e-6 * prior, found, legal_moves) if plan.proofs else policy


def from_visits(found: RootStats) -> Array:
    shares: Array = found.visits / found.visits.sum(axis=1, keepdims=True)
    return shares


def from_values(
    prior: Array, tried: Array, own: Array, legal_moves: LegalMoves, weight: float | Array
) -> Array:
    """Tilt the prior towards actions that do well.

    Over several worlds, summed visits would favour an action that is best in most, however badly it does
    in the rest. Under sequential halving, visits say only how long an action lasted.
    """
    shares = (prior + 1e-12) * tried
    expected = np.einsum("ns,ns->n", shares, own) / shares.sum(axis=1)
    gain = np.where(tried, own - expected[:, None], 0)
    return softmax(PRIOR_WEIGHT * log(prior) + weight * gain, legal_moves.legal)


def within_proofs(policy: Array, found: RootStats, legal_moves: LegalMoves) -> Array:
    """Without the actions for which another is proven better."""
    own = found.for_mover(legal_moves)
    at_least = np.where(found.proven, own, -1).max(axis=1, keepdims=True)
    at_most = np.where(found.proven, own, np.where(at_least >= SURE, -np.inf, 1))
    hopeful = legal_moves.legal & (at_most >= at_least - (1 - SURE)) & (at_most > -SURE)
    kept: Array = (policy + 1e-15) * np.where(hopeful.any(axis=1, keepdims=True), hopeful, legal_moves.legal)
    kept /= kept.sum(axis=1, keepdims=True)
    return kept
