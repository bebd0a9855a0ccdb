"""Compiles all that analysis needs, so that no caller's clock pays for it."""

import time

import numpy as np

from playmesh.models.local import finish
from playmesh.player.analysis import Analyst, SearchRequest
from playmesh.player.levels import Limits
from playmesh.rules.base import Game
from playmesh.rules.moves import advance, legal_moves_of, random_actions
from playmesh.search import warm_up


def compile_analysis(game: Game, is_stochastic: bool) -> None:
    finish(warm_up.compile_kernels(game))
    rng = np.random.default_rng(0)
    analyst = Analyst(game, warm_up.blank(game), rng, is_stochastic=is_stochastic)
    legal_moves = legal_moves_of(game, state := game.start(1, rng))
    for _ in range(warm_up.MOVES):
        if legal_moves.mover[0] >= 0:
            list(analyst.think(SearchRequest(state, Limits(8, candidates=1), time.monotonic())))
            analyst.forest.collect_garbage()
            return
        if not legal_moves.legal.any():
            return
        state, legal_moves = advance(game, state, random_actions(game, state, rng, legal_moves))
