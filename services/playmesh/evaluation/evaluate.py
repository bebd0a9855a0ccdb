"""`evaluate`: a player against a table of one opponent."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress

from playmesh.errors import InputError, unknown
from playmesh.evaluation import matches, openings, opponents, versions
from playmesh.evaluation.local import LocalEvaluator
from playmesh.evaluation.player import AsyncPlayer, Player, check_simulations, finish
from playmesh.options import check_argument
from playmesh.store.standings import Match

MAX_GAMES = 2_000_000


@dataclass(frozen=True)
class Result(Match):
    version: int  # of the player
    simulations: int  # the player's, for each move
    players: int  # at the table
    match_length: int  # the games whose points add up to one win or loss


def evaluate(
    player: Player,
    opponent: str | int | Player,
    games: int = 2000,
    simulations: int = 0,
    *,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Result:
    """Play at least `games`, with each opening played from every seat. Intervals are 95%.

    The opponent is a fixed one, such as "random" or "module:function"; or a version of the same run, or
    another Player, which plays as a bare network. `options` are those that the game declares for a match.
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
        if opponent.game != player.game:
            raise InputError(f"the player's game is {player.game}, and the opponent's is {opponent.game}")
        theirs = LocalEvaluator(ours.game, opponent._evaluator.model, opponent.version)
    else:
        theirs = player._load(name) if versions.is_version(name := str(opponent)) else name
    games = check_argument("games", games, int, ge=1, le=MAX_GAMES)
    seed = check_argument("seed", seed, int, ge=0)
    return play_match(ours, theirs, games, check_simulations(simulations), options or {}, seed)


def play_match(
    ours: LocalEvaluator,
    theirs: str | LocalEvaluator,
    games: int,
    simulations: int,
    options: Mapping[str, Any],
    seed: int,
) -> Result:
    """With a progress bar, in a terminal."""
    game = ours.game
    deal_rng, player_rng, opponent_rng = np.random.default_rng(seed).spawn(3)
    starts = openings.for_games(game, games, deal_rng, options)
    if not isinstance(theirs, str):
        opponent = AsyncPlayer(game, theirs, opponent_rng).chooser(0)
    elif ":" in theirs or theirs in opponents.named(game):
        opponent = matches.fixed(opponents.find(game, theirs), opponent_rng)
    else:
        raise unknown(
            "opponent", theirs, [*opponents.named(game), "latest", "best", "a number", "module:function"]
        )
    player = AsyncPlayer(game, ours, player_rng).chooser(simulations)
    players = int(game.status(starts[:1, 0].copy()).players[0])
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("playing", total=starts.size * players)
        match = finish(
            matches.play(game, starts, player, opponent, deal_rng, lambda done: bar.advance(task, done))
        )
    return Result(
        **asdict(match),
        version=ours.version,
        simulations=simulations,
        players=players,
        match_length=starts.shape[1],
    )
