"""How much of its time an engine spends on a move."""

import math

OVERHEAD = 0.05  # seconds that a move may cost outside the search


def seconds_for(left: float, moves: float, increment: float = 0, overhead: float = OVERHEAD) -> float:
    """For one of the `moves` that `left` must last for. It keeps the overhead of several more in hand."""
    return max(min((left - min(moves, 20) * overhead) / moves + 0.8 * increment, left / 2 - overhead), 0)


class ByoYomi:
    """One side's clock: the main time, and then a period for each so many stones."""

    def __init__(self, main: float = math.inf, period: float = 0, stones: int = 0) -> None:
        is_unlimited = (period and not stones) or not main + period
        self._main, self._period, self._stones = math.inf if is_unlimited else main, period, stones
        self.restart()

    def restart(self) -> None:
        self.left = self._main, 0  # seconds; and the stones that they are for, or 0 in the main time

    def seconds(self, moves_to_come: float) -> float:
        left, stones = self.left
        if stones:
            return max(0.9 * left / stones - 2 * OVERHEAD, 0)
        in_period = max(0.9 * self._period / self._stones - 2 * OVERHEAD, 0) if self._stones else 0
        return max(seconds_for(left, moves_to_come), in_period)

    def charge(self, seconds: float) -> None:
        """For a controller that never says what is left."""
        left, stones = self.left
        left -= seconds + OVERHEAD
        if not stones and left < 0 and self._stones:
            left, stones = left + self._period, self._stones
        self.left = (self._period, self._stones) if stones == 1 else (left, max(stones - 1, 0))
