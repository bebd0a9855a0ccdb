"""What a caller may ask about a position, and the levels of difficulty."""

import math
from typing import NamedTuple

from playmesh.errors import InputError
from playmesh.options import check_argument
from playmesh.search.plan import MAX_SIMULATIONS, USUAL_SIMULATIONS

MAX_CANDIDATES, MAX_TEMPERATURE, MAX_SECONDS, MAX_PLAYOUTS = 512, 100, 86_400, 1024
USUAL_CANDIDATES, USUAL_INTERVAL, LEAST_INTERVAL = 5, 0.25, 0.01  # for a stream of answers


class Limits(NamedTuple):
    simulations: int = USUAL_SIMULATIONS  # the most
    seconds: float = math.inf
    temperature: float | None = None  # None is 0, or 1 for a mixed strategy
    random_moves: float = 0.0  # the chance of a uniform move
    seed: int | None = None
    candidates: int = 0
    playouts: int = 0
    is_level: bool = False  # then a mixed strategy keeps its own temperature


# A trained network is too good for a beginner even at a high temperature, so the first levels blunder.
LEVELS = {
    level: Limits(simulations, temperature=temperature, random_moves=random_moves, is_level=True)
    for level, (simulations, temperature, random_moves) in enumerate(
        [(0, 1, 0.5), (0, 1, 0.2), (0, 1, 0.03), (32, 0.5, 0), (1024, 0.25, 0)], start=1
    )
}


def checked(
    simulations: int | None = None,
    seconds: float | None = None,
    level: int | None = None,
    temperature: float | None = None,
    seed: int | None = None,
    candidates: int = 0,
    playouts: int = 0,
) -> Limits:
    """With both `seconds` and another budget, the search ends at whichever comes first."""
    limits = Limits() if seconds is None else Limits(MAX_SIMULATIONS)
    if level is not None:
        if simulations is not None or temperature is not None:
            raise InputError("a level has its own simulations and temperature; give one or the other")
        limits = LEVELS[check_argument("level", level, int, ge=1, le=len(LEVELS))]
    if simulations is not None:
        limits = limits._replace(simulations=check_simulations(simulations))
    if seconds is not None:
        limits = limits._replace(seconds=check_argument("seconds", seconds, float, gt=0, le=MAX_SECONDS))
    if temperature is not None:
        temperature = check_argument("temperature", temperature, float, ge=0, le=MAX_TEMPERATURE)
        limits = limits._replace(temperature=temperature)
    if seed is not None:
        limits = limits._replace(seed=check_argument("seed", seed, int, ge=0))
    if candidates != 0:
        limits = limits._replace(
            candidates=check_argument("candidates", candidates, int, ge=0, le=MAX_CANDIDATES)
        )
    if playouts != 0:
        limits = limits._replace(playouts=check_argument("playouts", playouts, int, ge=0, le=MAX_PLAYOUTS))
    return limits


def check_interval(seconds: float) -> float:
    return check_argument("interval", seconds, float, ge=LEAST_INTERVAL, le=MAX_SECONDS)


def check_simulations(simulations: int) -> int:
    return check_argument("simulations", simulations, int, ge=0, le=MAX_SIMULATIONS)
