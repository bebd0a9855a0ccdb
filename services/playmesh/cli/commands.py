"""The commands and their options. Each imports its own code only when it runs, so that all start quickly."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from playmesh.config import resolve, sources
from playmesh.config.sources import Options
from playmesh.errors import InputError
from playmesh.games import registry
from playmesh.mesh import lifetime
from playmesh.search.plan import MAX_SIMULATIONS, USUAL_SIMULATIONS
from playmesh.store import run_config
from playmesh.telemetry import logs

app = typer.Typer(
    help="Self-play training for game-playing networks on one workstation.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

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
Players = Annotated[int | None, Option(help="Blob: at the table.  [default: game.players]")]
Cards = Annotated[int | None, Option(help="Blob: in each hand.  [default: game.cards]")]
Match = Annotated[bool, Option("--match", help="Blob: whole matches, from --cards down to 1 and back.")]
MatchOptions = Annotated[
    list[str] | None,
    Option("--match-option", metavar="KEY=VALUE", help="One that the game declares for a match."),
]
Page = Annotated[Path, Option(metavar="FILE", help="The HTML file to write.")]
InitFrom = Annotated[Path | None, Option(metavar="RUN", help="Start a new run from this run's weights.")]


def _options(
    run_dir: Annotated[
        Path | None, Option(envvar="PLAYMESH_RUN_DIR", help="The run directory.  [default: runs/<game>]")
    ] = None,
    game: Annotated[
        str | None,
        Option(
            help=f"{', '.join(registry.SHIPPED)}, open_spiel:NAME or module:Class.  "
            f"[default: {registry.DEFAULT}]"
        ),
    ] = None,
    config: Annotated[Path | None, Option(help="A settings file.  [default: playmesh.toml]")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="SECTION.KEY=VALUE", help="A setting.")
    ] = None,
) -> Options:
    return Options(run_dir, run_config.full_name(game, run_dir), config, assignments or ())


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Register a command, whose first parameter receives the options that every command takes."""
    shared = inspect.signature(_options).parameters
    own = list(inspect.signature(function).parameters.values())[1:]

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        function(_options(**{name: arguments.pop(name) for name in shared}), **arguments)

    parameters = [*own, *shared.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return app.command(function.__name__.rstrip("_").replace("_", "-"))(run)


def _match_options(
    assignments: list[str] | None, players: int | None, cards: int | None, match: bool
) -> dict[str, Any]:
    """The last three are released flags for the options of those names."""
    flags = {"players": players, "cards": cards, "match": match or None}
    if wrong := next((text for text in assignments or () if "=" not in text), None):
        raise InputError(f"--match-option takes KEY=VALUE, not {wrong!r}")
    given = {key: given.value for key, given in sources.from_assignments(assignments or ()).items()}
    return {key: value for key, value in flags.items() if value is not None} | given


def _with_init(options: Options, init_from: Path | None) -> Options:
    if init_from is None:
        return options
    return options._replace(assignments=[*options.assignments, f"trainer.init_from={init_from}"])


@command
def up(
    options: Options,
    duration: Annotated[
        float | None, Option(min=0.1, metavar="SECONDS", help="Stop after this long.")
    ] = None,
    until_games: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop once the run has N games.")
    ] = None,
    init_from: InitFrom = None,
    worker: Annotated[
        bool, Option("--worker", help="Only inference and self-play, for a run that trains elsewhere.")
    ] = False,
) -> None:
    """Run the whole mesh, going on from where the run was."""
    from playmesh.mesh import up

    up.main(_with_init(options, init_from), duration, until_games, worker)


@command
def inference(
    options: Options,
    model_repository: Annotated[
        Path | None, Option(metavar="DIR", help="Serve DIR/<name>/<version>/model.onnx, with no run.")
    ] = None,
) -> None:
    """Service: batched predictions over gRPC."""
    with lifetime.service("inference"):
        from playmesh.inference import service

        if model_repository:
            settings = resolve.without_run(options, import_game=False)
            logs.to_stderr("inference", settings.log.format == "json")
            service.stand_alone(settings, model_repository)
        else:
            service.main(lifetime.join("inference", options, import_game=False))


@command
def selfplay(options: Options) -> None:
    """Service: one process of self-play."""
    with lifetime.service("selfplay"):
        from playmesh.selfplay import service

        service.main(lifetime.join("selfplay", options))


@command
def trainer(options: Options, init_from: InitFrom = None) -> None:
    """Service: train on the games and publish versions."""
    with lifetime.service("trainer"):
        from playmesh.trainer import service

        service.main(lifetime.join("trainer", _with_init(options, init_from)))


@command
def arena(options: Options) -> None:
    """Service: measure the strength of new versions."""
    with lifetime.service("arena"):
        from playmesh.arena import service

        service.main(lifetime.join("arena", options))


@command
def agent(options: Options) -> None:
    """Service: moves for positions, over gRPC. --run-dir may be an export."""
    with lifetime.service("agent"):
        from playmesh.agent import service
        from playmesh.evaluation import exports

        if exports.is_export(options.run_dir):
            settings = resolve.without_run(options, import_game=False)
            logs.to_stderr("agent", settings.log.format == "json")
            service.stand_alone(settings, options.run_dir)
        else:
            service.main(lifetime.join("agent", options))


@command
def exporter(options: Options) -> None:
    """Service: the whole mesh's metrics, for Prometheus."""
    with lifetime.service("exporter"):
        from playmesh.exporter import service

        service.main(lifetime.join("exporter", options, import_game=False))


@command
def grow(
    options: Options,
    seconds: Annotated[float, Option(min=1, help="The longest that it may take to catch up.")] = 3600,
) -> None:
    """Move a stopped run to the network that --set names, trained from the run's own games."""
    from playmesh.trainer import growth

    logs.to_stderr("grow")
    growth.main(options, seconds)


@command
def games(
    options: Options,
    wanted: Annotated[
        str, Option("--format", metavar="NAME", help="jsonl; or sgf for Go, and pgn for chess.")
    ] = "jsonl",
) -> None:
    """Print every stored game."""
    from playmesh.cli import stored_games

    stored_games.main(run_config.existing(options), wanted)


@command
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
    players: Players = None,
    cards: Cards = None,
    match: Match = False,
    match_options: MatchOptions = None,
    seed: Seed = 0,
    record: Record = None,
    as_json: Json = False,
) -> None:
    """Measure a version against a table of one opponent, from every seat; or on solved positions."""
    from playmesh.cli import evaluate

    table = _match_options(match_options, players, cards, match)
    if (opponent is None) == (positions is None) or (
        positions and (opponent_run or opponent_simulations or table or record)
    ):
        raise InputError("give either --opponent NAME, or --positions FILE with no options for a match")
    if opponent is None:
        assert positions
        evaluate.on_positions(run_config.existing(options), positions, version, simulations, seed, as_json)
        return
    request = evaluate.Request(
        opponent, opponent_run, version, games, simulations, opponent_simulations, table, seed, record
    )
    evaluate.main(run_config.existing(options), request, as_json)


@command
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
    version: Version = "latest",
    seed: Annotated[
        int | None, Option(min=0, help="By default 0, or a fresh one where the action is drawn.")
    ] = None,
) -> None:
    """Answer positions, read as JSON lines from standard input."""
    from playmesh.cli import analyse
    from playmesh.evaluation import exports, questions

    question = questions.checked(simulations, seconds, level, temperature, candidates=candidates)
    analyse.main(exports.chosen_by(options, version), question, seed)


@command
def play(
    options: Options,
    seat: Annotated[int, Option(min=0, help="Yours. Seat 0 is usually first to move.")] = 0,
    match: Match = False,
    players: Players = None,
    cards: Cards = None,
    match_options: MatchOptions = None,
    simulations: Budget = None,
    level: Level = None,
    position: Annotated[str | None, Option(metavar="JSON", help="Start from here.")] = None,
    record: Record = None,
    version: Version = "latest",
    seed: Annotated[int | None, Option(min=0, help="Seed for the deals and the search.")] = None,
) -> None:
    """Play against the network in the terminal."""
    from playmesh.cli import play
    from playmesh.evaluation import exports, questions

    table, question = (
        _match_options(match_options, players, cards, match),
        questions.checked(simulations, level=level),
    )
    play.main(
        exports.chosen_by(options, version), play.Request(question, table, seat, seed, position, record)
    )


@command
def gtp(
    options: Options,
    simulations: Budget = None,
    level: Level = None,
    plays_on: Annotated[bool, Option("--no-resign", help="Play even a lost game to its end.")] = False,
    version: Version = "latest",
    seed: Annotated[int | None, Option(min=0, help="Seed for every random choice.")] = None,
) -> None:
    """Be an engine for Go and Othello programs, by the Go Text Protocol."""
    from playmesh.engines import gtp, thinker

    gtp.main(thinker.Thinker.load(options, version, simulations, level, seed), not plays_on)


@command
def uci(
    options: Options,
    simulations: Budget = None,
    level: Level = None,
    version: Version = "latest",
    seed: Annotated[int | None, Option(min=0, help="Seed for every random choice.")] = None,
) -> None:
    """Be an engine for chess programs, by the Universal Chess Interface."""
    from playmesh.engines import thinker, uci

    uci.main(thinker.Thinker.load(options, version, simulations, level, seed))


@command
def export(
    options: Options,
    out: Annotated[Path, Option(metavar="DIR", help="The model repository to write.")],
    version: Version = "latest",
) -> None:
    """Write one version as a model repository that stands alone."""
    from playmesh.evaluation import exports

    print(exports.write(run_config.existing(options), version, out))


@command
def bench(
    options: Options,
    seconds: Annotated[float, Option(min=0.1, max=3600, help="The length of each measurement.")] = 6,
    quick: Annotated[
        bool, Option("--quick", help="Only the mesh and its ceiling, without waiting for games to end.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Measure self-play's speed beside its baselines and its ceiling."""
    from playmesh.tuning.bench import command

    command.main(options, seconds, quick, as_json)


@command
def tune(
    options: Options,
    out: Annotated[Path, Option(metavar="FILE", help="The settings file to write.")] = Path("tuned.toml"),
    games: Annotated[
        int, Option(min=1, max=10**12, help="The size of run to ask resources for.")
    ] = 1_000_000,
    seconds: Annotated[float, Option(min=10, max=3600, help="The time to keep within.")] = 300,
    as_json: Json = False,
) -> None:
    """Find the quickest settings for this machine, and what holds a run back."""
    from playmesh.tuning.tune import command

    command.main(options, out, games, seconds, as_json)


@command
def slurm(
    options: Options,
    until_games: Annotated[
        int, Option(min=1, metavar="N", help="The job requeues itself until the run has N games.")
    ] = 1_000_000,
    workers: Annotated[int, Option(min=0, max=1000, help="Extra jobs that only play.")] = 0,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the script here.")] = None,
    submit: Annotated[bool, Option("--submit", help="Hand the script to sbatch.")] = False,
    init_from: InitFrom = None,
) -> None:
    """Print, write or submit a Slurm job for a run."""
    from playmesh.mesh import slurm

    slurm.main(_with_init(options, init_from), until_games, workers, out, submit)


@command
def doctor(options: Options, as_json: Json = False) -> None:
    """Check the driver, libraries, devices, ports and disk, and say how to mend what fails."""
    from playmesh.tuning.doctor import command

    command.main(options, as_json)


@command
def status(options: Options, as_json: Json = False) -> None:
    """Watch a run: speed, strength and the bottleneck. Prints once when piped."""
    from playmesh.reports import status

    status.main(run_config.existing(options, import_game=False), as_json)


@command
def report(
    options: Options,
    out: Page = Path("report.html"),
    results: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Plot the saved JSON of tune or bench. May be repeated."),
    ] = None,
) -> None:
    """Write one HTML file about a run, live or finished."""
    from playmesh.reports import report

    report.main(options, out, results or ())


@command
def compare(
    _options: Options,
    runs: Annotated[list[Path], typer.Argument(metavar="RUN RUN...", help="Run directories.")],
    out: Page = Path("compare.html"),
    games: Annotated[int, Option(min=1, max=2_000_000, help="In each match against the first run.")] = 4000,
    simulations: Simulations = 0,
    opponent_simulations: Annotated[
        int | None, Option(min=0, max=MAX_SIMULATIONS, help="For the first run.  [default: --simulations]")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Set runs side by side: settings, speed, memory, curves and a match."""
    from playmesh.reports import compare

    budgets = simulations, simulations if opponent_simulations is None else opponent_simulations
    compare.main(runs, out, games, seed, as_json, budgets)


@command
def check_game(
    options: Options,
    games: Annotated[
        int, Option(min=1, max=100_000, help="Random games to play, for a minute at most.")
    ] = 100,
    seed: Seed = 0,
    quick: Annotated[
        bool, Option("--quick", help="Only the checks that `up` makes before a new run.")
    ] = False,
    uncompiled: Annotated[
        bool, Option("--uncompiled", help="Run a CompiledGame in plain Python, for a debugger.")
    ] = False,
) -> None:
    """Check that a game and its network keep the rules that playmesh relies on."""
    from playmesh.conformance import command

    settings = run_config.load(options).settings if options.run_dir else resolve.without_run(options)
    command.main(settings, games, seed, quick, uncompiled)
