"""`evaluate`: a player against a table of one opponent."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from playmesh.errors import InputError
from playmesh.hardware import machine
from playmesh.matches.contest import Contest, Result, Side
from playmesh.models import versions
from playmesh.models.local import LocalEvaluator
from playmesh.options import check_argument
from playmesh.player.levels import check_simulations
from playmesh.player.player import Player
from playmesh.rules.extensions import Played
from playmesh.search.plan import MAX_SIMULATIONS
from playmesh.store.run_config import Config

MAX_GAMES = 2_000_000


def evaluate(
    player: Player,
    opponent: str | int | Player,
    games: int = 2000,
    simulations: int = 0,
    *,
    opponent_simulations: int = 0,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    book: str | Path | None = None,
) -> Result:
    """Play at least `games`, with each opening played from every seat. Intervals are 95%.

    The opponent is a fixed one, such as "random", "module:function" or "gtp:COMMAND"; or a version of the
    same run, or another Player, which searches with `opponent_simulations`. `options` are those that the game
    declares for a match, and `book` is a file of openings. After an interrupt, the result is that of the
    games so far.
    """
    if not isinstance(player, Player):
        raise InputError(
            f"evaluate() takes a Player, such as Player('runs/connect_four'), not {player!r:.40}"
        )
    ours = player._evaluator
    theirs: str | LocalEvaluator
    if callable(opponent):
        raise InputError('an opponent that is a function must be given by name, as "module:function"')
    if not isinstance(options, Mapping | None):
        raise InputError('options must be a dictionary, such as {"cards": 3}')
    if isinstance(opponent, Player):
        theirs = versions.as_rival(ours.game, opponent._evaluator)
    else:
        theirs = player._source.open(name) if versions.is_version(name := str(opponent)) else name
    games = check_argument("games", games, int, ge=1, le=MAX_GAMES)
    seed = check_argument("seed", seed, int, ge=0)
    budget = check_argument("opponent_simulations", opponent_simulations, int, ge=0, le=MAX_SIMULATIONS)
    side = Side(ours, check_simulations(simulations))
    return play_match(
        player._source.config,
        side,
        theirs,
        budget,
        games,
        options or {},
        seed,
        book=Path(book) if book else None,
    )


def play_match(
    config: Config,
    ours: Side,
    theirs: str | LocalEvaluator,
    their_simulations: int,
    games: int,
    options: Mapping[str, Any],
    seed: int,
    keep: Callable[[Played], object] | None = None,
    book: Path | None = None,
) -> Result:
    """`keep` gets each game."""
    if isinstance(theirs, str) and their_simulations:
        raise InputError(f"the opponent's simulations are for a version, and {theirs} is not one")
    rival = theirs if isinstance(theirs, str) else Side(theirs, their_simulations)
    contest = Contest(ours, rival, games, options, seed, config.settings.engine.hang_seconds, book)
    return contest.play(machine.cores(), keep)
