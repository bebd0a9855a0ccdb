"""A pool of nodes that holds many trees, and the round of simulations that grows them all together."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from playmesh.clock import cpu_seconds
from playmesh.errors import InputError
from playmesh.rules.base import CHANCE, OVER, Array, Game, States
from playmesh.rules.extensions import extensions_of
from playmesh.rules.legal_moves import NO_ACTION, LegalMoves, trimmed, widened
from playmesh.rules.lists import rows_for
from playmesh.rules.moves import advance_into, legal_moves_of
from playmesh.search import endings, own_rule, policies, tree
from playmesh.search.evaluator import Evaluator, Prediction, for_policies, softmax
from playmesh.search.plan import Plan

# The chance allowed for an opponent's choice that the network would never make.
SURPRISE = 0.03


@dataclass
class Cost:
    """Work so far: rows evaluated, and this thread's CPU seconds outside the evaluator."""

    rows: int = 0
    simulations: int = 0
    search: float = 0.0
    encode: float = 0.0


class NodePool:
    """The one loop of selection, expansion and backup is `_round`. `Search` and `Forest` schedule it."""

    def __init__(self, game: Game, evaluator: Evaluator, rng: Generator) -> None:
        self.cost = Cost()
        self._game, self._evaluator, self._rng = game, evaluator, rng
        self._trees = tree.allocate(0, 0, game.shape.seats)
        self._states: States = np.empty(0)
        self._size = self._free_edge = 0
        self._resumed, self._select = 0.0, own_rule.select_by(None)
        self._checks_endings = False
        # [seats, actions]: below a root, an action is not tried before that many moves have been made.
        self.bans: Array | None = None
        self._endings: list[endings.Endings] = []  # by node, of the leaves that wait for the network

    async def _evaluate(self, states: States, moves: Array, needs_values: bool = True) -> Prediction:
        began = cpu_seconds()
        rows, shape = rows_for(self._game, states, moves), self._game.shape
        require(shape.lists or rows.shape == (len(states), shape.features), self._game, "encoding")
        self.cost.search += began - self._resumed
        self.cost.encode += cpu_seconds() - began
        prediction = await (self._evaluator if needs_values else for_policies(self._evaluator))(rows, moves)
        self.cost.rows += len(rows)
        self._resumed = cpu_seconds()
        return prediction

    async def _evidence(self, candidates: States) -> Array:
        """[n, seats]: the log-likelihood of each seat's earlier choices, in each of these worlds."""
        game, own = self._game, extensions_of(self._game).evidence
        assert own
        evidence, observed = np.zeros((len(candidates), game.shape.seats)), own.observed_actions(candidates)
        if len(observed.world):
            past = legal_moves_of(game, observed.states)
            prediction = await self._evaluate(observed.states, past.moves, needs_values=False)
            policy = softmax(prediction.logits, past.legal)
            chosen = np.einsum("ns,ns->n", policy, past.moves == observed.actions[:, None])
            likelihood = SURPRISE + (1 - SURPRISE) * chosen
            np.add.at(evidence, (observed.world, past.mover), np.log(likelihood))
        return evidence

    def _prior(self, roots: States, legal_moves: LegalMoves, plan: Plan, prediction: Prediction) -> Array:
        game, logits, considered = self._game, prediction.logits, legal_moves.legal
        self._checks_endings = plan.proofs and plan.endings
        if not self._checks_endings:
            return softmax(logits, considered)
        if found := endings.best(game, roots, legal_moves, np.arange(len(roots))):
            endings.favour(found, found.owner, legal_moves.moves, prediction)
            wins = found.wins()
            considered[wins.owner] = False
            considered[wins.owner, wins.slot] = True
        return softmax(logits, considered)

    def _selection(self, plan: Plan, leaves: int) -> tree.Selection:
        self._select = own_rule.select_by(plan.select)
        return tree.Selection(float(plan.exploration), plan.root == "try_all", plan.proofs, leaves)

    def _root_stats(self, roots: Array, owners: Array, legal_moves: LegalMoves) -> policies.RootStats:
        """`owners` says which of the positions in `legal_moves` each root is a world of."""
        return policies.RootStats(*tree.tally(*self._trees, roots, owners, *legal_moves.moves.shape))

    def _add_roots(
        self, states: States, legal_moves: LegalMoves, prior: Array, values: Array, salts: Array
    ) -> Array:
        none = np.full(len(states), tree.NONE)
        self._reserve(self._size + len(states), 0, states)
        self._states.put(self._size + np.arange(len(states)), states)  # far quicker than assignment
        roots = self._attach(legal_moves, none, none)
        tree.expand_and_backup(*self._trees, roots, policies.log(prior).astype(np.float32), values)
        self._trees.nodes["salt"][roots] = salts
        return roots

    async def _round(self, roots: Array, left: Array, selection: tree.Selection) -> None:
        """Some walks down from each root, which `left` counts down, and one call of the network."""
        leaves, moves = self._expand(roots, left, selection)
        if len(leaves):
            first, end = leaves[0], leaves[-1] + 1
            states = self._states[first:end] if end - first == len(leaves) else self._states.take(leaves)
            prediction = await self._evaluate(states, moves)
            for ends in self._endings:
                endings.favour(ends, np.searchsorted(leaves, ends.owner), moves, prediction)
            self._endings.clear()
            tree.expand_and_backup(*self._trees, leaves, prediction.logits, prediction.values)

    def _take_wins(self, children: States, legal_moves: LegalMoves, parents: Array) -> LegalMoves:
        """A child whose mover can win at once becomes that win. Other endings are noted for their leaves."""
        among = np.flatnonzero(legal_moves.mover >= 0)
        # Without a quick way, each check costs a step for every action. Then it stops at the replies.
        if not extensions_of(self._game).endings:
            among = among[self._trees.nodes["parent"][parents[among]] == tree.NONE]
        if not (found := endings.best(self._game, children, legal_moves, among)):
            return legal_moves
        if (lesser := found.value < tree.SURE).any():
            self._endings.append(found._replace(owner=self._size + found.owner).take(lesser))
        wins, mover = found.wins(), legal_moves.mover.copy()
        children.put(wins.owner, wins.after)
        mover[wins.owner] = OVER
        return legal_moves._replace(mover=mover)

    def _without(self, bans: Array, legal_moves: LegalMoves, parents: Array) -> LegalMoves:
        """A child that would be left with no move keeps them all."""
        (mover, moves, _), depths, above = legal_moves, np.zeros(len(parents), np.int64), parents.copy()
        while (rising := above != tree.NONE).any():
            depths, above[rising] = depths + rising, self._trees.nodes["parent"][above[rising]]
        kept = legal_moves.legal & (
            (bans[mover.clip(0)[:, None], moves] <= depths[:, None]) | (mover < 0)[:, None]
        )
        kept = np.where(kept.any(axis=1, keepdims=True), kept, legal_moves.legal)
        order = np.argsort(~kept, axis=1, kind="stable")
        return legal_moves._replace(moves=np.take_along_axis(np.where(kept, moves, NO_ACTION), order, axis=1))

    def _expand(self, starts: Array, left: Array, selection: tree.Selection) -> tuple[Array, Array]:
        """One round of walks down from each start. Returns the new nodes for the network, and their moves."""
        game, before = self._game, left.sum()
        parents, ways, actions = self._select(*self._trees, starts, left, selection)
        if not len(parents):
            if left.sum() == before:
                raise InputError(f"{game.name} has no legal action in a live state; run playmesh check-game")
            return parents, np.empty((0, 1), np.int16)
        if selection.leaves > 1:
            tree.count_walks(self._trees.nodes, parents, -1)
        self._reserve(self._size + len(parents), 0, self._states)
        older, children = self._states[: self._size], self._states[self._size :][: len(parents)]
        legal_moves = advance_into(game, older, parents, actions, children)
        if self.bans is not None:
            legal_moves = self._without(self.bans, legal_moves, parents)
        if self._checks_endings:
            legal_moves = self._take_wins(children, legal_moves, parents)
        new, seated = self._attach(legal_moves, parents, ways), legal_moves.mover >= 0
        leaves, moves = new.compress(seated), legal_moves.moves.compress(seated, axis=0)
        if len(over := new[legal_moves.mover == OVER]):
            values = game.values(self._states.take(over)).reshape(len(over), game.shape.seats)
            tree.finish(*self._trees, over, values, selection.proofs)
        if not len(rolling := new[legal_moves.mover == CHANCE]):
            return leaves, moves
        chances = game.chances(self._states.take(rolling))
        require(chances.shape == (len(rolling), game.shape.actions), game, "table of chances")
        tree.give_chances(self._trees.nodes, self._trees.edges, rolling, chances)
        later, more = self._expand(rolling, np.ones(len(rolling), np.int64), selection)
        both = [widened(moves, more.shape[1], NO_ACTION), widened(more, moves.shape[1], NO_ACTION)]
        return np.concatenate([leaves, later]), trimmed(np.concatenate(both))

    def _attach(self, legal_moves: LegalMoves, parents: Array, ways: Array) -> Array:
        """New nodes, for the states that lie after the last one's."""
        check_turns(self._game, legal_moves)
        first, end = self._size, self._size + len(parents)
        self._reserve(0, self._free_edge + legal_moves.moves.size, self._states)
        self._free_edge = tree.attach(*self._trees, first, self._free_edge, parents, ways, *legal_moves)
        self._size = end
        return np.arange(first, end)

    def _reserve(self, nodes: int, edges: int, like: States) -> None:
        def grown(pool: Array, size: int, used: int) -> Array:
            if size <= len(pool):
                return pool
            larger = np.empty((size + size // 4, *pool.shape[1:]), pool.dtype)
            larger[:used] = pool[:used]
            return larger

        old, used = self._trees, self._size
        if nodes > len(old.nodes) or edges > len(old.edges):
            self._states = grown(self._states if len(self._states) else like[:0], nodes, used)
            self._trees = tree.Trees(
                grown(old.nodes, nodes, used),
                grown(old.edges, edges, self._free_edge),
                grown(old.totals, nodes, used),
            )


def require(fits: object, game: Game, part: str) -> None:
    """The kernels check no bounds, and a user's game may be wrong."""
    if not fits:
        raise InputError(f"the {part} of {game.name} does not fit its shape; run playmesh check-game")


def check_turns(game: Game, legal_moves: LegalMoves) -> None:
    require(
        OVER
        <= legal_moves.mover.min()
        <= legal_moves.mover.max()
        < legal_moves.players.max()
        <= game.shape.seats,
        game,
        "status",
    )
