"""The time of one long search, as `analyse` makes it.

python benchmarks/one_search.py RUN '{"actions": ["E5", "C4", "G4", "D6"]}'
"""

import json
import sys
import timeit
from statistics import median

from playmesh.api import Player

SIMULATIONS = 10_000

player, position = Player(sys.argv[1]), json.loads(sys.argv[2])
player.move(position, 500)  # which loads the kernels
seconds = median(timeit.repeat(lambda: player.move(position, SIMULATIONS), number=1, repeat=3))
print(f"{SIMULATIONS / seconds:,.0f} simulations/s")
