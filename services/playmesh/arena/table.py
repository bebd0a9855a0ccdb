"""Enters a trial in the standings."""

from playmesh.stats import ratings
from playmesh.stats.results import Gain, Trial
from playmesh.store.standings import Standings

MAX_TRIALS = 500  # beyond which the history is thinned


def add(standings: Standings, trial: Trial) -> None:
    """Every match so far bears on every rating, so earlier ones are corrected too."""
    trials = [*standings.trials, trial]
    if trial.scale == "elo":
        by_elo = [earlier for earlier in trials if earlier.scale == "elo"]
        rated = ratings.rate(
            {(str(t.version), name): match for t in by_elo for name, match in t.matches.items()}
        )
        for earlier in by_elo:
            # The first release's ratings are of another player, and stay as they are.
            if earlier.simulations is not None and str(earlier.version) in rated:
                earlier.rating, earlier.rating_ci95 = rated[str(earlier.version)]
                before = [a for a in standings.anchors if a < earlier.version and str(a) in rated]
                if before:
                    elo, ci95 = rated.gap(str(earlier.version), str(before[-1]))
                    earlier.gain = Gain(since=before[-1], elo=elo, ci95=ci95)
    if not standings.anchors or trial.version >= 2 * standings.anchors[-1]:
        standings.anchors.append(trial.version)
    if len(trials) > MAX_TRIALS:
        spare = standings.versions_in_use()
        trials = [kept for index, kept in enumerate(trials) if index % 2 == 0 or kept.version in spare]
    standings.trials, standings.on_trial = trials, None
