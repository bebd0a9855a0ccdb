"""Bradley-Terry ratings on the Elo scale, fitted by choix, with `random` at 0."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import choix
import numpy as np
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.special import expit

from playmesh.stats.intervals import Estimate, Z
from playmesh.stats.results import MatchResult

ELO_PER_LOGIT = 400 / math.log(10)
ZERO = "random"
LOPSIDED = 0.3  # a score's distance from a half


def _worth(match: MatchResult) -> float:
    """As so many games with no pairing and no draws."""
    by_interval = match.score * (1 - match.score) * (Z / max(match.score_ci95, 1e-9)) ** 2
    return max(min(by_interval, 10 * match.games), match.openings or match.games / 2, 2)


class Ratings(dict[str, Estimate]):
    """By player. Most of a rating's error is shared with its neighbours', so a gap is known far better."""

    def __init__(self, names: Sequence[str] = (), elos: Sequence[float] = (), covariance: Any = ()) -> None:
        self._places, self._covariance = {name: at for at, name in enumerate(names)}, covariance
        for at, (name, elo) in enumerate(zip(names, elos, strict=True)):
            self[name] = Estimate(elo, Z * math.sqrt(covariance[at, at]))

    def gap(self, player: str, other: str) -> Estimate:
        one, two, known = self._places[player], self._places[other], self._covariance
        variance = known[one, one] + known[two, two] - 2 * known[one, two]
        return Estimate(self[player].mean - self[other].mean, Z * math.sqrt(max(variance, 0)))


def rate(matches: Mapping[tuple[str, str], MatchResult]) -> Ratings:
    """`matches` is by player and opponent. Rates every player that they connect to `random`."""
    names = sorted({ZERO, *(name for pair in matches for name in pair)})
    pairs = [(names.index(player), names.index(opponent)) for player, opponent in matches]
    gaps, wins = np.zeros((2, len(names), len(names)))
    for pair, match in zip(pairs, matches.values(), strict=True):
        gaps[pair] = 1 + abs(match.score - 0.5) + match.score_ci95  # a small match may be close by luck
    # Some openings are lost for anyone, so lopsided matches understate a gap, and many would drag ratings
    # down. They count only where no closer ones link the players.
    links = minimum_spanning_tree(gaps).toarray()
    # Versions are also linked among themselves, since a way round by fixed opponents can reverse their order.
    is_version = [name.rpartition("/")[2].isdigit() for name in names]  # as in "7", or "run/7"
    links += minimum_spanning_tree(gaps * np.outer(is_version, is_version)).toarray()
    for (first, second), match in zip(pairs, matches.values(), strict=True):
        if abs(match.score - 0.5) > LOPSIDED and not (links[first, second] or links[second, first]):
            continue
        games = _worth(match)
        won = min(max(games * match.score, 0.5), games - 0.5)  # a clean sweep has no finite rating
        wins[first, second] += won
        wins[second, first] += games - won
    groups = connected_components(wins)[1]
    linked = np.flatnonzero(groups == groups[names.index(ZERO)])
    names, wins = [names[index] for index in linked], wins[np.ix_(linked, linked)]
    if len(names) == 1:
        return Ratings()
    strengths, others = choix.ilsr_pairwise_dense(wins, max_iter=1000, tol=1e-4), np.array(names) != ZERO
    chances = expit(strengths[:, None] - strengths)
    weights = (wins + wins.T) * chances * chances.T
    information = np.diag(weights.sum(axis=1)) - weights
    covariance = ELO_PER_LOGIT**2 * np.linalg.inv(information[np.ix_(others, others)])
    elos = ELO_PER_LOGIT * (strengths[others] - strengths[~others])
    return Ratings(np.array(names)[others].tolist(), elos.tolist(), covariance)
