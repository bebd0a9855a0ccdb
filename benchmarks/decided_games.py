"""The share of decided games that a run of two seats wins against `random`, from both seats.

python benchmarks/decided_games.py RUN
"""

import sys
from pathlib import Path

import numpy as np

from playmesh.matches import choosers
from playmesh.models import versions
from playmesh.models.local import finish
from playmesh.rules.base import OVER
from playmesh.rules.moves import legal_moves_of, random_actions
from playmesh.store import run_config

GAMES = 4000

config, rng = run_config.as_stored(Path(sys.argv[1]), import_game=True), np.random.default_rng(0)
game = config.game()
choose = choosers.network(versions.load(game, config.run, "latest"), 0, rng)
states, seats = game.start(GAMES, rng), np.arange(GAMES) % 2
while len(live := np.flatnonzero((movers := legal_moves_of(game, states).mover) != OVER)):
    actions = random_actions(game, now := states.take(live), rng)
    if (ours := movers[live] == seats[live]).any():
        actions[ours] = finish(choose(now.compress(ours)))
    states.put(live, game.step(now, actions))
scores = game.scores(states)
leads = (scores[:, 0] - scores[:, 1]) * (1 - 2 * seats)
decided = leads[leads != 0]
print(f"{sys.argv[1]}: wins {(decided > 0).mean():.1%} of {len(decided):,} decided games")
