"""The settings that learning reads: a part of the section `trainer`."""

import math
from typing import Literal

from pydantic import Field

from playmesh.schema import Integer, Number, Section


class LearningSettings(Section):
    precision: Literal["auto", "fp32"] = "auto"
    """`auto` is mixed bfloat16 where the hardware has it; or `fp32`."""
    replay_ratio: Number = Field(default=8.0, ge=0, le=1000)
    """Positions trained on for each fresh one. 0 turns training off."""
    window: Integer = Field(default=200_000, ge=1000, le=100_000_000)
    """The most positions to replay. If unset, an old run goes beyond it, on disk."""
    window_start: Integer = Field(default=20_000, ge=1000, le=100_000_000)
    """The window's size at first."""
    window_share: Number = Field(default=0.06, ge=0, le=1)
    """It grows to hold this share of the run's positions."""
    batch: Integer = Field(default=256, ge=2, le=65_536)
    """Positions in a step."""
    learning_rate: Number = Field(default=0.003, gt=0, le=1)
    """The schedule's highest rate."""
    warmup_steps: Integer = Field(default=100, ge=0, le=10**12)
    """Over which the rate rises to that."""
    decay_after_steps: Integer = Field(default=1000, ge=1, le=10**12)
    """From then on it falls with the square root of the step."""
    learning_rate_floor: Number = Field(default=0.05, ge=0, le=1)
    """The lowest rate, as a share of the highest."""
    td_lambda: Number = Field(default=0.6, ge=0, le=1)
    """Of the value's target: 1 leans on the outcome, and 0 on the nearest estimate."""
    magnet_pull: Number = Field(default=0.1, gt=0, le=100)
    """For `mmd`: the value given up for a nat of divergence from the magnet, at first."""
    magnet_steps: Integer = Field(default=500, ge=4, le=10**9)
    """The magnet is the mean of the weights over at least this many steps."""

    def learning_rate_at(self, step: int) -> float:
        """Warm up, hold, then fall with the square root of the step: a schedule that needs no end."""
        decay = math.sqrt(self.decay_after_steps / max(step, self.decay_after_steps))
        return self.learning_rate * min(
            (step + 1) / max(self.warmup_steps, 1), max(decay, self.learning_rate_floor)
        )

    def window_at(self, positions: int) -> int:
        """Training draws from the newest part of a run: little at first, while the policy changes quickly."""
        return min(self.window, max(self.window_start, int(self.window_share * positions)))
