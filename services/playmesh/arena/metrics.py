"""The arena's metrics."""

from prometheus_client import Counter, Gauge

from playmesh.stats import trend
from playmesh.stats.results import Trial, is_fixed
from playmesh.telemetry.metrics import Metrics


class ArenaMetrics(Metrics):
    def __init__(self) -> None:
        super().__init__("arena", only_stage="arena")

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"playmesh_arena_{name}", meaning, labels, registry=self.registry)

        self._by_opponent = {
            "margin": gauge("margin", "Points per game over the opponents' mean.", "opponent"),
            "margin_ci95": gauge("margin_ci95", "Half the margin's 95% interval.", "opponent"),
            "win_rate": gauge("win_rate", "Share of first places.", "opponent"),
            "win_rate_ci95": gauge("win_rate_ci95", "Half the win rate's 95% interval.", "opponent"),
        }
        self._of_trial = {
            "version": gauge("version", "The version last measured."),
            "rating": gauge("rating", "Elo above random play; or the mean result, if seats share it."),
            "rating_ci95": gauge("rating_ci95", "Half the rating's 95% interval."),
        }
        self._best = gauge("best_version", "The last version to pass the test against the best.")
        self._collapsed = gauge(
            "collapsed", "1 if the version last measured is far weaker than an earlier one."
        )
        self.failures = Counter(
            "playmesh_arena_failures", "Trials or opponents that failed.", registry=self.registry
        )

    def show(self, trial: Trial, best: int | None) -> None:
        self._best.set(best or 0)
        self._collapsed.set(bool(trend.collapse(trial)))
        for field, gauge in self._of_trial.items():
            gauge.set(getattr(trial, field))
        for opponent, match in trial.matches.items():
            for field, gauge in self._by_opponent.items() if is_fixed(opponent) else ():
                gauge.labels(opponent).set(getattr(match, field))
