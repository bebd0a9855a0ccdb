"""The search: one tree per sampled world, all trees stepped together, one batch of leaves per step."""

import math
from dataclasses import dataclass
from time import thread_time
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh.errors import InputError
from playmesh.games.base import CHANCE, OVER, Array, Game, States, Status, rotate
from playmesh.games.extensions import WithEndings, WithEvidence
from playmesh.games.moves import advance, sample
from playmesh.games.notation import fill_unknown
from playmesh.search import endings, gumbel, policies, tree
from playmesh.search.evaluator import Evaluator, Prediction, softmax
from playmesh.search.plan import Plan

# The chance allowed for an opponent's choice that the network would never make.
SURPRISE = 0.03
NOISE_CONCENTRATION = 0.5
FULL_BATCH = 128  # rows; a search with fewer trees takes several leaves from each


class SearchResult(NamedTuple):
    policy: Array  # [n, actions]: the improved policy, 0 for illegal actions
    value: Array  # [n, seats]: by seat, under that policy
    visits: Array  # int [n, actions]: summed over worlds
    drawn: Array  # int [n]: an action to explore with
    version: int  # of the model that evaluated the roots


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
        self._trees = tree.allocate(0, game.shape.actions, game.shape.seats)
        self._states: States = np.empty(0)
        self._size = 0
        self._resumed = 0.0
        self._checked_parents: float = 0  # the children of the nodes before this one are checked for endings
        self._endings: list[endings.Endings] = []  # by node, of the leaves that wait for the network

    async def run(self, states: States, plan: Plan, status: Status | None = None) -> SearchResult:
        """Search states in which a seat is to move, using only what that seat can see.

        With no simulations, the value alone also uses whatever else the state holds.
        """
        known = status or self._game.status(states)
        _check_status(self._game, known, len(states))
        leaves = 1 if plan.root == "gumbel" else min(plan.leaves, math.ceil(FULL_BATCH / len(states)))
        plan, size = plan._replace(leaves=leaves), plan.positions_at_once(self._game.shape.actions)
        parts = (slice(at, at + size) for at in range(0, len(states), size))
        results = [await self._run(states[part], Status(*(c[part] for c in known)), plan) for part in parts]
        *columns, versions = zip(*results, strict=True)
        policy, value, visits, drawn = map(np.concatenate, columns)
        return SearchResult(policy, value, visits, drawn, versions[0])

    async def _run(self, states: States, status: Status, plan: Plan) -> SearchResult:
        self._resumed = thread_time()
        if plan.simulations:
            decisions = await self._grow_trees(await self._draw_worlds(states, plan), status, plan)
        else:
            decisions = await self._ask_network(
                fill_unknown(self._game, states, plan.worlds, self._rng), status
            )
        self.cost.search += thread_time() - self._resumed
        return decisions

    async def _evaluate(self, states: States) -> Prediction:
        began = thread_time()
        rows = self._game.encode(states)
        _require(rows.shape == (len(states), self._game.shape.features), self._game, "encoding")
        self.cost.search += began - self._resumed
        self.cost.encode += thread_time() - began
        prediction = await self._evaluator(rows)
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
            past = game.status(observed.states)
            policy = softmax((await self._evaluate(observed.states)).logits, past.legal)
            likelihood = SURPRISE + (1 - SURPRISE) * policy[np.arange(len(policy)), observed.actions]
            np.add.at(evidence, (observed.world, past.mover), np.log(likelihood))
        by_state = evidence.reshape(len(states), plan.candidates, -1)
        return game.pick_worlds(candidates, by_state, plan.worlds, self._rng)

    async def _ask_network(self, worlds: States, status: Status) -> SearchResult:
        count = len(status.mover)
        logits, values, version = await self._evaluate(worlds)
        value = values.reshape(count, -1, values.shape[1]).mean(axis=1)
        policy = softmax(logits[:: len(worlds) // count], status.legal)
        visits = np.zeros(policy.shape, np.int64)
        value = rotate(value, -status.mover, status.players)
        return SearchResult(policy, value, visits, sample(policy, self._rng), version)

    async def _grow_trees(self, worlds: States, status: Status, plan: Plan) -> SearchResult:
        _require(len(worlds) == len(status.mover) * plan.worlds, self._game, "sample of worlds")
        # The policy sees only the mover's view, so one evaluation serves the root of every world.
        logits, values, version = await self._evaluate(worlds[:: plan.worlds].copy())
        prior = self._prior(worlds, status, plan, Prediction(logits, values, version))
        self._size, self._endings = 0, []
        self._reserve(len(worlds) * (plan.simulations + 1), worlds)
        none = np.full(len(worlds), tree.NONE)
        roots = self._add(worlds, Status(*(c.repeat(plan.worlds, 0) for c in status)), none, none)
        noisy = self._with_noise(prior, status.legal, 0 if plan.root == "gumbel" else plan.noise)
        root_logits = policies.log(noisy).astype(np.float32)
        tree.absorb(*self._trees, roots, root_logits.repeat(plan.worlds, 0), values.repeat(plan.worlds, 0))

        selection, left = self._selection(prior, status, plan), np.full(len(roots), plan.simulations)
        while left.any():
            if len(leaves := self._expand(roots, left, selection)):
                prediction = await self._evaluate(self._states.take(leaves))
                self._favour_endings(leaves, prediction)
                tree.absorb(*self._trees, leaves, prediction.logits, prediction.values)
        self.cost.simulations += int(self._trees.nodes["visits"][roots].sum()) - len(roots)

        found = policies.RootStats(*tree.tally(*self._trees, len(prior), plan.worlds))
        policy, drawn = self._conclude(prior, found, status, plan, selection.scores)
        # The policy can lie wholly on untried actions, if every one that was tried is proven lost.
        tried = (policy * (found.visits > 0)).any(axis=1, keepdims=True)
        value = np.where(tried, found.mean_under(policy), rotate(values, -status.mover, status.players))
        return SearchResult(policy, value, found.visits, drawn, version)

    def _prior(self, roots: States, status: Status, plan: Plan, prediction: Prediction) -> Array:
        game, logits, considered = self._game, prediction.logits, status.legal
        self._checked_parents = 0
        if not (plan.proofs and plan.endings):
            return softmax(logits, considered)
        # Without a quick way, each check costs a step for every action. Then it stops at the replies.
        self._checked_parents = math.inf if isinstance(game, WithEndings) else len(roots)
        if found := endings.best(game, roots, status.mover, np.arange(len(roots))):
            endings.favour(found, found.owner, status.legal[found.owner], prediction)
            wins, considered = found.wins(), considered.copy()
            considered[wins.owner] = False
            considered[wins.owner, wins.action] = True
        return softmax(logits, considered)

    def _take_wins(self, children: States, status: Status, parents: Array) -> Status:
        """A child whose mover can win at once becomes that win. Other endings are noted for their leaves."""
        among = np.flatnonzero((status.mover >= 0) & (parents < self._checked_parents))
        if not (found := endings.best(self._game, children, status.mover, among)):
            return status
        if (lesser := found.value < tree.SURE).any():
            self._endings.append(found._replace(owner=self._size + found.owner).take(lesser))
        wins, (mover, legal, players) = found.wins(), map(np.array, status)
        children.put(wins.owner, wins.after)
        mover[wins.owner], legal[wins.owner] = OVER, False
        return Status(mover, legal, players)

    def _favour_endings(self, leaves: Array, prediction: Prediction) -> None:
        while self._endings:
            found = self._endings.pop()
            legal = self._trees.edges["prior"][found.owner] != tree.ILLEGAL
            endings.favour(found, np.searchsorted(leaves, found.owner), legal, prediction)

    def _selection(self, prior: Array, status: Status, plan: Plan) -> tree.Selection:
        scores, schedules = np.empty((0, 0)), np.empty((0, 0), np.int32)
        if plan.root == "gumbel":
            scores = policies.log(prior) + self._rng.gumbel(size=prior.shape)
            schedules = gumbel.schedules(status.legal, plan.simulations)
        seed, try_all = int(self._rng.integers(2**62)), plan.root == "try_all"
        exploration, weight = float(plan.exploration), float(plan.value_weight)
        return tree.Selection(exploration, try_all, plan.proofs, plan.leaves, seed, weight, scores, schedules)

    def _conclude(
        self, prior: Array, found: policies.RootStats, status: Status, plan: Plan, scores: Array
    ) -> tuple[Array, Array]:
        """The policy, and an action drawn from it."""
        if plan.root == "puct":
            policy = policies.from_visits(found)
        else:
            policy = policies.from_values(prior, found, status, plan.value_weight)
        if plan.proofs:
            policy = policies.within_proofs(policy + 1e-6 * prior, found, status)
        drawn = sample(policy, self._rng)
        if plan.root == "gumbel":
            winners = gumbel.winners(scores, found.visits, found.for_mover(status), plan.value_weight)
            drawn = np.where(policy[np.arange(len(policy)), winners] > 0, winners, drawn)
        return policy, drawn

    def _with_noise(self, prior: Array, legal: Array, share: float) -> Array:
        if not share:
            return prior
        noise = legal * (self._rng.standard_gamma(NOISE_CONCENTRATION, prior.shape) + 1e-9)
        mixed: Array = (1 - share) * prior + share * noise / noise.sum(axis=1, keepdims=True)
        return mixed

    def _expand(self, starts: Array, left: Array, selection: tree.Selection) -> Array:
        """One round of walks down from each start. Returns the new nodes that need the network."""
        game, before = self._game, left.sum()
        parents, actions = tree.select(*self._trees, starts, left, selection)
        if not len(parents):
            if left.sum() == before:
                raise InputError(f"{game.name} has no legal action in a live state; run playmesh check-game")
            return parents
        if selection.leaves > 1:
            tree.count_walks(self._trees.nodes, parents, -1)
        children, status = advance(game, self._states.take(parents), actions)
        if self._checked_parents:
            status = self._take_wins(children, status, parents)
        new = self._add(children, status, parents, actions)
        leaves: Array = new[status.mover >= 0]
        if len(over := new[status.mover == OVER]):
            values = game.values(self._states.take(over)).reshape(len(over), game.shape.seats)
            tree.finish(*self._trees, over, values, selection.proofs)
        if len(rolling := new[status.mover == CHANCE]):
            self._trees.edges["prior"][rolling] = game.chances(self._states.take(rolling))
            return np.concatenate([leaves, self._expand(rolling, np.ones(len(rolling), np.int64), selection)])
        return leaves

    def _add(self, states: States, status: Status, parents: Array, actions: Array) -> Array:
        _check_status(self._game, status, len(states))
        first, end = self._size, self._size + len(states)
        self._reserve(end, states)
        new = np.arange(first, end)
        self._states.put(new, states)  # assignment would copy records field by field, ten times slower
        tree.attach(*self._trees, first, parents, actions, *status)
        self._size = end
        return new

    def _reserve(self, capacity: int, like: States) -> None:
        """Make room for `capacity` nodes. Only chance nodes make a search outgrow its first estimate."""
        if capacity <= len(self._states):
            return
        capacity += capacity // 4
        trees = tree.allocate(capacity, self._game.shape.actions, self._game.shape.seats)
        states = np.empty(capacity, like.dtype)
        if self._size:
            for old, new in zip((*self._trees, self._states), (*trees, states), strict=True):
                new[: self._size] = old[: self._size]
        self._trees, self._states = trees, states


def _require(fits: object, game: Game, part: str) -> None:
    """The kernels check no bounds, and a user's game may be wrong."""
    if not fits:
        raise InputError(f"the {part} of {game.name} does not fit its shape; run playmesh check-game")


def _check_status(game: Game, status: Status, count: int) -> None:
    _require(
        [part.shape for part in status] == [(count,), (count, game.shape.actions), (count,)], game, "status"
    )
    _require(
        OVER <= status.mover.min() <= status.mover.max() < status.players.max() <= game.shape.seats,
        game,
        "status",
    )
