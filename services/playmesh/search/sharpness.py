"""The weight of the search's values against the prior, from how much the values of a position's moves differ.

That depends on the game, and on how far the run has come: in a long game one move changes the value little.
With a weight that is too low for it, the policy's target stays near the prior, and little is learned.
"""

import numpy as np

from playmesh.rules.base import Array
from playmesh.search.tree import STRETCH

REMEMBERED = 2000  # positions
LEAST_LEAD = 0.02  # a smaller one is the network's noise
FIRST_LEAD = 0.2


def stretched(values: Array) -> Array:
    """As `tree.stretched`."""
    return np.asarray(np.arctanh(STRETCH * values.clip(-1, 1)))


class Sharpness:
    """Follows the usual lead of a position's best move over the mean of those that were tried."""

    def __init__(self) -> None:
        self._lead, self._positions = FIRST_LEAD, 0

    def note(self, visits: Array, values: Array) -> None:
        """Both are [n, slots]."""
        counts = (tried := visits > 0).sum(axis=1)
        leads = np.where(tried, values, -np.inf).max(axis=1) - (values * tried).sum(axis=1) / counts.clip(1)
        if len(leads := leads[counts > 1]):
            self._positions = min(self._positions + len(leads), max(REMEMBERED, len(leads)))
            self._lead += (float(leads.mean()) - self._lead) * len(leads) / self._positions

    def weight(self, logits: float) -> float:
        """That makes the usual lead worth so many."""
        return logits / max(self._lead, LEAST_LEAD)
