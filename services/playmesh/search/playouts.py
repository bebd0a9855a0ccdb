"""Games that the bare network plays to their end, which show the lead and who will own each cell.

They need no more of a model than its policy, so they work with any network, and with any export.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh.errors import InputError
from playmesh.rules import territory
from playmesh.rules.adapter import has_worlds
from playmesh.rules.base import OVER, Array, Game, States, margins
from playmesh.rules.legal_moves import in_slots, trimmed
from playmesh.rules.lists import rows_for
from playmesh.rules.moves import automatic_actions, final_scores, legal_moves_of, sample
from playmesh.search.evaluator import Evaluator, softmax


class Outcomes(NamedTuple):
    leads: Array  # [n, seats at the table]: each one's points, less the others' mean
    ownership: Array  # [n, cells]: 1 for seat 0, and -1 for seat 1. Only a game of territory has cells.


class Playouts:
    """`count` from each of `states`, a move at a time, so that a caller can stop or do other work."""

    def __init__(self, game: Game, evaluator: Evaluator, states: States, count: int, rng: Generator) -> None:
        if not has_worlds(game):
            raise InputError(f"{game.name} cannot resample what is hidden, so it has no playouts")
        self._game, self._evaluator, self._rng, self._turns = game, evaluator, rng, 0
        states = territory.to_play_out(game, states) if territory.has_territory(game) else states
        self._states = game.sample_worlds(states, count, rng)
        self._live = np.arange(len(self._states))

    async def step(self) -> bool:
        """Returns whether any goes on."""
        game, self._turns = self._game, self._turns + 1
        legal_moves = legal_moves_of(game, self._states.take(self._live))
        if not len(going := np.flatnonzero(legal_moves.mover != OVER)) or self._turns > game.longest:
            return False
        self._live, legal_moves = self._live[going], legal_moves.take(going)
        states = self._states.take(self._live)
        actions = automatic_actions(game, states, legal_moves, self._rng)
        if len(choosing := np.flatnonzero((legal_moves.mover >= 0) & legal_moves.has_choice)):
            moves = trimmed(legal_moves.moves[choosing])
            logits = (await self._evaluator(rows_for(game, states.take(choosing), moves), moves)).logits
            actions[choosing] = in_slots(moves, sample(softmax(logits, moves >= 0), self._rng))
        self._states.put(self._live, game.step(states, actions))
        return True

    async def finish(self) -> Outcomes:
        while await self.step():
            pass
        return self.outcomes()

    def outcomes(self) -> Outcomes:
        game, ends = self._game, self._states
        players = legal_moves_of(game, ends).players
        return Outcomes(
            margins(final_scores(game, ends), players)[:, : players.max()],
            territory.ownership(game, ends) if territory.has_territory(game) else np.empty((len(ends), 0)),
        )
