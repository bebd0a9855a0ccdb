"""Many search trees in one pool of nodes, and the kernels that walk them (PUCT)."""

from typing import NamedTuple

import numpy as np

from playmesh.games.base import CHANCE, OVER, Array
from playmesh.jit import kernel

NONE = -1
ILLEGAL = -1.0

NODE = np.dtype([("parent", np.int32), ("visits", np.int32), ("mover", np.int8), ("players", np.int8)], True)
# The prior is ILLEGAL, the network's policy, or the probability of a chance outcome.
EDGE = np.dtype([("prior", np.float32), ("child", np.int32)], True)


class Trees(NamedTuple):
    nodes: Array  # NODE [capacity]
    edges: Array  # EDGE [capacity, actions]
    totals: Array  # float64 [capacity, seats]: the sum of the values backed up, by seat


def allocate(capacity: int, actions: int, seats: int) -> Trees:
    return Trees(np.empty(capacity, NODE), np.empty((capacity, actions), EDGE), np.empty((capacity, seats)))


@kernel
def attach(
    nodes: Array,
    edges: Array,
    totals: Array,
    first: int,
    parents: Array,
    actions: Array,
    mover: Array,
    legal: Array,
    players: Array,
) -> None:
    """Add unvisited nodes from index `first` on, each below its parent; a root's parent is NONE."""
    for index in range(len(parents)):
        new = first + index
        node = nodes[new]
        node.parent, node.visits, node.mover, node.players = parents[index], 0, mover[index], players[index]
        for seat in range(totals.shape[1]):
            totals[new, seat] = 0
        for action in range(edges.shape[1]):
            edges[new, action].prior = 0 if legal[index, action] else ILLEGAL
            edges[new, action].child = NONE
        if node.parent != NONE:
            edges[node.parent, actions[index]].child = new


@kernel
def select(
    nodes: Array, edges: Array, totals: Array, starts: Array, exploration: float, try_all: bool, seed: int
) -> tuple[Array, Array]:
    """Walk down from each start to an edge with no child. Returns those edges' nodes and actions.

    A walk that meets a finished game backs its value up at once, and returns no edge.
    """
    parents, actions = np.empty(len(starts), np.int64), np.empty(len(starts), np.int64)
    found = 0
    for node in starts:
        while nodes[node].mover != OVER:
            if nodes[node].mover == CHANCE:
                action = _roll(edges, node, _uniform(seed, node, nodes[node].visits))
            else:
                action = _choose(nodes, edges, totals, node, exploration, try_all)
            if edges[node, action].child == NONE:
                parents[found], actions[found] = node, action
                found += 1
                break
            node = edges[node, action].child
        else:
            _back_up(nodes, totals, node)
    return parents[:found], actions[:found]


@kernel
def _choose(nodes: Array, edges: Array, totals: Array, node: int, exploration: float, try_all: bool) -> int:
    seat, visits = nodes[node].mover, nodes[node].visits
    scale = exploration * np.sqrt(visits)
    # An untried action is taken to be as good as its node; with `try_all`, a root's are irresistible.
    untried = 1e3 if try_all and nodes[node].parent == NONE else totals[node, seat] / visits
    best, best_score = 0, -np.inf
    for action in range(edges.shape[1]):
        prior, child = edges[node, action].prior, edges[node, action].child
        if prior == ILLEGAL:
            continue
        if child == NONE:
            score = untried + scale * prior
        else:
            score = totals[child, seat] / nodes[child].visits + scale * prior / (1 + nodes[child].visits)
        if not score <= best_score:  # so written that a legal action wins even if scores are NaN
            best, best_score = action, score
    return best


@kernel
def _uniform(seed: int, node: int, visit: int) -> float:
    """A random number that depends on its arguments alone (the SplitMix64 mixer)."""
    bits = np.uint64(seed + (node << 24) + visit) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**53


@kernel
def _roll(edges: Array, node: int, uniform: float) -> int:
    outcome = 0
    for action in range(edges.shape[1]):
        if edges[node, action].prior > 0:
            outcome = action
            uniform -= edges[node, action].prior
            if uniform < 0:
                break
    return outcome


@kernel
def _back_up(nodes: Array, totals: Array, leaf: int) -> None:
    """Count one more visit to `leaf`, at the value that it holds, there and all the way up."""
    visits, node = max(nodes[leaf].visits, 1), nodes[leaf].parent
    while node != NONE:
        nodes[node].visits += 1
        for seat in range(totals.shape[1]):
            totals[node, seat] += totals[leaf, seat] / visits
        node = nodes[node].parent
    nodes[leaf].visits += 1
    for seat in range(totals.shape[1]):
        totals[leaf, seat] *= nodes[leaf].visits / visits


@kernel
def finish(nodes: Array, totals: Array, leaves: Array, values: Array) -> None:
    """Back up new leaves where the game is over. `values` are by seat."""
    for index in range(len(leaves)):
        for seat in range(totals.shape[1]):
            totals[leaves[index], seat] = values[index, seat]
        _back_up(nodes, totals, leaves[index])


@kernel
def absorb(nodes: Array, edges: Array, totals: Array, leaves: Array, logits: Array, values: Array) -> None:
    """Give new leaves the network's priors, and back up its values, which start from the mover."""
    for index in range(len(leaves)):
        leaf = leaves[index]
        highest, total = np.float32(-np.inf), np.float32(0)
        for action in range(edges.shape[1]):
            if edges[leaf, action].prior != ILLEGAL:
                highest = max(highest, logits[index, action])
        for action in range(edges.shape[1]):
            if edges[leaf, action].prior != ILLEGAL:
                edges[leaf, action].prior = np.exp(logits[index, action] - highest)
                total += edges[leaf, action].prior
        for action in range(edges.shape[1]):
            if edges[leaf, action].prior != ILLEGAL:
                edges[leaf, action].prior /= total
        seat = nodes[leaf].mover
        for place in range(nodes[leaf].players):
            totals[leaf, seat] = values[index, place]
            seat = seat + 1 if seat + 1 < nodes[leaf].players else 0
        _back_up(nodes, totals, leaf)


@kernel
def tally(nodes: Array, edges: Array, totals: Array, states: int, worlds: int) -> tuple[Array, Array]:
    """Per state and root action: visits summed over its worlds, and values by seat averaged over them."""
    visits = np.zeros((states, edges.shape[1]), np.int64)
    values = np.zeros((states, edges.shape[1], totals.shape[1]))
    for state in range(states):
        for action in range(edges.shape[1]):
            tried = 0
            for root in range(state * worlds, (state + 1) * worlds):
                child = edges[root, action].child
                if child != NONE:
                    tried += 1
                    visits[state, action] += nodes[child].visits
                    for seat in range(totals.shape[1]):
                        values[state, action, seat] += totals[child, seat] / nodes[child].visits
            for seat in range(totals.shape[1]):
                values[state, action, seat] /= max(tried, 1)
    return visits, values
