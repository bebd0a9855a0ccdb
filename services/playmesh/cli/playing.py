"""The commands that use a trained player or its games. `commands` registers them."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from playmesh.cli.flags import (
    Budget,
    Json,
    Level,
    MatchOptions,
    Record,
    Seed,
    Simulations,
    Version,
)
from playmesh.config import sources
from playmesh.config.sources import Options
from playmesh.errors import InputError
from playmesh.search.plan import MAX_SIMULATIONS
from playmesh.store import run_config

if TYPE_CHECKING:
    from playmesh.engines.thinker import Thinker


def _match_options(assignments: list[str] | None) -> dict[str, Any]:
    if wrong := next((text for text in assignments or () if "=" not in text), None):
        raise InputError(f"--match-option takes KEY=VALUE, not {wrong!r}")
    return {key: given.value for key, given in sources.from_assignments(assignments or ()).items()}


def _span(text: str) -> range:
    if found := re.fullmatch(r"([0-9]{0,9})(?:-([0-9]{0,9}))?", "".join(text.split())):
        last = found[1] if found[2] is None else found[2]
        if any(found.groups()) and (span := range(int(found[1] or 0), int(last or 2**31) + 1)):
            return span
    raise InputError(f"--versions takes a number, or a range such as 7-20, not {text!r:.40}")


def games(
    options: Options,
    wanted: Annotated[
        str, Option("--format", metavar="NAME", help="jsonl; or sgf for Go, and pgn for chess.")
    ] = "jsonl",
    versions: Annotated[
        str | None,
        Option(metavar="N-M", help="Only those that these versions played in: 7, 7-20, 7- or -20."),
    ] = None,
) -> None:
    """Print every stored game, the imported ones first."""
    from playmesh.cli import stored_games

    stored_games.main(run_config.existing(options), wanted, None if versions is None else _span(versions))


def eval_(
    options: Options,
    opponent: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Such as random or rollout; a version; module:function; gtp:COMMAND; or uci:COMMAND.",
        ),
    ] = None,
    positions: Annotated[
        Path | None, Option(metavar="FILE", help="Solved positions, in place of an opponent.")
    ] = None,
    games: Annotated[
        int, Option(min=1, max=2_000_000, help="Rounded up to whole turns of the table.")
    ] = 2000,
    simulations: Simulations = 0,
    opponent_simulations: Annotated[
        int, Option(min=0, max=MAX_SIMULATIONS, help="The same, for an opponent that is a version.")
    ] = 0,
    version: Version = "latest",
    opponent_run: Annotated[
        Path | None, Option(metavar="RUN", help="Take the opponent from this run.")
    ] = None,
    match_options: MatchOptions = None,
    book: Annotated[Path | None, Option(metavar="FILE", help="Start the games from these positions.")] = None,
    seed: Seed = 0,
    record: Record = None,
    as_json: Json = False,
) -> None:
    """Measure a version against a table of one opponent, from every seat; or on solved positions."""
    from playmesh.cli import evaluate
    from playmesh.models.source import Source

    table = _match_options(match_options)
    if (opponent is None) == (positions is None) or (
        positions and (opponent_run or opponent_simulations or table or record or book)
    ):
        raise InputError(
            "give either --opponent NAME, or --positions FILE with no options for a match"
            + "; for that run's network, add --opponent latest" * bool(opponent_run and not positions)
        )
    if opponent is None:
        assert positions
        evaluate.on_positions(Source.of_command(options), positions, version, simulations, seed, as_json)
        return
    request = evaluate.Request(
        opponent, opponent_run, version, games, simulations, opponent_simulations, table, seed, record, book
    )
    evaluate.main(Source.of_command(options), request, as_json)


def analyse(
    options: Options,
    simulations: Budget = None,
    seconds: Annotated[
        float | None, Option(help="To search for. Lines that arrive together share it.")
    ] = None,
    level: Level = None,
    temperature: Annotated[float | None, Option(help="Draw the action, in place of taking the best.")] = None,
    candidates: Annotated[
        int, Option(metavar="N", help="Describe the N best actions, each with its line.")
    ] = 0,
    playouts: Annotated[
        int, Option(metavar="N", help="Play N games to the end, for the lead and, in Go, the ownership.")
    ] = 0,
    version: Version = "latest",
    seed: Annotated[
        int | None, Option(min=0, help="By default 0, or a fresh one where the action is drawn.")
    ] = None,
) -> None:
    """Answer positions, read as JSON lines from standard input."""
    from playmesh.cli import analyse
    from playmesh.models.source import Source
    from playmesh.player import levels

    limits = levels.checked(
        simulations, seconds, level, temperature, candidates=candidates, playouts=playouts
    )
    analyse.main(Source.of_command(options).open(version), limits, seed)


def play(
    options: Options,
    seat: Annotated[int, Option(min=0, help="Yours. Seat 0 is usually first to move.")] = 0,
    match_options: MatchOptions = None,
    simulations: Budget = None,
    level: Level = None,
    position: Annotated[
        str | None, Option(metavar="JSON", help="Start from here; or from the end of an SGF or PGN file.")
    ] = None,
    record: Record = None,
    version: Version = "latest",
    seed: Annotated[int | None, Option(min=0, help="Seed for the deals and the search.")] = None,
) -> None:
    """Play against the network in the terminal."""
    from playmesh.cli import play
    from playmesh.models.source import Source
    from playmesh.player import levels

    table, limits = (
        _match_options(match_options),
        levels.checked(simulations, level=level),
    )
    play.main(
        Source.of_command(options).open(version), play.Request(limits, table, seat, seed, position, record)
    )


def gtp(
    options: Options,
    simulations: Budget = None,
    level: Level = None,
    plays_on: Annotated[bool, Option("--no-resign", help="Play even a lost game to its end.")] = False,
    version: Version = "latest",
    seed: Annotated[int | None, Option(min=0, help="Seed for every random choice.")] = None,
) -> None:
    """Be an engine for Go and Othello programs, by the Go Text Protocol."""
    from playmesh.engines import gtp, gtp_go, thinker
    from playmesh.rules.territory import has_territory

    loaded = thinker.Thinker.load(options, version, simulations, level, seed)
    (gtp_go.GoGtp if has_territory(loaded.game) else gtp.Gtp)(loaded, not plays_on).run()


def uci(
    options: Options,
    simulations: Budget = None,
    level: Level = None,
    version: Version = "latest",
    seed: Annotated[int | None, Option(min=0, help="Seed for every random choice.")] = None,
) -> None:
    """Be an engine for chess programs, by the Universal Chess Interface."""
    from playmesh.engines import uci

    def load() -> "Thinker":
        from playmesh.engines.thinker import Thinker

        return Thinker.load(options, version, simulations, level, seed)

    uci.Uci(load).run()


def export(
    options: Options,
    out: Annotated[Path, Option(metavar="DIR", help="The model repository to write.")],
    version: Version = "latest",
) -> None:
    """Write one version as a model repository that stands alone."""
    from playmesh.models import exports

    print(exports.write(run_config.existing(options), version, out))


COMMANDS = (games, eval_, analyse, play, gtp, uci, export)
