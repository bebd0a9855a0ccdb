"""The test for promotion: a generalised sequential probability ratio test (SPRT) on paired games.

Its hypotheses are in normalised Elo, as in Stockfish's testing: the mean gain over its standard deviation.
That is ordinary Elo for single games with no draws, and it suits any values and any size of table.
"""

import math

import numpy as np

from playmesh.rules.base import Array
from playmesh.stats.intervals import by_unit
from playmesh.stats.tallies import samples

BETTER_ELO = 50
ERROR_RATE = 0.05  # of promoting an equal version, and of refusing one that is BETTER_ELO stronger
MOST_GAMES = 1600  # after which a challenger has failed
LAST_DEVIATIONS = 1.5  # by which an equal version leads in 7% of tests
BOUND = math.log((1 - ERROR_RATE) / ERROR_RATE)
ELO_PER_DEVIATION = 800 / math.log(10)


def _gains(tallies: Array) -> tuple[Array, float]:
    """Each sample's, and their mean over their deviation. That is taken about 0, so that a sweep has one."""
    gains, _ = by_unit(tallies["gain"], samples(tallies))
    return gains, float(gains.mean() / np.sqrt((gains**2).mean())) if gains.any() else 0


def log_likelihood_ratio(tallies: Array) -> float:
    gains, seen = _gains(tallies)
    better = BETTER_ELO / ELO_PER_DEVIATION * math.sqrt(tallies["games"].mean())
    return float(len(gains) * better * (seen - better / 2))


def verdict(tallies: Array) -> bool | None:
    """Whether the player is the better one; None until the games say."""
    ratio = log_likelihood_ratio(tallies)
    return None if abs(ratio) < BOUND else ratio > 0


def last_word(tallies: Array) -> bool:
    """For a test that has run out of openings undecided. In a small game, those are all that there are."""
    gains, seen = _gains(tallies)
    is_small = tallies["games"].sum() < MOST_GAMES
    return bool(
        is_small and seen > 0 and (gains.min() >= 0 or seen * math.sqrt(len(gains)) > LAST_DEVIATIONS)
    )
