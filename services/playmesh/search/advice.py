"""Answers about positions, by the names that people use."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh.games.base import Game, States
from playmesh.search.evaluator import Evaluator
from playmesh.search.search import Plan, Search

BARE_WORLDS = 32  # over which the bare network's value is averaged
MAX_CANDIDATES = 256
LEAVES = 16
MOST_TRIED = 32  # a game with more actions seldom has them all legal


class Advice(NamedTuple):
    action: str
    policy: dict[str, float]  # over the legal actions
    value: list[float]  # by seat
    version: int

    def as_json(self) -> dict[str, Any]:
        return {"action": self.action, "policy": self.policy, "value": self.value}


def plan_for(game: Game, simulations: int, leaves: int = LEAVES) -> Plan:
    """The strongest way known to spend `simulations` in all on one move."""
    if not game.hidden:
        return Plan(1, simulations, proofs=True, leaves=leaves)
    if not simulations:
        return Plan(BARE_WORLDS, 0)
    worlds = max(1, simulations // min(game.shape.actions, MOST_TRIED))  # each can just try every action
    candidates = min(worlds // 2, MAX_CANDIDATES) if worlds >= 8 else 0
    # With more worlds the values are less noisy, and deserve more say against the prior.
    return Plan(worlds, simulations // worlds, candidates, value_weight=min(10 + worlds / 2, 50))


class Adviser:
    """Advises on one batch at a time."""

    def __init__(self, game: Game, evaluator: Evaluator, rng: Generator, leaves: int = LEAVES) -> None:
        self._game, self._search, self._leaves = game, Search(game, evaluator, rng), leaves

    async def advise(self, states: States, simulations: int) -> list[Advice]:
        decisions = await self._search.run(states, plan_for(self._game, simulations, self._leaves))
        status = self._game.status(states)
        return [
            Advice(
                action=names[decisions.policy[index].argmax()],
                policy={
                    names[a]: float(decisions.policy[index, a]) for a in np.flatnonzero(status.legal[index])
                },
                value=decisions.value[index, : status.players[index]].tolist(),
                version=decisions.version,
            )
            for index, names in enumerate(self._game.action_names(states))
        ]
