"""Checks a run's ratings: against a round robin of its anchors, and for falls.

python benchmarks/arena_order.py RUN
"""

import itertools
import sys
from pathlib import Path

from scipy.stats import spearmanr

from playmesh.api import Player, evaluate
from playmesh.stats import trend
from playmesh.store import standings
from playmesh.store.run import RunDirectory

GAMES, SIMULATIONS = 128, 100


def main(path):
    table = standings.read(RunDirectory(Path(path)))
    points = dict.fromkeys(table.anchors, 0.0)
    for first, second in itertools.combinations(table.anchors, 2):
        result = evaluate(Player(path, first), second, GAMES, SIMULATIONS, opponent_simulations=SIMULATIONS)
        points[first] += result.score
        points[second] += 1 - result.score
    for trial in table.trials:
        share = (
            f"; {points[trial.version] / (len(points) - 1):.0%} in the round robin"
            if trial.version in points
            else ""
        )
        print(f"{trial.seconds:5.0f} s, version {trial.version}: {trend.rating(trial)}{share}")
    ratings = {trial.version: trial.rating for trial in table.trials}
    print(f"rank correlation: {spearmanr([ratings[anchor] for anchor in points], [*points.values()])[0]:.2f}")
    falls = [
        (one.rating - later.rating, later.rating_ci95)
        for one, later in itertools.combinations(table.trials, 2)
    ]
    print("largest fall: {:.0f}, with an interval of ±{:.0f}".format(*max(falls)))
    print(trend.of(table.trials).sentence)


if __name__ == "__main__":
    main(*sys.argv[1:])
