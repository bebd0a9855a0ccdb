"""The weight of the search's values against the prior, from how much the values of a position's moves differ.

That depends on the game, and on how far the run has come: in a long game one move changes the value little.
With a weight that is too low for it, the policy's target stays near the prior, and little is learned.
"""

import numpy as np

from playmesh.rules.base import Array
from playmesh.search.tree import STRETCH

REMEMBERED = 2000  # positions
FIRST_LEAD, LEAST_LEAD = 0.2, 0.02  # a smaller one is the network's noise
# Of a position's own lead, beside the usual one. With all of it, noise would pass for a lead.
OWN_SHARE = 0.6


def stretched(values: Array) -> Array:
    """As `tree.stretched`."""
    return np.asarray(np.arctanh(STRETCH * values.clip(-1, 1)))


class Sharpness:
    """Follows the usual lead: that of a position's best move over the mean of those that were tried."""

    def __init__(self) -> None:
        self._usual, self._positions = FIRST_LEAD, 0

    def note(self, visits: Array, values: Array) -> Array:
        """Both are [n, slots]. Returns each position's lead, or 0 if it tried under two moves."""
        counts = (tried := visits > 0).sum(axis=1)
        leads = np.where(tried, values, -np.inf).max(axis=1) - (values * tried).sum(axis=1) / counts.clip(1)
        if len(known := leads[counts > 1]):
            self._positions = min(self._positions + len(known), max(REMEMBERED, len(known)))
            self._usual += (float(known.mean()) - self._usual) * len(known) / self._positions
        return np.where(counts > 1, leads, 0)

    def weight(self, logits: float) -> float:
        """That makes the usual lead worth so many."""
        return logits / max(self._usual, LEAST_LEAD)

    def weights(self, logits: float, leads: Array) -> Array:
        """[n, 1]: higher where little is at stake, so that a decided game still teaches how to finish it."""
        blended = OWN_SHARE * leads + (1 - OWN_SHARE) * self._usual
        return np.asarray(logits / np.maximum(blended, LEAST_LEAD))[:, None]
