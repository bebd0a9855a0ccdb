"""The search: one tree per sampled world, all trees stepped together, one batch of leaves per step."""

import math
from dataclasses import dataclass
from time import thread_time
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh.errors import InputError
from playmesh.games.base import CHANCE, OVER, Array, Game, States, rotate
from playmesh.games.extensions import WithEndings, WithEvidence
from playmesh.games.moves import advance, sample, turns_of
from playmesh.games.notation import fill_unknown
from playmesh.games.turns import NO_ACTION, Turns, in_slots, trimmed, widened
from playmesh.search import endings, gumbel, policies, tree
from playmesh.search.evaluator import Evaluator, Prediction, softmax
from playmesh.search.plan import Plan

# The chance allowed for an opponent's choice that the network would never make.
SURPRISE = 0.03
NOISE_CONCENTRATION = 0.5
FULL_BATCH = 128  # rows; a search with fewer trees takes several leaves from each


class SearchResult(NamedTuple):
    moves: Array  # int16 [n, slots]: as in `Turns`
    policy: Array  # [n, slots]: the improved policy, 0 for an empty slot
    value: Array  # [n, seats]: by seat, under that policy
    visits: Array  # int [n, slots]: summed over worlds
    drawn: Array  # int [n]: an action to explore with
    version: int  # of the model that evaluated the roots

    @property
    def best(self) -> Array:
        """int [n]: the likeliest action."""
        return in_slots(self.moves, self.policy.argmax(axis=1))


@dataclass
class Cost:
    """Work so far: rows evaluated, and this thread's CPU seconds outside the evaluator."""

    rows: int = 0
    simulations: int = 0
    search: float = 0.0
    encode: float = 0.0


class Search:
    """Owns a pool of nodes, so it runs one search at a time."""

    def __init__(self, game: Game, evaluator: Evaluator, rng: Generator) -> None:
        self.cost = Cost()
        self._game, self._evaluator, self._rng = game, evaluator, rng
        self._trees = tree.allocate(0, 0, game.shape.seats)
        self._states: States = np.empty(0)
        self._size = self._free_edge = 0
        self._resumed = 0.0
        self._checked_parents: float = 0  # the children of the nodes before this one are checked for endings
        self._endings: list[endings.Endings] = []  # by node, of the leaves that wait for the network

    async def run(self, states: States, plan: Plan, turns: Turns | None = None) -> SearchResult:
        """Search states in which a seat is to move, using only what that seat can see.

        With no simulations, the value alone also uses whatever else the state holds.
        """
        known = turns or turns_of(self._game, states)
        _check_turns(self._game, known)
        leaves = 1 if plan.root == "gumbel" else min(plan.leaves, math.ceil(FULL_BATCH / len(states)))
        size = plan.positions_at_once(
            tree.node_bytes(states.itemsize, known.moves.shape[1], self._game.shape.seats)
        )
        plan, parts = (
            plan._replace(leaves=leaves),
            (slice(at, at + size) for at in range(0, len(states), size)),
        )
        results = [await self._run(states[part], Turns(*(c[part] for c in known)), plan) for part in parts]
        *columns, versions = zip(*results, strict=True)
        moves, policy, value, visits, drawn = map(np.concatenate, columns)
        return SearchResult(moves, policy, value, visits, drawn, versions[0])

    async def _run(self, states: States, turns: Turns, plan: Plan) -> SearchResult:
        self._resumed = thread_time()
        if plan.simulations:
            decisions = await self._grow_trees(await self._draw_worlds(states, plan), turns, plan)
        else:
            decisions = await self._ask_network(
                fill_unknown(self._game, states, plan.worlds, self._rng), turns
            )
        self.cost.search += thread_time() - self._resumed
        return decisions

    async def _evaluate(self, states: States, moves: Array) -> Prediction:
        began = thread_time()
        rows = self._game.encode(states)
        _require(rows.shape == (len(states), self._game.shape.features), self._game, "encoding")
        self.cost.search += began - self._resumed
        self.cost.encode += thread_time() - began
        prediction = await self._evaluator(rows, moves)
        self.cost.rows += len(rows)
        self._resumed = thread_time()
        return prediction

    async def _draw_worlds(self, states: States, plan: Plan) -> States:
        game = self._game
        if not (plan.candidates and isinstance(game, WithEvidence)):
            return game.sample_worlds(states, plan.worlds, self._rng)
        candidates = game.sample_worlds(states, plan.candidates, self._rng)
        evidence = np.zeros((len(candidates), game.shape.seats))
        observed = game.observed_actions(candidates)
        if len(observed.world):
            past = turns_of(game, observed.states)
            policy = softmax((await self._evaluate(observed.states, past.moves)).logits, past.legal)
            chosen = np.einsum("ns,ns->n", policy, past.moves == observed.actions[:, None])
            likelihood = SURPRISE + (1 - SURPRISE) * chosen
            np.add.at(evidence, (observed.world, past.mover), np.log(likelihood))
        by_state = evidence.reshape(len(states), plan.candidates, -1)
        return game.pick_worlds(candidates, by_state, plan.worlds, self._rng)

    async def _ask_network(self, worlds: States, turns: Turns) -> SearchResult:
        count = len(turns.mover)
        logits, values, version = await self._evaluate(worlds, turns.moves.repeat(len(worlds) // count, 0))
        value = values.reshape(count, -1, values.shape[1]).mean(axis=1)
        policy = softmax(logits[:: len(worlds) // count], turns.legal)
        visits = np.zeros(policy.shape, np.int64)
        value = rotate(value, -turns.mover, turns.players)
        return SearchResult(
            turns.moves, policy, value, visits, in_slots(turns.moves, sample(policy, self._rng)), version
        )

    async def _grow_trees(self, worlds: States, turns: Turns, plan: Plan) -> SearchResult:
        _require(len(worlds) == len(turns.mover) * plan.worlds, self._game, "sample of worlds")
        # The policy sees only the mover's view, so one evaluation serves the root of every world.
        logits, values, version = await self._evaluate(worlds[:: plan.worlds].copy(), turns.moves)
        prior = self._prior(worlds, turns, plan, Prediction(logits, values, version))
        self._size, self._free_edge, self._endings = 0, 0, []
        nodes = len(worlds) * (plan.simulations + 1)
        self._reserve(nodes, math.ceil(nodes * turns.legal.mean() * turns.moves.shape[1]), worlds)
        none = np.full(len(worlds), tree.NONE)
        roots = self._add(worlds, Turns(*(c.repeat(plan.worlds, 0) for c in turns)), none, none)
        noisy = self._with_noise(prior, turns.legal, 0 if plan.root == "gumbel" else plan.noise)
        root_logits = policies.log(noisy).astype(np.float32)
        tree.absorb(*self._trees, roots, root_logits.repeat(plan.worlds, 0), values.repeat(plan.worlds, 0))

        selection, left = self._selection(prior, turns, plan), np.full(len(roots), plan.simulations)
        while left.any():
            leaves, moves = self._expand(roots, left, selection)
            if len(leaves):
                prediction = await self._evaluate(self._states.take(leaves), moves)
                for ends in self._endings:
                    endings.favour(ends, np.searchsorted(leaves, ends.owner), moves, prediction)
                self._endings.clear()
                tree.absorb(*self._trees, leaves, prediction.logits, prediction.values)
        self.cost.simulations += int(self._trees.nodes["visits"][roots].sum()) - len(roots)

        found = policies.RootStats(*tree.tally(*self._trees, len(prior), plan.worlds, prior.shape[1]))
        policy, drawn = self._conclude(prior, found, turns, plan, selection.scores)
        # The policy can lie wholly on untried actions, if every one that was tried is proven lost.
        tried = (policy * (found.visits > 0)).any(axis=1, keepdims=True)
        value = np.where(tried, found.mean_under(policy), rotate(values, -turns.mover, turns.players))
        return SearchResult(turns.moves, policy, value, found.visits, in_slots(turns.moves, drawn), version)

    def _prior(self, roots: States, turns: Turns, plan: Plan, prediction: Prediction) -> Array:
        game, logits, considered = self._game, prediction.logits, turns.legal
        self._checked_parents = 0
        if not (plan.proofs and plan.endings):
            return softmax(logits, considered)
        # Without a quick way, each check costs a step for every action. Then it stops at the replies.
        self._checked_parents = math.inf if isinstance(game, WithEndings) else len(roots)
        if found := endings.best(game, roots, turns, np.arange(len(roots))):
            endings.favour(found, found.owner, turns.moves, prediction)
            wins = found.wins()
            considered[wins.owner] = False
            considered[wins.owner, wins.slot] = True
        return softmax(logits, considered)

    def _take_wins(self, children: States, turns: Turns, parents: Array) -> Turns:
        """A child whose mover can win at once becomes that win. Other endings are noted for their leaves."""
        among = np.flatnonzero((turns.mover >= 0) & (parents < self._checked_parents))
        if not (found := endings.best(self._game, children, turns, among)):
            return turns
        if (lesser := found.value < tree.SURE).any():
            self._endings.append(found._replace(owner=self._size + found.owner).take(lesser))
        wins, mover = found.wins(), turns.mover.copy()
        children.put(wins.owner, wins.after)
        mover[wins.owner] = OVER
        return turns._replace(mover=mover)

    def _selection(self, prior: Array, turns: Turns, plan: Plan) -> tree.Selection:
        scores, schedules = np.empty((0, 0)), np.empty((0, 0), np.int32)
        if plan.root == "gumbel":
            scores = policies.log(prior) + self._rng.gumbel(size=prior.shape)
            schedules = gumbel.schedules(prior, turns.legal, plan.simulations)
        seed, try_all = int(self._rng.integers(2**62)), plan.root == "try_all"
        exploration, weight, lead = float(plan.exploration), float(plan.value_weight), float(plan.value_lead)
        return tree.Selection(
            exploration, try_all, plan.proofs, plan.leaves, seed, weight, lead, scores, schedules
        )

    def _conclude(
        self, prior: Array, found: policies.RootStats, turns: Turns, plan: Plan, scores: Array
    ) -> tuple[Array, Array]:
        """The policy, and a slot drawn from it."""
        weight: float | Array = plan.value_weight
        if plan.root == "gumbel" and plan.value_lead:
            weight = gumbel.weights(found.visits, found.for_mover(turns), plan.value_weight, plan.value_lead)
        if plan.root == "puct":
            policy = policies.from_visits(found)
        else:
            policy = policies.from_values(prior, found, turns, weight)
        if plan.proofs:
            policy = policies.within_proofs(policy + 1e-6 * prior, found, turns)
        drawn = sample(policy, self._rng)
        if plan.root == "gumbel":
            winners = gumbel.winners(scores, found.visits, found.for_mover(turns), weight)
            drawn = np.where(policy[np.arange(len(policy)), winners] > 0, winners, drawn)
        return policy, drawn

    def _with_noise(self, prior: Array, legal: Array, share: float) -> Array:
        if not share:
            return prior
        noise = legal * (self._rng.standard_gamma(NOISE_CONCENTRATION, prior.shape) + 1e-9)
        mixed: Array = (1 - share) * prior + share * noise / noise.sum(axis=1, keepdims=True)
        return mixed

    def _expand(self, starts: Array, left: Array, selection: tree.Selection) -> tuple[Array, Array]:
        """One round of walks down from each start. Returns the new nodes for the network, and their moves."""
        game, before = self._game, left.sum()
        parents, ways, actions = tree.select(*self._trees, starts, left, selection)
        if not len(parents):
            if left.sum() == before:
                raise InputError(f"{game.name} has no legal action in a live state; run playmesh check-game")
            return parents, np.empty((0, 1), np.int16)
        if selection.leaves > 1:
            tree.count_walks(self._trees.nodes, parents, -1)
        children, turns = advance(game, self._states.take(parents), actions)
        if self._checked_parents:
            turns = self._take_wins(children, turns, parents)
        new, seated = self._add(children, turns, parents, ways), turns.mover >= 0
        leaves, moves = new.compress(seated), turns.moves.compress(seated, axis=0)
        if len(over := new[turns.mover == OVER]):
            values = game.values(self._states.take(over)).reshape(len(over), game.shape.seats)
            tree.finish(*self._trees, over, values, selection.proofs)
        if not len(rolling := new[turns.mover == CHANCE]):
            return leaves, moves
        chances = game.chances(self._states.take(rolling))
        _require(chances.shape == (len(rolling), game.shape.actions), game, "table of chances")
        tree.give_chances(self._trees.nodes, self._trees.edges, rolling, chances)
        later, more = self._expand(rolling, np.ones(len(rolling), np.int64), selection)
        both = [widened(moves, more.shape[1], NO_ACTION), widened(more, moves.shape[1], NO_ACTION)]
        return np.concatenate([leaves, later]), trimmed(np.concatenate(both))

    def _add(self, states: States, turns: Turns, parents: Array, ways: Array) -> Array:
        _check_turns(self._game, turns)
        first, end = self._size, self._size + len(states)
        self._reserve(end, self._free_edge + turns.moves.size, states)
        new = np.arange(first, end)
        self._states.put(new, states)  # assignment would copy records field by field, ten times slower
        self._size, self._free_edge = (
            end,
            tree.attach(*self._trees, first, self._free_edge, parents, ways, *turns),
        )
        return new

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


def _require(fits: object, game: Game, part: str) -> None:
    """The kernels check no bounds, and a user's game may be wrong."""
    if not fits:
        raise InputError(f"the {part} of {game.name} does not fit its shape; run playmesh check-game")


def _check_turns(game: Game, turns: Turns) -> None:
    _require(
        OVER <= turns.mover.min() <= turns.mover.max() < turns.players.max() <= game.shape.seats,
        game,
        "status",
    )
