"""Between a game's own moves and a tree's edges, which leave out forced moves and a last, winning one."""

from collections.abc import Sequence

import numpy as np

from playmesh.records.notation import names_of
from playmesh.rules.base import OVER, Array, Game, States
from playmesh.rules.moves import legal_moves_of
from playmesh.search import endings, upkeep
from playmesh.search.tree import NONE, Trees

LONGEST = 40  # actions in a line


def principal(game: Game, trees: Trees, states: States, roots: Array, actions: Array) -> list[list[str]]:
    """For each action at a root: its name, then the best play that the tree knows, as far as chance."""
    lines: list[list[str]] = [[] for _ in states]
    live, nodes = np.arange(len(states)), upkeep.children_by(trees.nodes, trees.edges, roots, actions)
    for _ in range(LONGEST):
        for index, name in zip(live.tolist(), names_of(game, states, actions), strict=True):
            lines[index].append(name)
        legal_moves = legal_moves_of(game, states := game.step(states, actions))
        actions = np.where((legal_moves.mover >= 0) & (nodes != NONE), legal_moves.moves[:, 0], NONE).astype(
            np.int64
        )
        choosing = np.flatnonzero((actions != NONE) & legal_moves.has_choice)
        winning = choosing[trees.nodes["mover"][nodes[choosing]] == OVER]
        actions[choosing] = upkeep.favourites(*trees, nodes[choosing])
        nodes[choosing] = upkeep.children_by(trees.nodes, trees.edges, nodes[choosing], actions[choosing])
        if wins := endings.best(game, states, legal_moves, winning):
            actions[wins.owner] = legal_moves.moves[wins.owner, wins.slot]
        if not (going := actions != NONE).any():
            break
        live, states, nodes, actions = live[going], states.compress(going), nodes[going], actions[going]
    return lines


def descendant(game: Game, trees: Trees, state: States, node: int, actions: Sequence[int]) -> int:
    """The node that `actions` lead to from this one, whose state is given; NONE without a choice there."""
    forced = None
    for action in np.array(actions, np.int64)[:, None]:
        if forced is None:
            node = int(upkeep.children_by(trees.nodes, trees.edges, np.array([node]), action)[0])
        # A player from outside may make a move that the search leaves out.
        if node == NONE or forced not in (None, action[0]) or trees.nodes["mover"][node] == OVER:
            return NONE
        legal_moves = legal_moves_of(game, state := game.step(state, action))
        forced = legal_moves.moves[0, 0] if legal_moves.is_forced[0] else None
    return node if forced is None else NONE
