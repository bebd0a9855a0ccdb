"""All that the search knows of a network."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

import numpy as np

from playmesh.rules.base import Array


class Prediction(NamedTuple):
    logits: Array  # float32 [n, slots]: of the moves asked about
    values: Array  # float32 [n, seats]: the mover's first, then in order of play
    version: int  # of the model that answered


# From uint8 rows [n, features], with n at least 1, and their states' moves, as `LegalMoves` has them.
Evaluator = Callable[[Array, Array], Awaitable[Prediction]]


def for_policies(evaluator: Evaluator) -> Evaluator:
    """One whose values mean nothing, if that is quicker."""
    return getattr(evaluator, "policies", evaluator)


def softmax(logits: Array, legal: Array) -> Array:
    """Probabilities over the legal actions."""
    masked = np.where(legal, logits, -np.inf)
    weights: Array = np.exp(masked - masked.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return weights
