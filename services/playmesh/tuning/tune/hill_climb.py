"""Looks for the quickest mesh, one setting at a time, starting from the defaults."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from playmesh.tuning.tune.model_sweep import doublings, scaling

Values = Mapping[str, Any]

WORTHWHILE = 1.05  # smaller gains are noise
FLAT = 1.1  # scaling stops at a step that gains less


class HillClimb:
    def __init__(self, trial: Callable[[Values], float | None], start: Values) -> None:
        """`trial` gives evaluations per second, or None if the settings fail or time is up."""
        self._trial, self.best = trial, dict(start)
        self.trials: list[tuple[Values, float]] = []

    def rate(self, changes: Values) -> float | None:
        values = {**self.best, **changes}
        rate = next((rate for tried, rate in self.trials if tried == values), None)
        if rate is None and (rate := self._trial(values)) is not None:
            self.trials.append((values, rate))
        return rate

    def choose(self, candidates: Iterable[Values]) -> None:
        """Move to the quickest candidate, if it is clearly quicker."""
        to_beat = WORTHWHILE * (self.rate({}) or 0)
        rated = [(self.rate(changes) or 0, changes) for changes in candidates]
        rate, changes = max(rated, key=lambda pair: pair[0], default=(0, {}))
        if rate > to_beat:
            self.best |= changes

    def vary(self, key: str, values: Sequence[Any]) -> list[dict[str, Any]]:
        rated = [(value, self.rate({key: value})) for value in values]
        self.choose({key: value} for value, rate in rated if rate)
        return [{"value": value, "rows_per_second": rate} for value, rate in rated if rate]

    def scale(self, most: int, settings_for: Callable[[int], Values]) -> list[dict[str, Any]]:
        """Try 1, 2, 4... until it flattens."""
        rates: dict[int, float] = {}
        flat_at = None
        for count in doublings(most):
            if (rate := self.rate(settings_for(count))) is None:
                break
            flat_at = count if rate < FLAT * max(rates.values(), default=0) else None
            rates[count] = rate
            if flat_at:
                break
        self.choose(settings_for(count) for count, rate in rates.items() if count != flat_at)
        return scaling(rates)
