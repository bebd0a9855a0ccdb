"""The commands and their options. Each imports its own code only when it runs, so that all start quickly."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from playmesh import __version__
from playmesh.cli import playing, studying
from playmesh.cli.flags import (
    InitFrom,
    Json,
    Page,
    Repeatable,
    Restart,
    Seed,
    Simulations,
    UntilGames,
)
from playmesh.config import pretrained, resolve
from playmesh.config.sources import Options
from playmesh.launch import lifetime
from playmesh.rules import registry
from playmesh.search.plan import MAX_SIMULATIONS
from playmesh.store import exported, run_config
from playmesh.telemetry import logs

app = typer.Typer(
    help="Self-play training for game-playing networks on one workstation.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"playmesh {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    _version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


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


def _with_init(options: Options, init_from: Path | None) -> Options:
    if init_from is None:
        return options
    return options._replace(assignments=[*options.assignments, f"trainer.init_from={init_from}"])


def _keep_running(service: str, options: Options) -> None:
    from playmesh.launch import supervisor

    logs.to_stderr(service)
    supervisor.keep_running(service, options)


@command
def up(
    options: Options,
    duration: Annotated[
        float | None, Option(min=0.1, metavar="SECONDS", help="Stop this long after self-play has begun.")
    ] = None,
    until_games: UntilGames = None,
    init_from: InitFrom = None,
    from_version: Annotated[
        str | None,
        Option(metavar="N", help="Go on from this earlier version, or from best. Nothing is deleted."),
    ] = None,
    worker: Annotated[
        bool, Option("--worker", help="Only inference and self-play, for a run that trains elsewhere.")
    ] = False,
    repeatable: Repeatable = False,
) -> None:
    """Run the whole mesh, going on from where the run was."""
    from playmesh.launch import up

    up.main(_with_init(options, init_from), duration, until_games, worker, from_version, repeatable)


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
            service.stand_alone(settings, pretrained.repository(model_repository))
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
def turns(
    options: Options,
    until_games: UntilGames = None,
) -> None:
    """Service: self-play and training in turns, for `up --repeatable`."""
    with lifetime.service("turns"):
        from playmesh.launch import up
        from playmesh.repeatable import service

        up.check_repeatable(config := lifetime.join("turns", up.for_turns(options)))
        service.main(config, until_games)


@command
def arena(options: Options, restart: Restart = False) -> None:
    """Service: measure the strength of new versions."""
    if restart:
        return _keep_running("arena", options)
    with lifetime.service("arena"):
        from playmesh.arena import service

        service.main(lifetime.join("arena", options))


@command
def agent(
    options: Options,
    restart: Restart = False,
    alone: Annotated[
        bool, Option("--alone", help="Run the model itself, for a stopped run. It writes nothing.")
    ] = False,
) -> None:
    """Service: moves for positions, over gRPC. --run-dir may be an export."""
    if restart:
        return _keep_running("agent", options)
    with lifetime.service("agent"):
        from playmesh.agent import service
        from playmesh.models.source import Source

        if alone or exported.is_export(options.run_dir):
            source = Source.of_command(options)
            logs.to_stderr("agent", source.config.settings.log.format == "json")
            service.stand_alone(source)
        else:
            service.main(lifetime.join("agent", options))


@command
def exporter(options: Options, restart: Restart = False) -> None:
    """Service: the whole mesh's metrics, for Prometheus."""
    if restart:
        return _keep_running("exporter", options)
    with lifetime.service("exporter"):
        from playmesh.exporter import service

        service.main(lifetime.join("exporter", options, import_game=False))


@command
def web(
    options: Options,
    restart: Restart = False,
    opens: Annotated[bool, Option("--open", help="Open the page in your browser.")] = False,
) -> None:
    """Service: a page to watch the run and to play on. --run-dir may be an export."""
    if restart:
        return _keep_running("web", options)
    with lifetime.service("web"):
        from playmesh.web import service

        service.main(options, opens)


@command
def grow(
    options: Options,
    seconds: Annotated[float, Option(min=1, help="The longest that it may take to catch up.")] = 3600,
) -> None:
    """Move a stopped run to the network that --set names, trained from the run's own games."""
    from playmesh.trainer import grow_command

    logs.to_stderr("grow")
    grow_command.main(options, seconds)


@command
def import_(
    options: Options,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="PGN, SGF or JSON lines, also compressed; or folders."),
    ],
    as_json: Json = False,
) -> None:
    """Add games that were played elsewhere, for `up` to learn from first."""
    from playmesh.cli import importing

    importing.main(options, files, as_json)


for _function in (*playing.COMMANDS, *studying.COMMANDS):
    command(_function)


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
    from playmesh.launch import slurm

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
    options: Options,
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
    from playmesh.studies import compare

    budgets = simulations, simulations if opponent_simulations is None else opponent_simulations
    compare.main(runs, out, games, seed, as_json, budgets, options)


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
    from playmesh.launch import watchdog

    if not uncompiled:  # which is for a debugger
        watchdog.start(is_check=True)
    settings = run_config.load(options).settings if options.run_dir else resolve.without_run(options)
    watchdog.follow(settings.up.hang_seconds)
    command.main(settings, games, seed, quick, uncompiled)
