"""95% intervals that hold for few games, repeated games and clean sweeps."""

import math
from typing import NamedTuple

import numpy as np

from playmesh.rules.base import Array

Z = 1.96
# What happens once in n / SWEEP tries is missed by n tries in 2.5% of matches.
SWEEP = -math.log(0.025)


class Estimate(NamedTuple):
    mean: float
    ci95: float  # half the interval's width


def by_unit(samples: Array, units: Array) -> tuple[Array, Array]:
    """Each distinct unit's mean, and its share of the samples."""
    _, index, counts = np.unique(units, return_inverse=True, return_counts=True)
    return np.bincount(index, samples) / counts, counts / len(samples)


def estimate(samples: Array, units: Array, low: float, high: float) -> Estimate:
    """Samples with the same unit count as one. `low` and `high` bound what a sample could have been.

    It is Student's interval, widened for results too rare to have shown. For a sweep, that part alone is
    about Clopper and Pearson's bound.
    """
    from scipy.special import stdtrit

    means, shares = by_unit(samples, units)
    mean, count = float(samples.mean()), 1 / float(shares @ shares)
    reach = max(mean - low, high - mean)
    if count < 1.5:
        return Estimate(mean, reach)
    variance = float(shares**2 @ (means - mean) ** 2) * count / (count - 1)
    width = math.hypot(stdtrit(count - 1, 0.975) * math.sqrt(variance), SWEEP * reach / count)
    return Estimate(mean, min(width, reach))


def of_mean(samples: Array) -> Estimate:
    """Student's interval alone, for a few numbers with no known bounds. It is 0 wide for one."""
    from scipy.special import stdtrit

    count = len(samples)
    width = stdtrit(count - 1, 0.975) * samples.std(ddof=1) / math.sqrt(count) if count > 1 else 0
    return Estimate(float(samples.mean()), float(width))


def rounded_up(ci95: float, places: int) -> float:
    """So that no interval is printed as 0."""
    return math.ceil(ci95 * math.pow(10, places) - 1e-6) / math.pow(10, places)


def share(mean: float, ci95: float) -> str:
    width = rounded_up(ci95, 3)
    if mean > 1 - 1e-9:
        return f"100% (at least {1 - width:.1%})"
    return f"0% (at most {width:.1%})" if mean < 1e-9 else f"{mean:.1%} ±{width:.1%}"


def number(mean: float, ci95: float, sign: str = "+") -> str:
    """With two decimals, or more for small units."""
    places = min(max(2, 1 - math.floor(math.log10(max(abs(mean), ci95) or 1))), 9)
    return f"{mean:{sign}.{places}f} ±{rounded_up(ci95, places):.{places}f}"
