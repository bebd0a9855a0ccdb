"""The settings that learning reads: a part of the section `trainer`. docs/settings.md explains them."""

import math
from typing import Literal

from pydantic import Field

from playmesh.schema import Integer, Number, Section


class LearningSettings(Section):
    precision: Literal["auto", "fp32"] = "auto"
    replay_ratio: Number = Field(default=8.0, ge=0, le=1000)
    window: Integer = Field(default=200_000, ge=1000, le=100_000_000)
    window_start: Integer = Field(default=20_000, ge=1000, le=100_000_000)
    window_share: Number = Field(default=0.06, ge=0, le=1)
    batch: Integer = Field(default=256, ge=2, le=65_536)
    learning_rate: Number = Field(default=0.003, gt=0, le=1)
    warmup_steps: Integer = Field(default=100, ge=0, le=10**12)
    decay_after_steps: Integer = Field(default=1000, ge=1, le=10**12)
    learning_rate_floor: Number = Field(default=0.05, ge=0, le=1)
    td_lambda: Number = Field(default=0.6, ge=0, le=1)
    magnet_pull: Number = Field(default=0.1, gt=0, le=100)
    magnet_steps: Integer = Field(default=500, ge=4, le=10**9)

    def learning_rate_at(self, step: int) -> float:
        """Warm up, hold, then fall with the square root of the step: a schedule that needs no end."""
        decay = math.sqrt(self.decay_after_steps / max(step, self.decay_after_steps))
        return self.learning_rate * min(
            (step + 1) / max(self.warmup_steps, 1), max(decay, self.learning_rate_floor)
        )

    def window_at(self, positions: int) -> int:
        """Training draws from the newest part of a run: little at first, while the policy changes quickly."""
        return min(self.window, max(self.window_start, int(self.window_share * positions)))
