"""`train`: what `playmesh up` does, from a script or a notebook."""

import contextlib
import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from playmesh import plugins
from playmesh.config.settings import FREE_PORTS
from playmesh.config.sources import Options
from playmesh.errors import InputError, PlaymeshError
from playmesh.launch import lifetime, up
from playmesh.launch.processes import Launch
from playmesh.options import check_argument, check_path
from playmesh.rpc import ports
from playmesh.store import run_config
from playmesh.store.run_config import Config
from playmesh.store.summary import RunSummary
from playmesh.telemetry import logs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    """A run as `train` left it. The counts are over its whole life, earlier starts included."""

    run_dir: Path
    game: str
    method: str
    games: int
    positions: int
    seconds: float
    version: int | None  # the latest
    rating: float | None  # at the arena's last trial, on the Elo scale, with random play at 0
    rating_ci95: float | None
    interrupted: bool
    rating_version: int | None = None  # that the trial was of, which may be an earlier one


def train(
    game: str | type | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    *,
    seconds: float | None = None,
    games: int | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = True,
    repeatable: bool = False,
    on_progress: Callable[[dict[str, float]], object] | None = None,
) -> Summary:
    """Start or resume a run, and train for `seconds`, until it has `games` in all, or until an interrupt.

    `game` is a name, as for `--game`, or a class that other processes can import. `settings` are by dotted
    key. Progress goes to standard error. Raises InputError for a mistake, and PlaymeshError for a failure.
    """
    if module := plugins.importing.get():
        raise InputError(
            f"{module} calls train() when it is imported, as every service must import it; "
            'put that call under `if __name__ == "__main__":`'
        )
    seconds = math.inf if seconds is None else check_argument("seconds", seconds, float, gt=0)
    games = None if games is None else check_argument("games", games, int, ge=1)
    if not isinstance(settings, Mapping | None):
        raise InputError('settings must be a dictionary, such as {"search.simulations": 32}')
    if not (on_progress is None or callable(on_progress)):
        raise InputError("on_progress must be a function, which takes a dictionary")
    folder = None if run_dir is None else check_path("run_dir", run_dir)
    name = None if game is None else run_config.full_name(_name_of(game), folder)
    options = Options(folder, values={**(settings or {}), **({} if name is None else {"game.name": name})})
    repeatable = repeatable or up.is_repeatable(options)
    options = up.for_turns(options) if repeatable else options
    # The services must be able to import whatever the caller can.
    environment = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    moved = _busy_default_ports(asked := run_config.load(options))
    with logs.borrowed(
        logs.stderr_handler("up", asked.settings.log.format == "json") if progress else logging.NullHandler()
    ):
        asked = up.prepared(
            run_config.load(options._replace(assignments=[*options.assignments, *moved])),
            False,
            os.environ | environment,
            repeatable,
        )
    names = up.processes(asked, repeatable=repeatable)
    with contextlib.ExitStack() as stack:
        interrupts = stack.enter_context(_catching_interrupts())
        stack.enter_context(asked.run.sole("train"))  # before anything of the run's is written
        joined = run_config.join(options, measured=asked)
        to_stderr, to_file = lifetime.log_handlers("up", joined)
        stack.enter_context(logs.borrowed(to_file, *[to_stderr] * progress))
        if moved:
            log.info("taking free ports, since the usual ones are in use")
        launch = Launch(joined.pinned(), stack.enter_context(_relayed(progress)), environment, moved)
        lifetime.clear_damage(joined)
        goal = up.Goal(games or math.inf, seconds)
        up.supervise(joined, names, launch, goal, lambda: bool(interrupts), on_progress=on_progress)
        return _summary(joined, bool(interrupts))


def _name_of(game: str | type) -> str:
    if not isinstance(game, type):
        return game
    module = game.__module__
    if module == "__main__":
        main = sys.modules[module]
        module = main.__spec__.name if main.__spec__ else Path(getattr(main, "__file__", "")).stem
    if not plugins.NAME.fullmatch(name := f"{module}:{game.__qualname__}"):
        raise InputError(
            f"the services are other processes, and cannot import {game.__name__}: define it at the top "
            "level of a file that Python can import. In a notebook, `%%writefile my_game.py` makes one"
        )
    return name


def _busy_default_ports(asked: Config) -> list[str]:
    """As settings that take free ones, so that a second notebook can train too."""
    moved = []
    for key in FREE_PORTS.keys() - asked.chosen - {"web.address"}:  # which moves by itself
        try:
            ports.check_free(key, asked.settings.flat()[key])
        except PlaymeshError:
            moved.append(f"{key}={FREE_PORTS[key]}")
    return moved


@contextlib.contextmanager
def _catching_interrupts() -> Iterator[list[None]]:
    """No exception may cut the saving short; and asyncio's own handler would only cancel a task."""
    interrupts: list[None] = []
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGINT, lambda *_: interrupts.append(None))
            stack.callback(signal.signal, signal.SIGINT, before)
        yield interrupts


@contextlib.contextmanager
def _relayed(shown: bool) -> Iterator[TextIO]:
    """A file for the services' output. A notebook shows only what goes through `sys.stderr`."""
    source, sink = os.pipe()

    def relay() -> None:
        with open(source, errors="replace") as lines:
            for line in lines:
                if shown:
                    print(line, end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=relay, name="output", daemon=True)
    thread.start()
    try:
        with open(sink, "w") as file:
            yield file
    finally:
        thread.join(1)  # a process that a user's game has started may still hold the pipe


def _summary(config: Config, interrupted: bool) -> Summary:
    run = RunSummary.of(config)
    trial = run.last_trial
    return Summary(
        run_dir=config.run.path.resolve(),
        game=config.settings.game.short_name,
        method=config.settings.method_for(config.settings.game.create()).name,
        games=run.games,
        positions=run.positions,
        seconds=run.seconds,
        version=run.latest,
        rating=trial.rating if trial else None,
        rating_ci95=trial.rating_ci95 if trial else None,
        interrupted=interrupted,
        rating_version=trial.version if trial else None,
    )
