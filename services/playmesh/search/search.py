"""The search: one tree per sampled world, all trees stepped together, one batch of leaves per step."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh.clock import cpu_seconds
from playmesh.records.notation import fill_unknown
from playmesh.rules.base import Array, Game, States, rotate
from playmesh.rules.extensions import extensions_of
from playmesh.rules.legal_moves import LegalMoves, in_slots
from playmesh.rules.moves import legal_moves_of, sample
from playmesh.search import gumbel, policies, sharpness, tree
from playmesh.search.evaluator import Evaluator, Prediction, softmax
from playmesh.search.plan import Plan
from playmesh.search.pool import NodePool, check_turns, require

FULL_BATCH = 128  # rows; a search with fewer trees takes several leaves from each
GUMBEL_BATCH = 1024  # the same for Gumbel selection, whose passes need no virtual loss


class SearchResult(NamedTuple):
    moves: Array  # int16 [n, slots]: as in `LegalMoves`
    policy: Array  # [n, slots]: the improved policy, 0 for an empty slot
    value: Array  # [n, seats]: by seat, under that policy
    visits: Array  # int [n, slots]: summed over worlds
    drawn: Array  # int [n]: an action to explore with
    version: int  # of the model that evaluated the roots

    @property
    def best(self) -> Array:
        """int [n]: the likeliest action."""
        return in_slots(self.moves, self.policy.argmax(axis=1))


class Search(NodePool):
    """Runs one batch of searches at a time, all with the same plan."""

    def __init__(self, game: Game, evaluator: Evaluator, rng: Generator) -> None:
        super().__init__(game, evaluator, rng)
        self._sharpness = sharpness.Sharpness()

    async def run(self, states: States, plan: Plan, legal_moves: LegalMoves | None = None) -> SearchResult:
        """Search states in which a seat is to move, using only what that seat can see.

        With no simulations, the value alone also uses whatever else the state holds.
        """
        known = legal_moves or legal_moves_of(self._game, states)
        check_turns(self._game, known)
        leaves = min(plan.leaves, math.ceil(FULL_BATCH / len(states)))
        if plan.root == "gumbel":
            leaves = min(gumbel.MOST_DRAWN, math.ceil(GUMBEL_BATCH / len(states)))
        size = plan.positions_at_once(
            tree.node_bytes(states.itemsize, known.moves.shape[1], self._game.shape.seats)
        )
        plan, parts = (
            plan._replace(leaves=leaves),
            (slice(at, at + size) for at in range(0, len(states), size)),
        )
        results = [
            await self._run(states[part], LegalMoves(*(c[part] for c in known)), plan) for part in parts
        ]
        *columns, versions = zip(*results, strict=True)
        moves, policy, value, visits, drawn = map(np.concatenate, columns)
        return SearchResult(moves, policy, value, visits, drawn, versions[0])

    async def _run(self, states: States, legal_moves: LegalMoves, plan: Plan) -> SearchResult:
        self._resumed = cpu_seconds()
        if plan.simulations:
            decisions = await self._grow_trees(await self._draw_worlds(states, plan), legal_moves, plan)
        else:
            decisions = await self._ask_network(
                fill_unknown(self._game, states, plan.worlds, self._rng), legal_moves
            )
        self.cost.search += cpu_seconds() - self._resumed
        return decisions

    async def _draw_worlds(self, states: States, plan: Plan) -> States:
        game = self._game
        if not (plan.candidates and (own := extensions_of(game).evidence)):
            return game.sample_worlds(states, plan.worlds, self._rng)
        candidates = game.sample_worlds(states, plan.candidates, self._rng)
        evidence = (await self._evidence(candidates)).reshape(len(states), plan.candidates, -1)
        return own.pick_worlds(candidates, evidence, plan.worlds, self._rng)

    async def _ask_network(self, worlds: States, legal_moves: LegalMoves) -> SearchResult:
        count = len(legal_moves.mover)
        logits, values, version = await self._evaluate(
            worlds, legal_moves.moves.repeat(len(worlds) // count, 0)
        )
        value = values.reshape(count, -1, values.shape[1]).mean(axis=1)
        policy = softmax(logits[:: len(worlds) // count], legal_moves.legal)
        visits = np.zeros(policy.shape, np.int64)
        value = rotate(value, -legal_moves.mover, legal_moves.players)
        return SearchResult(
            legal_moves.moves,
            policy,
            value,
            visits,
            in_slots(legal_moves.moves, sample(policy, self._rng)),
            version,
        )

    async def _grow_trees(self, worlds: States, legal_moves: LegalMoves, plan: Plan) -> SearchResult:
        require(len(worlds) == len(legal_moves.mover) * plan.worlds, self._game, "sample of worlds")
        # The policy sees only the mover's view, so one evaluation serves the root of every world.
        logits, values, version = await self._evaluate(worlds[:: plan.worlds].copy(), legal_moves.moves)
        prior = self._prior(worlds, legal_moves, plan, Prediction(logits, values, version))
        self._size, self._free_edge, self._endings = 0, 0, []
        nodes = len(worlds) * (plan.simulations + 1)
        self._reserve(nodes, math.ceil(nodes * legal_moves.legal.mean() * legal_moves.moves.shape[1]), worlds)
        noisy = self._with_noise(prior, legal_moves.legal, plan)
        roots = self._add_roots(
            worlds,
            LegalMoves(*(column.repeat(plan.worlds, 0) for column in legal_moves)),
            noisy.repeat(plan.worlds, 0),
            values.repeat(plan.worlds, 0),
            self._rng.integers(tree.SALTS, size=len(worlds)),
        )

        selection, left = (
            self._root_selection(prior, legal_moves, plan),
            np.full(len(roots), plan.simulations),
        )
        while left.any():
            await self._round(roots, left, selection)
        self.cost.simulations += int(self._trees.nodes["visits"][roots].sum()) - len(roots)

        found = self._root_stats(roots, roots // plan.worlds, legal_moves)
        policy, drawn = self._conclude(prior, found, legal_moves, plan, selection.scores)
        value = found.value(policy, rotate(values, -legal_moves.mover, legal_moves.players))
        return SearchResult(
            legal_moves.moves, policy, value, found.visits, in_slots(legal_moves.moves, drawn), version
        )

    def _root_selection(self, prior: Array, legal_moves: LegalMoves, plan: Plan) -> tree.Selection:
        selection = self._selection(plan, plan.leaves)
        if plan.root != "gumbel":
            return selection
        return selection._replace(
            value_weight=self._weight(plan),
            scores=policies.log(prior) + self._rng.gumbel(size=prior.shape),
            schedules=gumbel.schedules(prior, legal_moves.legal, plan.simulations),
        )

    def _weight(self, plan: Plan) -> float:
        return self._sharpness.weight(plan.value_lead) if plan.value_lead else float(plan.value_weight)

    def _conclude(
        self, prior: Array, found: policies.RootStats, legal_moves: LegalMoves, plan: Plan, scores: Array
    ) -> tuple[Array, Array]:
        """The policy, and a slot drawn from it."""
        own, is_gumbel = found.for_mover(legal_moves), plan.root == "gumbel"
        # A pass may have tried other moves beside a win in one, whose lead would swamp the usual one.
        is_won = is_gumbel & (found.proven & (found.visits == 1) & (own >= tree.SURE)).any(
            axis=1, keepdims=True
        )
        own = sharpness.stretched(own) if is_gumbel else own
        weight: float | Array = plan.value_weight
        if plan.value_lead and plan.root != "puct":
            leads = self._sharpness.note(found.visits * ~is_won, own)
            # Over sampled worlds, one position's lead is mostly luck.
            weight = self._sharpness.weights(plan.value_lead, leads) if is_gumbel else self._weight(plan)
        policy = policies.improved(prior, found, own, legal_moves, plan, weight)
        drawn = sample(policy, self._rng)
        if is_gumbel:
            winners = gumbel.winners(scores, found.visits, own, weight)
            drawn = np.where(policy[np.arange(len(policy)), winners] > 0, winners, drawn)
        return policy, drawn

    def _with_noise(self, prior: Array, legal: Array, plan: Plan) -> Array:
        if not (share := plan.noise) or plan.root == "gumbel":  # which has noise of its own
            return prior
        noise = legal * (self._rng.standard_gamma(plan.dirichlet_alpha, prior.shape) + 1e-300)
        mixed: Array = (1 - share) * prior + share * noise / noise.sum(axis=1, keepdims=True)
        return mixed
