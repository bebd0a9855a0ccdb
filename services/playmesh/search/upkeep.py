"""Kernels for trees that outlive a batch: moving them to a fresh pool, and reading lines from them."""

import numpy as np

from playmesh.jit import kernel
from playmesh.rules.base import Array
from playmesh.search.tree import NONE, SURE


@kernel
def renumbered(nodes: Array, roots: Array) -> Array:
    """Each node's number among those under `roots`, or NONE. A child always comes after its parent."""
    numbers, count = np.full(len(nodes), NONE, np.int32), 0
    numbers[roots] = 0
    for node in range(len(nodes)):
        if numbers[node] != NONE or (nodes[node].parent != NONE and numbers[nodes[node].parent] != NONE):
            numbers[node] = count
            count += 1
    return numbers


@kernel
def relink(nodes: Array, edges: Array, old_edges: Array, numbers: Array) -> int:
    """`nodes` have been moved to their `numbers`. Brings their edges along, and returns the next free one."""
    free = 0
    for index in range(len(nodes)):
        node = nodes[index]
        if node.parent != NONE:
            node.parent = numbers[node.parent]
        for slot in range(node.count):
            edges[free + slot] = old_edges[node.first + slot]
        node.first, free = free, free + node.count
    for index in range(free):
        edge = edges[index]
        if edge.child != NONE:
            edge.child = numbers[edge.child]
    return free


@kernel
def children_by(nodes: Array, edges: Array, parents: Array, actions: Array) -> Array:
    """NONE for an action that has not been tried."""
    children = np.full(len(parents), NONE, np.int64)
    for index, node in enumerate(parents):
        for edge in range(nodes[node].first, nodes[node].first + nodes[node].count):
            if edges[edge].action == actions[index]:
                children[index] = edges[edge].child
    return children


@kernel
def favourites(nodes: Array, edges: Array, totals: Array, parents: Array) -> Array:
    """Each node's most visited action, unless a proof says otherwise. NONE if it has tried nothing."""
    actions = np.full(len(parents), NONE, np.int64)
    for index, node in enumerate(parents):
        best = (-np.inf, np.int64(0))
        for edge in range(nodes[node].first, nodes[node].first + nodes[node].count):
            child = edges[edge].child
            if child >= 0 and nodes[child].visits:
                mean = totals[child, nodes[node].mover] / nodes[child].visits
                is_decisive = nodes[child].proven and (nodes[node].proven or abs(mean) >= SURE)
                rank = (
                    round(mean, 5) if is_decisive else -1.5 * nodes[node].proven,
                    np.int64(nodes[child].visits),
                )
                if rank > best:
                    best, actions[index] = rank, edges[edge].action
    return actions
