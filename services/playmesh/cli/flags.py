"""The flags that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

from playmesh.search.plan import MAX_SIMULATIONS, USUAL_SIMULATIONS

Json = Annotated[bool, Option("--json", help="Print only JSON.")]
Seed = Annotated[int, Option(min=0, help="Seed for every random choice.")]
Version = Annotated[str, Option(metavar="V", help="The model: latest, best or a version's number.")]
Simulations = Annotated[
    int, Option(min=0, max=MAX_SIMULATIONS, help="In all, per move. 0 is the bare network.")
]
Budget = Annotated[
    int | None,
    Option(
        min=0,
        max=MAX_SIMULATIONS,
        help=f"In all, per move. 0 is the bare network.  [default: {USUAL_SIMULATIONS}]",
    ),
]
Level = Annotated[int | None, Option(metavar="1-5", help="Of difficulty, in place of --simulations.")]
Record = Annotated[
    Path | None,
    Option(metavar="FILE", help="Add the games to this file: .jsonl, or .sgf for Go and .pgn for chess."),
]
MatchOptions = Annotated[
    list[str] | None,
    Option("--match-option", metavar="KEY=VALUE", help="One that the game declares for a match."),
]
Page = Annotated[Path, Option(metavar="FILE", help="The HTML file to write.")]
Restart = Annotated[bool, Option("--restart", help="Start it again whenever it dies, as `up` does.")]
InitFrom = Annotated[
    Path | None, Option(metavar="RUN", help="Start a new run from the weights of this run or export.")
]
Repeatable = Annotated[
    bool,
    Option("--repeatable", help="Play and train in turns, on the CPU, so that trainer.seed decides all."),
]
UntilGames = Annotated[int | None, Option(min=1, metavar="N", help="Stop once the run has N games.")]
