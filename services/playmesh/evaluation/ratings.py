"""Bradley-Terry ratings on the Elo scale, fitted by choix, with `random` at 0."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import choix
import numpy as np

from playmesh.games.base import Array
from playmesh.store.standings import Match

ELO_PER_LOGIT = 400 / math.log(10)
ZERO = "random"
RESAMPLES = 100


class Estimate(NamedTuple):
    mean: float
    ci95: float  # half the interval's width


def rate(player: str, matches: Mapping[tuple[str, str], Match]) -> Estimate:
    """`matches` is by player and opponent, and must connect `player` to `random`.

    The interval comes from fitting again to results drawn from within each match's own interval.
    """
    names = sorted({name for pair in matches for name in pair})
    first, second = np.array([[names.index(name) for name in pair] for pair in matches]).T
    games, ahead, ci95 = np.array([(m.games, m.ahead, m.ahead_ci95) for m in matches.values()]).T

    def fit(shares: Array) -> float:
        shares = np.clip(shares, 0.5 / games, 1 - 0.5 / games)  # a clean sweep has no finite rating
        wins = np.zeros((len(names), len(names)))
        np.add.at(wins, (first, second), games * shares)
        np.add.at(wins, (second, first), games * (1 - shares))
        strengths = choix.ilsr_pairwise_dense(wins, max_iter=1000, tol=1e-4)
        return float(ELO_PER_LOGIT * (strengths[names.index(player)] - strengths[names.index(ZERO)]))

    rng = np.random.default_rng(0)
    resampled = [fit(rng.normal(ahead, ci95 / 1.96)) for _ in range(RESAMPLES)]
    return Estimate(fit(ahead), float(1.96 * np.std(resampled)))
