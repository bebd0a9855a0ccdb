"""What a match, and a trial of one version, came to."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel


@dataclass(frozen=True)
class MatchResult:
    """One player against a table of one opponent. Intervals are half-widths at 95%."""

    games: int
    margin: float
    margin_ci95: float
    win_rate: float  # the share of first places; ties are split
    win_rate_ci95: float
    ahead: float  # the share of the opponent's seats that the player outscored; ties count half
    ahead_ci95: float
    # The rest go by the game's values, where those above go by its points. The first release lacks them.
    score: float = -1  # a half for equal players; with wins, draws and losses, the share of the points
    score_ci95: float = -1
    value: float = 0  # the player's mean, in the game's own units
    value_ci95: float = 0
    openings: int = 0  # that differed

    def __post_init__(self) -> None:
        if self.score_ci95 < 0:
            vars(self).update(score=self.ahead, score_ci95=self.ahead_ci95)


class Gain(BaseModel):
    """A rating, less that of the anchor before it."""

    since: int  # that anchor's version
    elo: float
    ci95: float


class Trial(BaseModel):
    version: int
    time: float
    seconds: float | None = None  # for which the run had been up; the first release has only `time`
    simulations: int | None = None  # for each move; the first release, which rated by points, has none
    scale: Literal["elo", "result"] = "elo"  # where all seats share one result, the rating is its mean
    rating: float
    rating_ci95: float
    gain: Gain | None = None
    matches: dict[str, MatchResult]  # by opponent: a fixed one's name, or a version's number


def is_fixed(opponent: str) -> bool:
    """Whether this key of a trial's matches is no version of the network."""
    return not opponent.isdigit()
