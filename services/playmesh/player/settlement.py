"""The end of a game of territory, as people play it: the dead pieces are agreed on, and not captured."""

import math
import time

import numpy as np

from playmesh.models.local import finish
from playmesh.player.analysis import Analyst
from playmesh.records.notation import legal_by_name
from playmesh.rules import territory
from playmesh.rules.base import Game, States
from playmesh.rules.moves import legal_moves_of
from playmesh.rules.territory import PASS, PLAYOUTS, Settlement


def settle(analyst: Analyst, state: States, until: float = math.inf) -> Settlement | None:
    """None if the time runs out. One board always gets the same answer, so that lists and scores agree."""
    game, playouts = analyst.game, analyst.playouts(state, PLAYOUTS, np.random.default_rng(0))
    while finish(playouts.step()):
        if time.monotonic() > until:
            return None
    return territory.settled(game, state, playouts.outcomes().ownership)


def without_pass(game: Game, state: States) -> list[str]:
    """The moves that the search tries. It is empty if there is no other."""
    tried = legal_moves_of(game, state).moves[0]
    return [name for name, action in legal_by_name(game, state).items() if name != PASS and action in tried]


def replies_to_a_pass(analyst: Analyst, state: States, until: float = math.inf) -> list[str]:
    """The moves to choose among, or none for any. The search takes every piece on the board to be alive."""
    game, seat = analyst.game, int(analyst.game.status(state).mover[0])
    if not (settled := settle(analyst, state, until)):
        return []
    if not settled.may_gain[seat]:
        return [PASS]
    is_ahead = settled.scores[seat] > settled.scores[1 - seat]
    return without_pass(game, state) if seat in settled.dead.values() and not is_ahead else []
