"""Gumbel root selection: draw a few actions without replacement, and halve them as the simulations go.

From Danihelka and others, "Policy improvement by planning with Gumbel" (2022).
"""

import functools
import math

import numpy as np

from playmesh.rules.base import Array

MOST_DRAWN = 16
# With one visit for each, no reply is ever looked at. So a small budget draws fewer where the prior is sure.
FEW_DRAWN = 8


def halving(drawn: int, simulations: int) -> list[int]:
    """For each simulation, how many visits the action that gets it must already have."""
    phases = max(math.ceil(math.log2(drawn)), 1)
    order: list[int] = []
    visits = 0
    while len(order) < simulations:
        for _ in range(max(simulations // (phases * drawn), 1)):
            order += [visits] * drawn
            visits += 1
        drawn = max(drawn // 2, min(drawn, 2))
    return order[:simulations]


@functools.lru_cache(maxsize=8)
def _table(simulations: int) -> Array:
    return np.array([halving(drawn, simulations) for drawn in range(1, MOST_DRAWN + 1)], np.int32)


def schedules(prior: Array, legal: Array, simulations: int) -> Array:
    """[n, simulations]: `halving` for each root."""
    in_doubt = 1 / np.einsum("ns,ns->n", prior, prior)  # about how many actions the prior is spread over
    most = np.minimum(np.maximum(2 * in_doubt, max(simulations // 2, FEW_DRAWN)), MOST_DRAWN).astype(np.int64)
    rows: Array = _table(simulations)[np.minimum(legal.sum(axis=1), most) - 1]
    return rows


def winners(scores: Array, visits: Array, values: Array, weight: float | Array) -> Array:
    """The best of the actions that lasted to the end. `scores` are the logits with their noise."""
    finalists = visits == visits.max(axis=1, keepdims=True)
    best: Array = np.where(finalists, scores + weight * values, -np.inf).argmax(axis=1)
    return best
