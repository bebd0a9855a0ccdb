"""The search's speed with the example's own rule for selecting a move, against the built-in one.

python benchmarks/own_rule.py

The model costs nothing, so that the rule's share of the time is as large as it can be.
"""

import sys
import timeit
from pathlib import Path
from statistics import median

import numpy as np

from playmesh.learning import methods
from playmesh.models.local import finish
from playmesh.rules import registry
from playmesh.search.plan import Plan
from playmesh.search.search import Search
from playmesh.search.warm_up import blank

sys.path.append(str(Path(__file__).parents[1] / "examples"))
game, rng = registry.create("connect_four"), np.random.default_rng(0)
search, states = Search(game, blank(game), rng), game.start(2048, rng)


def seconds(name):
    plan = methods.named(name).selfplay_plan(Plan(1, 64))
    return min(timeit.repeat(lambda: finish(search.run(states, plan)), number=1, repeat=5))


ratios = [seconds("puct") / seconds("slower_puct:SlowerPuct") for _ in range(3)]
print(f"{median(ratios):.0%} of the built-in rule's speed ({', '.join(f'{ratio:.0%}' for ratio in ratios)})")
