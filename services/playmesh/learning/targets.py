"""Value targets: what the network's value is trained towards. Each gives [d, seats], by seat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from playmesh.rules.base import Array

# A move that the search gave less than this was exploration, and says little about the position before it.
TRUSTED_PROBABILITY = 0.05
MANY_MOVES = 16


class Trajectories(NamedTuple):
    """n finished games with d decisions, in order of game and then of turn. Values are by seat."""

    owner: Array  # int [d]: the game that each decision belongs to
    played: Array  # float32 [d]: `likelihoods` of the moves that were made
    search_values: Array  # float32 [d, seats]
    critic_values: Callable[[], Array]  # float32 [d, seats]: the network's now, in the true state
    outcomes: Array  # float32 [n, seats]


ValueTarget = Callable[[Trajectories, float], Array]  # the number is lambda


def likelihoods(policy: Array, moves: Array, actions: Array) -> Array:
    """The search's probability for each action. Among many moves, that of all that are no likelier.

    There, most single moves are unlikely, and a return that stopped at each would never reach the opening.
    """
    own: Array = np.einsum("ds,ds->d", policy, moves == actions[:, None])
    if moves.shape[1] > MANY_MOVES:
        wide = np.flatnonzero((moves >= 0).sum(axis=1) > MANY_MOVES)
        own[wide] = np.einsum("ds,ds->d", policy[wide], policy[wide] <= own[wide, None])
    return own


def final_outcome(games: Trajectories) -> Array:
    return games.outcomes.take(games.owner, axis=0)


def search_returns(games: Trajectories, td_lambda: float) -> Array:
    """The search knows more than the network, so its value of the position itself has a share too."""
    estimates = games.search_values
    blended: Array = estimates + td_lambda * (lambda_returns(games, estimates, td_lambda) - estimates)
    return blended


def critic_returns(games: Trajectories, td_lambda: float) -> Array:
    """A search over sampled worlds knows less than the critic, which sees the real one."""
    return lambda_returns(games, games.critic_values(), td_lambda)


def lambda_returns(games: Trajectories, estimates: Array, td_lambda: float) -> Array:
    """Each game's outcome, blended backwards with the later `estimates`, and truncated at exploration.

    A lambda of 1 gives the outcome, and 0 the next decision's estimate. After a move that the search gave
    a fifth of what is trusted, what follows counts for a fifth, and the estimate for the rest.
    """
    targets, trust = np.empty_like(estimates), np.minimum(games.played / TRUSTED_PROBABILITY, 1)
    counts = np.bincount(games.owner, minlength=len(games.outcomes))
    ends, ahead = counts.cumsum(), games.outcomes.copy()
    for back in range(1, counts.max() + 1):
        live = np.flatnonzero(counts >= back)
        rows = ends[live] - back
        targets[rows] = estimates[rows] + trust[rows, None] * (ahead[live] - estimates[rows])
        ahead[live] = estimates[rows] + td_lambda * (targets[rows] - estimates[rows])
    return targets
