"""How a forest's searches share a round. Arrays are by tree: its search, its visits, and those to come."""

import math

import numpy as np

from playmesh.rules.base import Array
from playmesh.search.plan import LEAVES
from playmesh.search.search import FULL_BATCH

ROUND_ROWS = 1024  # that the searches share equally
VISITS_PER_LEAF = 16  # a large tree loses little by adding many leaves at once
OVERDRAFT = 0.25  # of a full pool, for the searches that will soonest give their nodes back


def with_room(owners: Array, visits: Array, left: Array, most_nodes: int) -> Array:
    """In a full pool, only the small searches grow, the oldest, and those that are nearest their end."""
    if visits.sum() <= most_nodes:
        return np.ones(len(owners), bool)
    sizes, needs = np.bincount(owners, visits), np.bincount(owners, left)
    may_grow = sizes <= most_nodes / len(sizes)
    waiting = np.flatnonzero(~may_grow & (needs > 0))
    nearest = waiting[needs[waiting].argsort(kind="stable")]
    may_grow[waiting[:1]] = may_grow[nearest[needs[nearest].cumsum() <= OVERDRAFT * most_nodes]] = True
    by_tree: Array = may_grow[owners]
    return by_tree


def of_worlds(owners: Array, left: Array) -> Array:
    """One leaf from each unfinished world, up to the search's share of the batch."""
    is_open = left > 0
    before, count = is_open.cumsum() - is_open, np.count_nonzero(np.bincount(owners, is_open))
    is_first = before - before[np.searchsorted(owners, owners)] < ROUND_ROWS / max(int(count), 1)
    return np.asarray(is_open & is_first, np.int64)


def of_trees(visits: Array, left: Array, is_seeded: Array, leaves: int, round_: int) -> Array:
    """How many leaves each tree adds to the next batch.

    A seeded search must not depend on the others, so it keeps the batch size that it would have alone, and
    skips rounds to stay within its share.
    """
    count = max(int(np.count_nonzero(left)), 1)
    share = math.ceil(ROUND_ROWS / count)
    alone = np.minimum(np.maximum(visits // (2 * VISITS_PER_LEAF), LEAVES), leaves)
    shared = np.maximum(math.ceil(FULL_BATCH / count), np.minimum(visits // VISITS_PER_LEAF, share))
    is_due = (np.arange(len(left)) + round_) % -(-alone // share) == 0
    return np.asarray(
        np.minimum(np.where(is_seeded, alone * is_due, shared), np.minimum(left, alone)), np.int64
    )
