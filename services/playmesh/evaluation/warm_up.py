"""Compiles all that analysis needs, so that no caller's clock pays for it."""

import time

import numpy as np

from playmesh.evaluation.analysis import Analyst, Inquiry
from playmesh.evaluation.questions import Question
from playmesh.games.base import Game
from playmesh.games.moves import advance, random_actions, turns_of
from playmesh.models.local import finish
from playmesh.search import warm_up


def compile_analysis(game: Game, is_mixed: bool) -> None:
    finish(warm_up.compile_kernels(game))
    rng = np.random.default_rng(0)
    analyst = Analyst(game, warm_up.blank(game), rng, is_mixed=is_mixed)
    turns = turns_of(game, state := game.start(1, rng))
    for _ in range(warm_up.MOVES):
        if turns.mover[0] >= 0:
            list(analyst.think(Inquiry(state, Question(8, candidates=1), time.monotonic())))
            analyst.forest.collect_garbage()
            return
        if not turns.legal.any():
            return
        state, turns = advance(game, state, random_actions(game, state, rng, turns))
