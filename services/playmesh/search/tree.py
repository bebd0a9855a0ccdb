"""Many search trees in one pool of nodes, and the kernels that walk them."""

import math
from typing import NamedTuple

import numpy as np

from playmesh.jit import kernel, nogil_kernel, prefetch
from playmesh.rules.base import CHANCE, OVER, Array

NONE, CLAIMED = -1, -2  # in place of a child; another walk of this round has claimed the edge
SURE = 1 - 1e-6  # a proven value this high is a win, and its negative a loss
STRETCH = 0.95  # so that a win has finite log-odds
VIRTUAL_LOSS = 0.3  # how far below its mean a walk that is still out is taken to end
SALTS = 2**16
AHEAD = 4  # thousands of trees do not fit in the cache, so each turn of a loop fetches for later ones

NODE = np.dtype(
    [
        ("parent", np.int32),
        ("first", np.int32),  # of its edges, which lie together
        ("visits", np.int32),
        ("walks", np.int32),  # that went through it in this round, and wait for the network
        ("count", np.int16),  # of its edges
        ("mover", np.int8),
        ("players", np.int8),
        ("proven", np.bool_),  # its mean value is exact
        (
            "salt",
            np.uint16,
        ),  # of a root or a chance node. Rolls then do not depend on the pool's other trees.
    ],
    align=True,
)
# The prior is the network's policy, or a chance outcome's probability.
EDGE = np.dtype([("prior", np.float32), ("child", np.int32), ("action", np.int16)], True)


class Trees(NamedTuple):
    nodes: Array  # NODE [capacity]
    edges: Array  # EDGE [edge capacity]: one for each move
    totals: Array  # float64 [capacity, seats]: the sum of the values backed up, by seat


class Selection(NamedTuple):
    """How to walk."""

    exploration: float
    try_all: bool  # a root's actions, once each before any twice
    proofs: bool
    leaves: int  # walks for each tree in a round
    # For Gumbel selection at the roots; the arrays are empty without it.
    value_weight: float = 0.0
    scores: Array = np.empty((0, 0))  # [roots, slots]
    schedules: Array = np.empty((0, 0), np.int32)  # [roots, simulations]


def allocate(nodes: int, edges: int, seats: int) -> Trees:
    return Trees(np.empty(nodes, NODE), np.empty(edges, EDGE), np.empty((nodes, seats)))


def node_bytes(state: int, moves: float, seats: int) -> int:
    return round(state + NODE.itemsize + moves * EDGE.itemsize + 8 * seats)


@nogil_kernel
def attach(
    nodes: Array,
    edges: Array,
    totals: Array,
    first: int,
    free: int,
    parents: Array,
    ways: Array,
    mover: Array,
    moves: Array,
    players: Array,
) -> int:
    """Add unvisited nodes from index `first` on, and their edges from `free` on. Returns the next free edge.

    Each hangs from its parent by the edge in `ways`. A root's parent is NONE.
    """
    for index in range(len(parents)):
        new = first + index
        node = nodes[new]
        node.parent, node.visits, node.mover, node.players = parents[index], 0, mover[index], players[index]
        node.first, node.walks, node.proven = free, 0, mover[index] == OVER
        for seat in range(totals.shape[1]):
            totals[new, seat] = 0
        for slot in range(0 if node.proven else moves.shape[1]):
            if moves[index, slot] < 0:
                break
            edge = edges[free]
            edge.prior, edge.child, edge.action = 0, NONE, moves[index, slot]
            free += 1
        node.count = free - node.first
        if node.parent != NONE:
            edges[ways[index]].child = new
    return free


@kernel
def _span(nodes: Array, node: int) -> range:
    return range(nodes[node].first, nodes[node].first + nodes[node].count)


@kernel
def give_chances(nodes: Array, edges: Array, rolling: Array, chances: Array) -> None:
    for index, node in enumerate(rolling):
        root, depth = node, 0
        while nodes[root].parent != NONE:
            root, depth = nodes[root].parent, depth + 1
        nodes[node].salt = int(SALTS * _uniform(nodes[root].salt, depth, nodes[root].visits))
        for edge in _span(nodes, node):
            edges[edge].prior = chances[index, edges[edge].action]


@nogil_kernel
def select(
    nodes: Array, edges: Array, totals: Array, starts: Array, left: Array, selection: Selection
) -> tuple[Array, Array, Array]:
    """Walk down from each start to edges with no child. Returns their nodes, those edges, and their actions.

    `left` counts down each start's walks. One that meets a proven node backs its value up at once.
    """
    exploration, try_all, proofs, leaves, value_weight, scores, schedules = selection
    parents, ways, actions = np.empty((3, len(starts) * leaves), np.int64)
    found, at, walks = 0, starts.copy(), np.minimum(left, leaves)
    for index, start in enumerate(starts):
        # A young tree gets few walks at once, or they would spread out before any of them had learned.
        if leaves > 1 and start >= len(scores):
            walks[index] = min(walks[index], 1 + nodes[start].visits // 4)
    # The trees take one step each in turn, so that one's memory is fetched while others are worked on.
    walking = np.flatnonzero(walks)
    while len(walking):
        kept = 0
        for turn in range(len(walking)):
            if turn + 2 * AHEAD < len(walking):
                _fetch_edges(nodes, edges, at[walking[turn + 2 * AHEAD]])
                _fetch_children(nodes, edges, totals, at[walking[turn + AHEAD]])
            index = walking[turn]
            node, edge = at[index], NONE
            if nodes[node].proven:
                pass
            elif nodes[node].mover == CHANCE:
                visit = nodes[node].visits + nodes[node].walks
                edge = _roll(nodes, edges, node, _uniform(nodes[node].salt, 0, visit))
            elif node < len(scores):
                done = nodes[node].visits - 1
                due = schedules[node, done + nodes[node].walks]
                # One pass goes down different actions, so its walks need not wait for each other. They
                # then meet the same dice, and a proof ends the search only after them.
                if not nodes[node].walks or due == schedules[node, done]:
                    edge = _halve(nodes, edges, totals, node, scores, due, value_weight)
            else:
                edge = _choose(nodes, edges, totals, node, exploration, try_all, proofs)
            if edge != NONE and edges[edge].child >= 0:
                at[index] = edges[edge].child
            else:
                if nodes[node].proven:
                    _back_up(nodes, totals, node)
                elif edge == NONE or edges[edge].child == CLAIMED:
                    continue  # the way is blocked until this round's leaves are in
                else:
                    parents[found], ways[found], actions[found] = node, edge, edges[edge].action
                    edges[edge].child = CLAIMED
                    found += 1
                    if leaves > 1:
                        count_walks(nodes, parents[found - 1 : found], 1)
                at[index], walks[index] = starts[index], walks[index] - 1
                left[index] = 0 if nodes[starts[index]].proven else left[index] - 1
            walking[kept] = index
            kept += walks[index] > 0 and left[index] > 0
        walking = walking[:kept]
    return parents[:found], ways[:found], actions[:found]


@kernel
def _fetch_edges(nodes: Array, edges: Array, node: int) -> None:
    prefetch(edges, nodes[node].first)
    prefetch(edges, nodes[node].first + nodes[node].count // 2)
    prefetch(edges, nodes[node].first + nodes[node].count - 1)


@kernel
def _fetch_children(nodes: Array, edges: Array, totals: Array, node: int) -> None:
    for edge in _span(nodes, node):
        child = max(edges[edge].child, 0)
        prefetch(nodes, child)
        prefetch(totals, child)


@kernel
def _fetch_ancestor(nodes: Array, totals: Array, node: int, generation: int) -> None:
    for _ in range(generation):
        node = max(nodes[node].parent, 0)
    prefetch(nodes, node)
    prefetch(totals, node)


@kernel
def count_walks(nodes: Array, ends: Array, change: int) -> None:
    for node in ends:
        while node != NONE:
            nodes[node].walks += change
            node = nodes[node].parent


@kernel
def puct(value: float, prior: float, visits: int, parent_visits: int, exploration: float) -> float:
    return value + exploration * math.sqrt(parent_visits) * prior / (1 + visits)


@kernel
def _choose(
    nodes: Array, edges: Array, totals: Array, node: int, exploration: float, try_all: bool, proofs: bool
) -> int:
    """The edge with the best score. NONE if every one is claimed."""
    seat, visits = nodes[node].mover, nodes[node].visits
    parent_tries = visits + nodes[node].walks
    # An untried action is taken to be as good as its node; with `try_all`, a root's are irresistible.
    untried = 1e3 if try_all and nodes[node].parent == NONE else totals[node, seat] / visits
    best, best_score = NONE, -np.inf
    for edge in _span(nodes, node):
        prior, child = edges[edge].prior, edges[edge].child
        if child == CLAIMED:
            continue
        if child == NONE:
            mean, tries = untried, 0
        else:
            mean, walks = totals[child, seat] / nodes[child].visits, nodes[child].walks
            if proofs and nodes[child].proven and mean <= -SURE:
                continue
            tries = nodes[child].visits + walks
            mean = mean - VIRTUAL_LOSS * walks / tries if walks else mean
        score = puct(mean, np.float64(prior), tries, parent_tries, exploration)
        if not score <= best_score:  # so written that a legal action wins even if scores are NaN
            best, best_score = edge, score
    return best


@kernel
def stretched(value: float) -> float:
    """A value as log-odds, or nearly. Differences then count as much in a won position as in a level one."""
    return math.atanh(STRETCH * min(max(value, -1.0), 1.0))


@kernel
def _halve(
    nodes: Array, edges: Array, totals: Array, root: int, scores: Array, due: int, weight: float
) -> int:
    """The best of the actions that have `due` visits."""
    best, best_score = NONE, -np.inf
    for slot, edge in enumerate(_span(nodes, root)):
        child = edges[edge].child
        if child != CLAIMED and (0 if child == NONE else nodes[child].visits + nodes[child].walks) == due:
            score = scores[root, slot] + (
                weight * stretched(totals[child, nodes[root].mover] / due) if due else 0
            )
            if not score <= best_score:
                best, best_score = edge, score
    return best


@kernel
def _uniform(salt: int, depth: int, visit: int) -> float:
    """A random number that depends on its arguments alone (the SplitMix64 mixer)."""
    bits = np.uint64((np.int64(salt) + 1 << 40) + (depth << 24) + visit) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**53


@kernel
def _roll(nodes: Array, edges: Array, node: int, uniform: float) -> int:
    outcome = NONE
    for edge in _span(nodes, node):
        if edges[edge].prior > 0:
            outcome = edge
            uniform -= edges[edge].prior
            if uniform < 0:
                break
    return outcome


@kernel
def _back_up(nodes: Array, totals: Array, leaf: int) -> None:
    """Count one more visit to `leaf`, at the value that it holds, there and all the way up."""
    visits, node = max(nodes[leaf].visits, 1), nodes[leaf].parent
    # A node above may have been proven while this leaf waited for the network.
    while node != NONE and not nodes[node].proven:
        nodes[node].visits += 1
        for seat in range(totals.shape[1]):
            totals[node, seat] += totals[leaf, seat] / visits
        node = nodes[node].parent
    nodes[leaf].visits += 1
    for seat in range(totals.shape[1]):
        totals[leaf, seat] *= nodes[leaf].visits / visits


@kernel
def _prove(nodes: Array, edges: Array, totals: Array, node: int) -> bool:
    """A choice is proven once an action is proven to win, or all are proven. It takes the best's value."""
    seat, best, best_value, unproven = nodes[node].mover, NONE, -np.inf, False
    if seat == CHANCE or nodes[node].proven:
        return False
    for edge in _span(nodes, node):
        child = edges[edge].child
        if child < 0 or not nodes[child].proven or not nodes[child].visits:
            unproven = True
            continue
        value = totals[child, seat] / nodes[child].visits
        if value > best_value:
            best, best_value = child, value
    if best == NONE or (unproven and best_value < SURE):
        return False
    nodes[node].proven = True
    for place in range(totals.shape[1]):
        totals[node, place] = totals[best, place] / nodes[best].visits * nodes[node].visits
    return True


@kernel
def finish(nodes: Array, edges: Array, totals: Array, leaves: Array, values: Array, proofs: bool) -> None:
    """Back up new leaves where the game is over. `values` are by seat."""
    for index in range(len(leaves)):
        for seat in range(totals.shape[1]):
            totals[leaves[index], seat] = values[index, seat]
        _back_up(nodes, totals, leaves[index])
        node = nodes[leaves[index]].parent
        while proofs and node != NONE and _prove(nodes, edges, totals, node):
            node = nodes[node].parent


@nogil_kernel
def expand_and_backup(
    nodes: Array, edges: Array, totals: Array, leaves: Array, logits: Array, values: Array
) -> None:
    """Give new leaves the network's priors, and back up its values, which start from the mover."""
    for index in range(len(leaves)):
        leaf = leaves[index]
        if index + AHEAD < len(leaves):
            for generation in range(1, AHEAD):  # each one's way up was fetched in the turns before
                _fetch_ancestor(nodes, totals, leaves[index + AHEAD - generation], generation)
        highest, total = np.float32(-np.inf), np.float32(0)
        for slot in range(nodes[leaf].count):
            highest = max(highest, logits[index, slot])
        for slot, edge in enumerate(_span(nodes, leaf)):
            edges[edge].prior = np.exp(logits[index, slot] - highest)
            total += edges[edge].prior
        for edge in _span(nodes, leaf):
            edges[edge].prior /= total
        seat = nodes[leaf].mover
        for place in range(nodes[leaf].players):
            totals[leaf, seat] = values[index, place]
            seat = seat + 1 if seat + 1 < nodes[leaf].players else 0
        _back_up(nodes, totals, leaf)


@nogil_kernel
def tally(
    nodes: Array, edges: Array, totals: Array, roots: Array, owners: Array, states: int, slots: int
) -> tuple[Array, Array, Array]:
    """The columns of `policies.RootStats`. `owners` says which state each root is a world of."""
    proven = np.zeros((states, slots), np.bool_)
    visits, tried = np.zeros((states, slots), np.int64), np.zeros((states, slots, 1))
    values = np.zeros((states, slots, totals.shape[1]))
    for index, root in enumerate(roots):
        state = owners[index]
        for slot, edge in enumerate(_span(nodes, root)):
            child = edges[edge].child
            if child >= 0 and nodes[child].visits and slot < slots:  # or it still waits for the network
                tried[state, slot, 0] += 1
                proven[state, slot] = nodes[child].proven
                visits[state, slot] += nodes[child].visits
                for seat in range(totals.shape[1]):
                    values[state, slot, seat] += totals[child, seat] / nodes[child].visits
    values /= np.maximum(tried, 1)
    return visits, values, proven
