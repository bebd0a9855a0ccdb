"""Searches that come and go, each with its own budget. They share one pool, and each round's batch."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh.records.notation import fill_unknown
from playmesh.rules.base import Array, Game, States, rotate
from playmesh.rules.extensions import extensions_of
from playmesh.rules.legal_moves import NO_ACTION, LegalMoves
from playmesh.search import lines, policies, shares, tree, upkeep
from playmesh.search.evaluator import Evaluator, Prediction, softmax
from playmesh.search.plan import Plan
from playmesh.search.pool import NodePool, check_turns, require

MOST_NODES, MOST_BYTES = 400_000, 600_000_000  # beyond which most of the large searches wait
KEPT_SHARE = 0.2  # of those, for finished trees whose games may go on
EVIDENCE_WORLDS = 256  # weighed in a round, so that a few large searches do not hold up the rest
TIME_SHARE, FIRST_RATE = 0.9, 10_000.0  # of a timed search, for its next worlds; simulations a second
FIRST_GOAL, LEAST_GARBAGE = 64, 16_000  # simulations


class Budget(NamedTuple):
    simulations: int  # the most; 0 is the bare network
    until: float = math.inf  # on the monotonic clock
    rng: Generator | None = None  # its own, with which the result does not depend on other searches


@dataclass(eq=False, slots=True)
class SearchJob:
    """One position's search. Arrays by slot are as long as its moves."""

    state: States  # [1]
    legal_moves: LegalMoves
    budget: Budget
    prior: Array  # the network's own
    guide: Array  # the prior that the search follows, which knows of moves that end the game
    values: Array  # the network's, the mover's first
    version: int
    roots: Array = field(default_factory=lambda: np.empty(0, np.int64))  # one for each world
    goal: int = 0  # the simulations that those have room for
    each: int = 0  # simulations in a world
    weighed: tuple[States, Array] | None = None  # candidate worlds, and their evidence
    reused: int = 0  # simulations that an earlier search made


class Findings(NamedTuple):
    """By growth and slot."""

    legal_moves: LegalMoves
    policy: Array
    value: Array  # [n, seats]: by seat
    stats: policies.RootStats
    proven: Array  # bool [n]: the value is exact


def _stacked(rows: Sequence[Array], filling: int = 0) -> Array:
    counts = np.fromiter(map(len, rows), np.int64, len(rows))
    table = np.full((len(rows), counts.max()), filling, rows[0].dtype)
    table[np.arange(counts.max()) < counts[:, None]] = np.concatenate(rows)
    return table


def _legal_moves_of(jobs: Sequence[SearchJob]) -> LegalMoves:
    mover, moves, players = zip(*(job.legal_moves for job in jobs), strict=True)
    return LegalMoves(
        np.concatenate(mover), _stacked([row[0] for row in moves], NO_ACTION), np.concatenate(players)
    )


def _roots_of(jobs: Sequence[SearchJob]) -> tuple[Array, Array]:
    """With each one's index in `jobs`."""
    roots = [job.roots for job in jobs]
    return np.concatenate([np.empty(0, np.int64), *roots]), np.arange(len(roots)).repeat([*map(len, roots)])


class Forest(NodePool):
    """While `step` is under way, the trees may be read, but not planted or released."""

    def __init__(
        self, game: Game, evaluator: Evaluator, rng: Generator, plan_for: Callable[[int], Plan]
    ) -> None:
        super().__init__(game, evaluator, rng)
        self._plan_for, self._plan = plan_for, plan_for(1)
        self._checks_endings = self._plan.endings
        self.growing: dict[SearchJob, float] = {}  # oldest first, with when they were planted
        self._kept: dict[SearchJob, int] = {}  # with their simulations
        self._kept_size, self._garbage, self._most_nodes, self._slots = 0, 0, MOST_NODES, 1
        self._rounds, self._rate = 0, FIRST_RATE
        self._table: tuple[Array, ...] | None = None  # of the growing trees, until they change

    async def seeds(
        self, states: States, legal_moves: LegalMoves, budgets: Sequence[Budget]
    ) -> list[SearchJob]:
        """What the network makes of each position. That is all that a budget of 0 needs."""
        check_turns(game := self._game, legal_moves)
        counts = np.array([1 if budget.simulations else self._plan_for(0).worlds for budget in budgets])
        firsts, worlds = counts.cumsum() - counts, states.repeat(counts)
        for index, budget in enumerate(budgets) if game.hidden else ():
            # A search may use only what the mover sees; the bare network's value, all that it was told.
            state, rng, count = states[index : index + 1], budget.rng or self._rng, int(counts[index])
            if budget.simulations:
                worlds.put([firsts[index]], game.sample_worlds(state, 1, rng))
            elif count > 1:
                worlds.put(firsts[index] + np.arange(count), fill_unknown(game, state, count, rng))
        logits, values, version = await self._evaluate(worlds, legal_moves.moves.repeat(counts, axis=0))
        logits, values = logits[firsts], np.add.reduceat(values, firsts) / counts[:, None].astype(np.float32)
        guide = prior = softmax(logits, legal_moves.legal)
        if any(budget.simulations for budget in budgets):
            guide = self._prior(states, legal_moves, self._plan, Prediction(logits, values, version))
        return [
            SearchJob(
                states[at : at + 1],
                LegalMoves(
                    legal_moves.mover[at : at + 1],
                    legal_moves.moves[at : at + 1, :slots],
                    legal_moves.players[at : at + 1],
                ),
                budgets[at],
                prior[at, :slots],
                guide[at, :slots],
                values[at],
                version,
            )
            for at, slots in enumerate(legal_moves.legal.sum(axis=1).tolist())
        ]

    def plant(self, job: SearchJob, earlier: SearchJob | None = None, actions: Sequence[int] = ()) -> None:
        """If `actions` lead here from an `earlier` position, its tree counts towards the budget."""
        self.growing[job], self._table = time.monotonic(), None
        self._slots = max(self._slots, len(job.prior))
        size = tree.node_bytes(job.state.itemsize, self._slots, self._game.shape.seats)
        self._most_nodes = min(MOST_NODES, MOST_BYTES // size)
        if earlier not in self._kept or earlier.version != job.version or job.budget.rng or not actions:
            return
        node = lines.descendant(self._game, self._trees, earlier.state, earlier.roots[0], actions)
        if node != tree.NONE and self._trees.nodes["visits"][node] <= job.budget.simulations:
            root, most = self._trees.nodes[node], job.budget.simulations
            root["parent"], root["salt"] = tree.NONE, self._rng.integers(tree.SALTS)
            self._trees.edges["prior"][root["first"] :][: root["count"]] = job.guide
            job.roots, job.reused, job.goal, job.each = (
                np.array([node]),
                int(root["visits"]) - 1,
                most,
                most,
            )
            self._forget(earlier)
            self._garbage -= job.reused

    def release(self, job: SearchJob, keep: bool = False) -> None:
        """With `keep`, a later search may take the tree over, until newer ones push it out."""
        share = (time.monotonic() - self.growing.pop(job)) / (len(self.growing) + 1)
        size, self._table, job.weighed = int(self._trees.nodes["visits"][job.roots].sum()), None, None
        if size > FIRST_GOAL:
            self._rate = (self._rate + size / share) / 2
        if not keep or self._game.hidden or not size:
            self._garbage += size
            return
        self._kept[job] = max(size, FIRST_GOAL)  # so that their number has a limit too
        self._kept_size += self._kept[job]
        while len(self._kept) > 1 and self._kept_size > KEPT_SHARE * self._most_nodes:
            self._forget(next(iter(self._kept)))

    def _forget(self, job: SearchJob) -> None:
        self._kept_size -= self._kept[job]
        self._garbage += self._kept.pop(job)

    async def step(self) -> list[SearchJob]:
        """One round for all that are growing. Returns those that are finished; `release` them."""
        jobs, plan = list(self.growing), self._plan
        if self._garbage >= LEAST_GARBAGE and self._garbage >= self._live_simulations():
            self.collect_garbage()
        left, owners = self._left()
        if wanting := [jobs[at] for at in np.flatnonzero(np.bincount(owners, left, len(jobs)) == 0)]:
            await self._add_worlds([job for job in wanting if job.goal < job.budget.simulations])
            left, owners = self._left()
        walks = self._fair_walks(left)
        if len(walking := np.flatnonzero(walks)):
            selection = self._selection(plan, int(walks.max()))
            await self._round(self._columns()[0][walking], walks[walking], selection)
        *_, is_last, until, _ = self._columns()
        is_spent = is_last & (np.bincount(owners, self._left()[0], len(jobs)) == 0)
        return [jobs[at] for at in np.flatnonzero(is_spent | (until <= time.monotonic()))]

    def _columns(self) -> tuple[Array, ...]:
        """Roots and their owners. Then by owner: `each`, whether it has all of its worlds, its time, and
        whether it must not depend on the others.
        """
        if self._table is None:
            rows = (
                (g.each, g.goal >= g.budget.simulations, g.budget.until, bool(g.budget.rng))
                for g in self.growing
            )
            self._table = (*_roots_of([*self.growing]), *map(np.array, zip(*rows, strict=True)))
        return self._table

    def _left(self) -> tuple[Array, Array]:
        """Each tree's simulations still to come, and its owner."""
        roots, owners, each, *_ = self._columns()
        nodes = self._trees.nodes.take(roots)
        return np.maximum(each[owners] + 1 - nodes["visits"], 0) * ~nodes["proven"], owners

    def _fair_walks(self, left: Array) -> Array:
        """Each tree's part of this round."""
        roots, owners, *_, is_seeded = self._columns()
        self._rounds += 1
        visits = self._trees.nodes["visits"][roots]
        left = left * shares.with_room(owners, visits, left, self._most_nodes)
        if self._game.hidden:
            return shares.of_worlds(owners, left)
        return shares.of_trees(visits, left, is_seeded[owners], self._plan.leaves, self._rounds)

    async def _add_worlds(self, jobs: list[SearchJob]) -> None:
        """A timed search gets more whenever it has used up those that it has."""
        game, plans, fresh, count = self._game, dict[SearchJob, Plan](), dict[SearchJob, States](), 0
        for job in jobs:
            if count < EVIDENCE_WORLDS:
                # A few worlds at a time would need many small batches, and too many would stay unfinished.
                seconds = TIME_SHARE * (job.budget.until - time.monotonic()) / len(self.growing)
                goal = job.goal + max(self._rate * seconds, FIRST_GOAL) if game.hidden else math.inf
                job.goal = int(min(goal, job.budget.simulations))
                plan = plans[job] = self._plan_for(job.goal)
                if (more := plan.candidates - len(job.weighed[0] if job.weighed else ())) > 0:
                    fresh[job] = game.sample_worlds(job.state, more, job.budget.rng or self._rng)
                    count += more
        if fresh:
            evidence = await self._evidence(np.concatenate([*fresh.values()]))
            for job, candidates in fresh.items():
                own, evidence = evidence[: len(candidates)], evidence[len(candidates) :]
                known = job.weighed or (candidates[:0], own[:0])
                job.weighed = np.concatenate([known[0], candidates]), np.concatenate([known[1], own])
        if plans:
            self._root_worlds(plans)

    def _root_worlds(self, plans: dict[SearchJob, Plan]) -> None:
        game, parts, salts = self._game, [], []
        for job, plan in plans.items():
            count, rng = max(plan.worlds - len(job.roots), 1), job.budget.rng or self._rng
            if job.weighed and (evidence := extensions_of(game).evidence):
                parts.append(evidence.pick_worlds(job.weighed[0], job.weighed[1][None], count, rng))
            else:
                parts.append(game.sample_worlds(job.state, count, rng) if game.hidden else job.state)
            require(len(parts[-1]) == count, game, "sample of worlds")
            salts.append(rng.integers(tree.SALTS, size=count))
        owners, worlds = (
            np.arange(len(parts)).repeat([*map(len, parts)]),
            np.concatenate(parts, dtype=parts[0].dtype),
        )
        self._make_room(worlds)
        guides, values = _stacked([g.guide for g in plans]), np.stack([g.values for g in plans])
        roots = self._add_roots(
            worlds,
            _legal_moves_of([*plans]).take(owners),
            guides[owners],
            values[owners],
            np.concatenate(salts),
        )
        self._table = None
        for (job, plan), part in zip(plans.items(), parts, strict=True):
            job.roots, roots = np.concatenate([job.roots, roots[: len(part)]]), roots[len(part) :]
            job.each = plan.simulations

    def _make_room(self, like: States, nodes: int = 0) -> None:
        """For all that is to come, and more. Unused memory is free, and moving a full pool stalls all."""
        nodes += self._size + min(sum(job.budget.simulations + 1 for job in self.growing), self._most_nodes)
        if nodes > len(self._trees.nodes) or nodes * self._slots > len(self._trees.edges):
            nodes += min(3 * nodes, self._most_nodes)
            self._reserve(nodes, nodes * self._slots, like)

    def _live_simulations(self) -> int:
        return int(self._trees.nodes["visits"][self._columns()[0]].sum()) + self._kept_size

    def collect_garbage(self) -> None:
        """Moves the trees that are still wanted to a fresh pool."""
        roots, _ = _roots_of(jobs := [*self.growing, *self._kept])
        old, states = self._trees, self._states
        numbers = upkeep.renumbered(old.nodes[: self._size], roots)
        live = np.flatnonzero(numbers != tree.NONE)
        self._trees, self._states = tree.allocate(0, 0, self._game.shape.seats), states[:0].copy()
        self._size = self._free_edge = self._garbage = 0
        self._make_room(states, len(live))
        self._reserve(len(live), int(old.nodes["count"][live].sum()), states)
        for source, target in (
            (old.nodes, self._trees.nodes),
            (old.totals, self._trees.totals),
            (states, self._states),
        ):
            source.take(live, axis=0, out=target[: len(live)], mode="clip")  # which needs no buffer
        self._size, self._table = len(live), None
        self._free_edge = upkeep.relink(self._trees.nodes[: len(live)], self._trees.edges, old.edges, numbers)
        for job in jobs:
            job.roots = numbers[job.roots].astype(np.int64)

    def findings(self, jobs: Sequence[SearchJob]) -> Findings:
        legal_moves, (roots, owners) = _legal_moves_of(jobs), _roots_of(jobs)
        stats = self._root_stats(roots, owners, legal_moves)
        policy, counts = (
            _stacked([job.prior for job in jobs]).astype(float),
            stats.visits.sum(axis=1),
        )
        if len(some := np.flatnonzero(counts)):
            weights = np.array([self._plan_for(count).value_weight for count in counts[some].tolist()])
            guides = _stacked([job.guide for job in jobs])[some]
            searched = policies.RootStats(*(column[some] for column in stats))
            theirs = legal_moves.take(some)
            policy[some] = policies.improved(
                guides, searched, searched.for_mover(theirs), theirs, self._plan, weights[:, None]
            )
        expected = rotate(np.stack([job.values for job in jobs]), -legal_moves.mover, legal_moves.players)
        proven = np.bincount(owners, self._trees.nodes["proven"][roots], len(jobs)) > 0
        stats = stats._replace(proven=stats.proven & self._plan.proofs)
        return Findings(legal_moves, policy, stats.value(policy, expected), stats, proven)

    def lines(self, jobs: Sequence[SearchJob], actions: Array) -> list[list[str]]:
        """For one action of each, which has a tree of the true state."""
        states = np.concatenate([job.state for job in jobs], dtype=jobs[0].state.dtype)
        return lines.principal(self._game, self._trees, states, _roots_of(jobs)[0], actions)
