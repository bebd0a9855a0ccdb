"""What came of each opening, and the figures of a match. Tallies add up by concatenation."""

import numpy as np

from playmesh.rules.base import Array, margins
from playmesh.stats.intervals import estimate
from playmesh.stats.results import MatchResult

# The floats are means over the opening's games, which share its luck.
TALLY = np.dtype(
    [
        ("opening", np.uint64),  # equal for those that are the same
        ("unit", np.uint64),  # equal for those that may count as one
        ("play", np.uint64),  # a hash of the seats' choices
        ("games", np.int64),
        *((name, float) for name in ("margin", "win_rate", "ahead", "value")),
        ("gain", float),  # the player's value, less the mean of the others'
        ("stake", float),  # the gain's size
        ("decided", float),  # whether there was a gain or a loss
        # As a guide to what a rare result could be: the margin's size, and the extremes of any seat's value.
        *((name, float) for name in ("spread", "lowest", "highest")),
    ]
)
LEAST_GAIN = 1e-6  # of the largest value


def of(keys: Array, opening: Array, seat: Array, table: Array, scores: Array, values: Array) -> Array:
    """For each match: its opening, the player's seat, the seats in use, and two tables [games, seats].

    `keys` has the first three fields, for each opening.
    """
    rows, length = np.arange(len(opening)), scores.shape[1]
    seated, points = np.arange(scores.shape[2]) < table[:, None], scores.sum(axis=1)
    own = points[rows, seat][:, None]
    above, level = (seated & (points > own)).sum(axis=1), (seated & (points == own)).sum(axis=1)
    worth = values.mean(axis=1)
    gain = margins(worth, table)[rows, seat]
    gain[abs(gain) <= LEAST_GAIN * abs(worth).max(axis=1)] = 0
    means = {
        "margin": (margin := margins(points, table)[rows, seat] / length),
        "spread": abs(margin),
        "win_rate": (above == 0) / level,
        "ahead": 1 - (above + (level - 1) / 2) / (table - 1),
        "value": worth[rows, seat],
        "gain": gain,
        "stake": abs(gain),
        "decided": gain != 0,
    }
    tallies, matches = np.empty(len(keys), TALLY), np.bincount(opening)
    tallies["opening"], tallies["unit"], tallies["play"] = keys.T
    tallies["games"] = matches * length
    for name, samples in means.items():
        tallies[name] = np.bincount(opening, samples) / matches
    tallies["lowest"], tallies["highest"] = worth[seated].min(), worth[seated].max()
    return tallies


def samples(tallies: Array) -> Array:
    """Equal for the tallies that count as one: those of an opening that goes the same way every time.

    Where an opponent's or chance's randomness makes it go otherwise, each time is a fresh sample.
    """
    _, first, unit = np.unique(tallies["unit"], return_index=True, return_inverse=True)
    differs = (tallies["play"] != tallies["play"][first[unit]]) | (
        tallies["gain"] != tallies["gain"][first[unit]]
    )
    return np.where(np.bincount(unit, differs)[unit] > 0, len(first) + np.arange(len(unit)), unit)


def match(tallies: Array) -> MatchResult:
    units, widest = samples(tallies), float(max(abs(tallies["margin"]).max(), tallies["spread"].mean())) or 1
    low, high = float(tallies["lowest"].min()), float(tallies["highest"].max())
    unseen = 0 if high > low else abs(high) or 1
    # In units of a decided game's usual stake. For wins, draws and losses, that is the share of the points.
    stake = tallies["stake"].sum() / tallies["decided"].sum() if tallies["decided"].any() else 1
    return MatchResult(
        int(tallies["games"].sum()),
        *estimate(tallies["margin"], units, -widest, widest),
        *estimate(tallies["win_rate"], units, 0, 1),
        *estimate(tallies["ahead"], units, 0, 1),
        *estimate(0.5 + tallies["gain"] / (2 * stake), units, 0, 1),
        *estimate(tallies["value"], units, low - unseen, high + unseen),
        openings=len(np.unique(tallies["opening"])),
    )
