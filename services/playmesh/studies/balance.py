"""`playmesh balance`: what a game is like when it is played well."""

import json
import logging
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from playmesh.config import sources
from playmesh.config.sources import Options
from playmesh.errors import InputError
from playmesh.matches.contest import Result, Side, budget
from playmesh.matches.evaluate import play_match
from playmesh.models.local import LocalEvaluator
from playmesh.models.source import DEVICE, Source
from playmesh.reports import page
from playmesh.reports.chart import Bars
from playmesh.reports.page import Section, Table
from playmesh.stats import intervals, trend
from playmesh.stats.results import Trial
from playmesh.store import exported
from playmesh.studies import figures, varied_play
from playmesh.studies import plan as plans
from playmesh.studies.figures import Figures
from playmesh.studies.varied_play import Log

log = logging.getLogger(__name__)

PART_GAMES, REPORT_SECONDS = 256, 10
FIRST_MOVES, FEWEST_GAMES = 12, 32  # that are tried; for each of them, and in a match
MOST_ACTIONS, PRINTED_ACTIONS = 500, 12  # the most often legal
LESS_SEARCH = 8  # times


class Request(NamedTuple):
    games: int
    simulations: int
    version: str
    seed: int


def _played(evaluator: LocalEvaluator, request: Request, logs: list[Log], what: str, *seed: int) -> list[Log]:
    rng, told = np.random.default_rng([request.seed, *seed]), time.monotonic()
    for at in range(0, len(logs), PART_GAMES):
        if not at or time.monotonic() > told + REPORT_SECONDS:
            told = time.monotonic()
            log.info("%s: %d of %d games", what, at, len(logs))
        varied_play.play(evaluator, evaluator.affords(request.simulations), logs[at : at + PART_GAMES], rng)
    return logs


def _match(
    source: Source, ours: Side, theirs: str | LocalEvaluator, simulations: int, request: Request
) -> Result:
    games = max(request.games // 2, FEWEST_GAMES)
    if (result := play_match(source.config, ours, theirs, simulations, games, {}, request.seed)).interrupted:
        raise KeyboardInterrupt
    return result


def _skill(source: Source, player: LocalEvaluator, request: Request) -> Figures:
    """Against weaker players, one of them its own earlier version."""
    log.info("playing weaker opponents")
    ours, less = Side(player, simulations := player.affords(request.simulations)), simulations // LESS_SEARCH
    found = {"random": _match(source, ours, "random", 0, request)}
    for fewer in dict.fromkeys([less, 0]) if simulations else ():
        found[f"itself, {budget(fewer)}"] = _match(source, ours, player, fewer, request)
    earlier = [
        v
        for v in source.config.run.models.usable_versions(player.game.name)
        if v <= trend.EARLIER * player.version
    ]
    matches = {str(v): _match(source, ours, source.open(str(v)), simulations, request) for v in earlier[-1:]}
    progress = trend.of([Trial(version=player.version, time=0, rating=0, rating_ci95=0, matches={**matches})])
    return {
        "shared": found["random"].shared,
        "skill": [
            {"opponent": name, "score": m.score, "score_ci95": m.score_ci95} for name, m in found.items()
        ],
        "trend": progress._asdict(),
    }


def measure(runs: Sequence[Source], request: Request) -> Figures:
    """The games are shared among the `runs`, which have one game. The first plays the matches."""
    players = [source.open(request.version) for source in runs]
    games, forced, each = (
        list[tuple[int, Log]](),
        list[tuple[int, Log]](),
        math.ceil(request.games / len(runs)),
    )
    for number, player in enumerate(players):
        logs = _played(player, request, [Log() for _ in range(each)], "playing itself", number, 0)
        games += [(number, one) for one in logs]
    liked = Counter[str]()
    for _, one in games:
        liked.update(one.offered)
    firsts = [name for name, _ in liked.most_common(FIRST_MOVES)]
    for number, player in enumerate(players if firsts else ()):
        asked = firsts * math.ceil(max(request.games / len(firsts), FEWEST_GAMES) / len(runs))
        logs = _played(player, request, [Log(name) for name in asked], "trying first moves", number, 1)
        forced += [(number, one) for one, name in zip(logs, asked, strict=True) if one.first == name]
    player = players[0]
    about = {"version": player.version, "simulations": player.affords(request.simulations)}
    return about | figures.of(games, forced, MOST_ACTIONS) | _skill(runs[0], player, request)


def _share(found: Figures, name: str) -> str:
    return intervals.share(found[name], found[f"{name}_ci95"])


def _number(found: Figures, name: str) -> str:
    return intervals.number(found[name], found[f"{name}_ci95"], "")


def _headlines(found: Figures) -> dict[str, str]:
    seats, competes = [*enumerate(found["seats"])], not found["shared"]
    contest = {
        **{f"seat {seat} wins": _share(own, "win_rate") for seat, own in seats},
        "draws": _share(found, "draws"),
        "winner's margin": _number(found, "margin"),
        "changes of lead": _number(found, "lead_changes"),
    }
    return {
        **(contest if competes else {}),
        **{f"seat {seat}'s points": _number(own, "score") for seat, own in seats},
        "moves in a game": _number(found, "length"),
        **{f"score against {match['opponent']}": _share(match, "score") for match in found["skill"]},
        "different games": f"{found['different_games']:,} of {found['games']:,}",
    }


def _details(found: Figures, most_actions: int) -> list[Table]:
    firsts = [[m["action"], _number(m, "value"), _share(m, "win_rate")] for m in found["first_moves"]]
    heads = ["", "value for its player", "wins"][: 3 - found["shared"]]
    actions = sorted(found["actions"][:most_actions], key=lambda action: -action["chosen"])
    return [
        Table("First moves, best first", heads, [row[: len(heads)] for row in firsts]),
        Table(
            "Actions",
            ["", "legal, of all choices", "chosen, when legal"],
            [[a["action"], _share(a, "legal"), _share(a, "chosen")] for a in actions],
        ),
    ]


def _remarks(found: Figures) -> list[str]:
    never = [action["action"] for action in found["actions"] if action["never_worth_taking"]]
    more = f", and {len(never) - PRINTED_ACTIONS} more" * (len(never) > PRINTED_ACTIONS)
    early = " So this verdict is early: train for longer." * (found["trend"]["name"] == "improving")
    return [
        *[f"Often legal, and never worth taking in these games: {', '.join(never[:PRINTED_ACTIONS])}{more}."]
        * bool(never),
        f"The player is version {found['version']}, {budget(found['simulations'])}.",
        found["trend"]["sentence"] + early,
    ]


def _sources(options: Options) -> dict[str, list[Source]]:
    """By variant. A lone run's has no name."""
    if exported.is_export(folder := options.run_dir) or not (folder and (plan := plans.read(folder))):
        return {"": [Source.of_command(options)]}
    device = (asked := sources.asked(options)).get(DEVICE)
    found = {
        variant.label: [
            Source.at(folder / name, device and str(device.value), asked)
            for name in variant.runs.values()
            if name in plan.finished
        ]
        for variant in plan.variants()
    }
    if not all(found.values()):
        raise InputError(f"the sweep in {folder} has not trained every variant yet")
    return found


def _overview(found: Mapping[str, Figures]) -> Table:
    columns = [*map(_headlines, found.values())]
    names = dict.fromkeys(name for column in columns for name in column)
    return Table("Balance", ["", *found], [[name, *(c.get(name, "-") for c in columns)] for name in names])


def main(options: Options, request: Request, out: Path, as_json: bool) -> None:
    page.check_replaceable(out)
    found = {label: measure(runs, request) for label, runs in _sources(options).items()}
    wins = {
        label: {f"seat {seat}": 100 * own["win_rate"] for seat, own in enumerate(one["seats"])}
        | {"draws": 100 * one["draws"]}
        for label, one in found.items()
        if not one["shared"]
    }
    chart = Bars("Who wins", "When the player has every seat.", "% of games", wins)
    sections = [
        Section("In good play", "Each ± is a 95% interval.", [chart] * bool(wins), [_overview(found)])
    ]
    for label, one in found.items():
        sections.append(Section(label or "Moves", " ".join(_remarks(one)), (), _details(one, MOST_ACTIONS)))
    page.write(out, "Balance", "What the game is like, when its trained player plays itself.", {}, sections)
    if as_json:
        print(json.dumps(found.get("") or {"variants": found}))
        return
    page.print_tables([_overview(found), *(_details(found[""], PRINTED_ACTIONS) if "" in found else ())])
    for label, one in found.items():
        print(*(f"{label}: " * bool(label) + remark for remark in _remarks(one)), sep="\n")
    print(f"The page is in {out}")
