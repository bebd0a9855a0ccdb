"""Whether a run is still improving, in one sentence. The evidence is direct matches with earlier versions.

Two ratings share most of their error, which lies in the distance to random play, so they make a poor test.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from playmesh.stats import intervals
from playmesh.stats.results import MatchResult, Trial, is_fixed

EARLIER = 2 / 3  # of a version's number: the most for another to show whether it still improves
LEVEL = 0.1  # the widest interval of a score that can show that it does not
WORSE = 1.4  # intervals; the worst of several matches, in trial after trial, needs more than one
COLLAPSED = 0.2  # a score, which is about 240 Elo
POOLED = 3  # trials at most, where the last alone has too few games


class Trend(NamedTuple):
    name: Literal["unknown", "improving", "level", "worse"]
    sentence: str


def _evidence(who: str, earlier: int, matches: Sequence[MatchResult]) -> tuple[float, float, str]:
    games = sum(match.games for match in matches)
    score = sum(match.games * match.score for match in matches) / games
    ci95 = math.hypot(*(match.games * match.score_ci95 for match in matches)) / games
    return score, ci95, f"{who} {intervals.share(score, ci95)} against version {earlier}, in {games:,} games"


def collapse(trial: Trial) -> str:
    """A sentence, if it has surely lost most of its games against an earlier version.

    The first does not count, since a run may well dip below random weights before it learns.
    """
    bounds = {
        int(name): m.score + WORSE * m.score_ci95
        for name, m in trial.matches.items()
        if not is_fixed(name) and name != "1"
    }
    if min(bounds.values(), default=1) >= COLLAPSED:
        return ""
    rival = min(bounds, key=bounds.__getitem__)
    *_, evidence = _evidence(f"version {trial.version} scores", rival, [trial.matches[str(rival)]])
    remedy = f"If that lasts, go back with `playmesh up --from-version {rival}`."
    return f"Its strength has collapsed: {evidence}. {remedy}"


def of(trials: Sequence[Trial]) -> Trend:
    rivals = sorted(int(name) for trial in trials[-1:] for name in trial.matches if not is_fixed(name))
    if not rivals:
        return Trend("unknown", "It is too early to say whether it is improving: no two versions have met.")
    last = trials[-1]
    against = {
        rival: _evidence(f"version {last.version} scores", rival, [last.matches[str(rival)]])
        for rival in rivals
    }
    score, ci95, evidence = min(against.values(), key=lambda found: found[0] + WORSE * found[1])
    if score + WORSE * ci95 < 0.5:
        return Trend("worse", collapse(last) or f"It has got worse: {evidence}.")
    earlier = max((rival for rival in rivals if rival <= EARLIER * last.version), default=rivals[0])
    score, ci95, evidence = against[earlier]
    met = [t for t in trials[-POOLED:] if str(earlier) in t.matches and earlier <= EARLIER * t.version]
    if score - ci95 <= 0.5 and ci95 > LEVEL and len(met) > 1:
        who = f"versions {met[0].version} to {last.version} score"
        score, ci95, evidence = _evidence(who, earlier, [trial.matches[str(earlier)] for trial in met])
    if score - ci95 > 0.5:
        return Trend("improving", f"It is still improving: {evidence}.")
    if ci95 <= LEVEL:
        return Trend("level", f"It has levelled off: {evidence}.")
    return Trend("unknown", f"There are too few different games to say whether it is improving: {evidence}.")


def rating(trial: Trial) -> str:
    if trial.scale == "result":
        return f"a mean result of {intervals.number(trial.rating, trial.rating_ci95, '')}"
    return f"{trial.rating:.0f} ±{intervals.rounded_up(trial.rating_ci95, 0):.0f} Elo above random play"


def gain(trial: Trial) -> str:
    if not (found := trial.gain):
        return ""
    return f"{found.elo:+.0f} ±{intervals.rounded_up(found.ci95, 0):.0f} Elo since version {found.since}"


def margins(trial: Trial) -> str:
    return ", ".join(
        f"{intervals.number(match.margin, match.margin_ci95)} against {name}"
        for name, match in trial.matches.items()
        if is_fixed(name)
    )
