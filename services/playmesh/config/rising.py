"""The settings that rise as a run gets old, unless the user has set them.

A run's age is 1 when its window first holds `trainer.window` positions, and 16 after 16 times as many.
"""

import math
from collections.abc import Collection
from typing import NamedTuple, Self

from playmesh.config.scaling import MOST_BATCH
from playmesh.config.settings import Settings, TrainerSettings
from playmesh.rules.base import Game
from playmesh.search.plan import MAX_SIMULATIONS, Plan

DOUBLING_AGE, MOST_DOUBLINGS = 16, 3


class Rising(NamedTuple):
    trainer: TrainerSettings
    stays: Collection[str]

    @classmethod
    def of(cls, settings: Settings, chosen: Collection[str], game: Game) -> Self:
        # A mixed strategy is learned from the newest games, at a rate that must keep to its magnet's.
        is_steady = settings.method_for(game).has_magnet
        return cls(settings.trainer, {*chosen, *("trainer.window", "trainer.batch") * is_steady})

    def _age(self, positions: int) -> float:
        return max(self.trainer.window_share * positions / self.trainer.window, 1)

    def _gain(self, positions: int) -> int:
        return 1 << min(int(math.log(self._age(positions), DOUBLING_AGE)), MOST_DOUBLINGS)

    def window(self, positions: int) -> int:
        usual = self.trainer.window_at(positions)
        return usual if "trainer.window" in self.stays else int(usual * math.sqrt(self._age(positions)))

    def batch(self, positions: int) -> int:
        usual = self.trainer.batch
        return (
            usual
            if "trainer.batch" in self.stays
            else max(min(usual * self._gain(positions), MOST_BATCH), usual)
        )

    def simulations(self, plan: Plan, positions: int) -> int:
        if "search.simulations" in self.stays or "search.schedule" in self.stays:
            return plan.simulations
        return min(plan.simulations * self._gain(positions), MAX_SIMULATIONS // plan.worlds)
