"""What the games of a player against itself say about the game. Each figure has half of its 95% interval."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from playmesh.stats import intervals
from playmesh.studies.varied_play import Log

Figures = dict[str, Any]
Sample = Sequence[tuple[int, Log]]  # each game, with the number of the run that played it

SHARE = (0, 1)
OFTEN = 30  # different games in which an action was legal, before it counts that it was never chosen


def _keys(games: Sample) -> list[int]:
    """Without luck, a game that recurs counts once."""
    return [at if log.has_luck else hash((run, log.trace)) for at, (run, log) in enumerate(games)]


def _mean(name: str, games: Sample, figure: Callable[[Log], float], bounds: Sequence[float] = ()) -> Figures:
    """`bounds` are what a figure could have been. With several runs, their disagreement counts too."""
    runs, samples = np.array([run for run, _ in games]), np.array([float(figure(log)) for _, log in games])
    low, high = bounds or (samples.min(), samples.max())
    mean, ci95 = intervals.estimate(samples, np.array(_keys(games)), low, high)
    between = intervals.of_mean(intervals.by_unit(samples, runs)[0]).ci95
    return {name: mean, f"{name}_ci95": float(max(ci95, min(between, high - low)))}


def _span(lists: Iterable[list[float]]) -> tuple[float, float]:
    numbers = [number for some in lists for number in some]
    return min(numbers), max(numbers)


def _is_draw(log: Log) -> bool:
    return min(log.values) == max(log.values)


def _won(log: Log, seat: int) -> float:
    """Seats that tie for first place share it, unless all do."""
    return (log.values[seat] == max(log.values)) / log.values.count(max(log.values)) * (not _is_draw(log))


def _seat(games: Sample, seat: int) -> Figures:
    seated = [(run, log) for run, log in games if seat < len(log.values)]
    return {
        **_mean("win_rate", seated, lambda log: _won(log, seat), SHARE),
        **_mean("score", seated, lambda log: log.scores[seat], _span(log.scores for _, log in games)),
    }


def _margin(log: Log) -> float:
    """Between the winner's points and the next seat's."""
    order = np.argsort(log.values)[::-1]
    return abs(log.scores[order[0]] - log.scores[order[1]]) if len(order) > 1 else 0


def _action(games: Sample, name: str, having: Sample) -> Figures:
    """`having` are the games in which it was legal."""
    turns = sum(log.legal[name] for _, log in having)
    chosen = sum(log.choices.count(name) for _, log in having)
    usual = turns / len(having)  # a game's turns are not independent, so the interval goes by games
    rate, different = chosen / turns, len({*_keys(having)})
    spread = _mean("", having, lambda log: (log.choices.count(name) - rate * log.legal[name]) / usual)[
        "_ci95"
    ]
    return {
        "action": name,
        **_mean("legal", games, lambda log: log.legal[name] / max(len(log.choices), 1), SHARE),
        "chosen": rate,
        "chosen_ci95": min(max(spread, intervals.SWEEP / different), 1),
        "never_worth_taking": not chosen and different >= OFTEN,
    }


def of(games: Sample, forced: Sample, most_actions: int) -> Figures:
    """The `forced` games were made to begin with each of the likeliest first moves."""
    legal = Counter(name for _, log in games for name in log.legal)
    values, decided = (
        _span(log.values for _, log in (*games, *forced)),
        [g for g in games if not _is_draw(g[1])],
    )
    first_moves = [
        {
            "action": name,
            **_mean("win_rate", begun, lambda log: _won(log, log.opener), SHARE),
            **_mean("value", begun, lambda log: log.values[log.opener], values),
        }
        for name in dict.fromkeys(log.first for _, log in forced if log.choices)
        if (begun := [(run, log) for run, log in forced if log.first == name])
    ]
    return {
        "games": len(games),
        "different_games": len({log.trace for _, log in games}),
        "seats": [_seat(games, seat) for seat in range(max(len(log.values) for _, log in games))],
        **_mean("draws", games, _is_draw, SHARE),
        **_mean("length", games, lambda log: log.length),
        **_mean("margin", decided or games, _margin),
        **_mean("lead_changes", games, lambda log: log.lead_changes),
        "actions": [
            _action(games, name, [(run, log) for run, log in games if name in log.legal])
            for name, _ in legal.most_common(most_actions)
        ],
        "first_moves": sorted(first_moves, key=lambda move: -move["value"]),
    }
