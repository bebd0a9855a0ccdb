"""Each level of difficulty against the one below, from the empty board, with both colours.

python benchmarks/levels.py RUN GAMES [LEVEL...]
"""

import sys
from pathlib import Path

import numpy as np

from playmesh.models.source import Source
from playmesh.player.analysis import Analyst
from playmesh.player.levels import LEVELS
from playmesh.records.notation import action_named
from playmesh.rules.base import OVER

evaluator, count = Source.at(Path(sys.argv[1])).open("latest"), int(sys.argv[2])
game, rng = evaluator.game, np.random.default_rng(0)
analyst, seats = Analyst.local(evaluator, rng), np.arange(count) % 2
for level in map(int, sys.argv[3:] or [*LEVELS][1:]):
    states, played = game.start(count, rng), [() for _ in seats]
    while ((movers := game.status(states).mover) != OVER).any():
        for limits, seat in ((LEVELS[level], seats), (LEVELS[level - 1], 1 - seats)):
            games = np.flatnonzero(movers == seat)
            for at, answer in zip(
                games, analyst.answer_all(states.take(games), limits) if len(games) else (), strict=True
            ):
                state, played[at] = states[at : at + 1], (*played[at], answer.action)
                states.put([at], game.step(state, np.array([action_named(game, state, answer.action)])))
    scores = game.scores(states)
    lead = scores[np.arange(count), seats] - scores[np.arange(count), 1 - seats]
    print(
        f"level {level} wins {(lead > 0).mean():.0%} and draws {(lead == 0).mean():.0%} "
        f"against level {level - 1}, in {count} games, of which {len({*played})} differ",
        flush=True,
    )
