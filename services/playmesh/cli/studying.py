"""The commands that answer questions about settings, and about a game. `commands` registers them."""

from pathlib import Path
from typing import Annotated

from typer import Option

from playmesh.cli.flags import Json, Page, Repeatable, Seed, Simulations, Version
from playmesh.config.sources import Options
from playmesh.telemetry import logs


def sweep(
    options: Options,
    out: Annotated[
        Path, Option(metavar="DIR", help="For the runs and the results. The same command resumes.")
    ],
    vary: Annotated[
        list[str] | None, Option(metavar="KEY=A,B", help="A setting and its values. May be repeated.")
    ] = None,
    seeds: Annotated[int, Option(min=1, max=1000, help="Runs for each combination.")] = 3,
    duration: Annotated[float | None, Option(min=0.1, metavar="SECONDS", help="Of each run.")] = None,
    until_games: Annotated[int | None, Option(min=1, metavar="N", help="In each run.")] = None,
    repeatable: Repeatable = False,
    games: Annotated[int, Option(min=1, max=2_000_000, help="In each match.")] = 400,
    simulations: Simulations = 0,
    as_json: Json = False,
) -> None:
    """Train every combination of some settings with several seeds, and say which is the stronger."""
    from playmesh.studies import plan, sweep

    logs.to_stderr("sweep")
    asked = plan.Plan(
        varied=plan.varied(vary or ()),
        duration=duration,
        until_games=until_games,
        repeatable=repeatable,
        seeds=seeds,
    )
    sweep.main(options, out, asked, games, simulations, as_json)


def balance(
    options: Options,
    games: Annotated[int, Option(min=2, max=100_000, help="That the player plays against itself.")] = 1000,
    simulations: Simulations = 128,
    version: Version = "latest",
    seed: Seed = 0,
    out: Page = Path("balance.html"),
    as_json: Json = False,
) -> None:
    """Say what a game is like in good play: who wins, and with what. --run-dir may be a sweep."""
    from playmesh.studies import balance

    logs.to_stderr("balance")
    balance.main(options, balance.Request(games, simulations, version, seed), out, as_json)


COMMANDS = (sweep, balance)
