"""How a service starts and stops."""

import asyncio
import contextlib
import ctypes
import logging
import os
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any

import psutil

from playmesh.config import resolve, scaling
from playmesh.config.sources import Options
from playmesh.hardware import machine
from playmesh.launch import disk, heartbeat, watchdog
from playmesh.networks.registry import OPTIONS
from playmesh.store import damage, files, run_config
from playmesh.store.run import RunDirectory
from playmesh.store.run_config import Config
from playmesh.telemetry import logs

if TYPE_CHECKING:
    from playmesh.rules.base import Game

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from malloc.h


def stop_signals() -> list[signal.Signals]:
    """`nohup` asks for a hang-up to be ignored."""
    return [s for s in STOP_SIGNALS if s != signal.SIGHUP or signal.getsignal(s) != signal.SIG_IGN]


def on_stop(action: Callable[[], object]) -> None:
    for number in stop_signals():
        signal.signal(number, lambda *_: action())


def suspend_with_children() -> None:
    """Have Ctrl-Z pause the processes that this one has started, which the terminal does not reach."""

    def suspend(*_: object) -> None:
        paused = []
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if child.status() != psutil.STATUS_STOPPED:
                    child.suspend()
                    paused.append(child)
        os.kill(os.getpid(), signal.SIGSTOP)
        for child in paused:
            with contextlib.suppress(psutil.Error):
                child.resume()

    signal.signal(signal.SIGTSTP, suspend)


def end_on_stop(last: Callable[[], object] = lambda: None) -> None:
    """Without an exception, which compiled code that it passed through could turn into another."""

    def end() -> None:
        on_stop(lambda: None)
        last()
        os._exit(0)

    on_stop(end)


@contextlib.contextmanager
def service(name: str) -> Iterator[None]:
    """Enter first. Until a service has something to save and says so, a stop signal ends it at once."""
    end_on_stop()
    logs.to_stderr(name)
    _reuse_freed_memory()
    heartbeat.connect()
    watchdog.start()
    yield
    # Python's own teardown of torch and Numba takes a second of CPU time, which others need for saving.
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(0)


def _reuse_freed_memory() -> None:
    """glibc would hand each freed message back to the system, and fault the next one in page by page."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_TRIM_THRESHOLD, 32 * 2**20)
        mallopt(M_MMAP_THRESHOLD, 8 * 2**20)
        # Each heap keeps its own peak, and gRPC's threads come and go. By default there are eight a core.
        mallopt(M_ARENA_MAX, max(1, machine.cores() // 2))


def join(service: str, options: Options, import_game: bool = True, measured: Config | None = None) -> Config:
    """Start or join the run, and keep this service's log in it."""
    if (
        heartbeat.is_supervised()
        and not RunDirectory(folder := run_config.path_of(options)).settings_file.exists()
    ):
        raise files.Gone(folder)
    joined = run_config.join(options, import_game, measured)
    files.never_make(joined.run.path)
    logs.set_up(*log_handlers(service, joined))
    watchdog.follow(joined.settings.up.hang_seconds)
    clear_damage(joined)
    return joined


def log_handlers(service: str, config: Config) -> tuple[logging.Handler, logging.Handler]:
    """For standard error, and for the run's log."""
    settings = config.settings.log
    how = (service, settings.format == "json")
    return logs.stderr_handler(*how), logs.file_handler(*how, config.run.log_file, settings.max_mb * 1e6)


def clear_damage(config: Config) -> None:
    disk.Outage("the start").insist(lambda: damage.set_aside_records(config.run))


def announce_method(config: Config, game: "Game") -> None:
    method = config.settings.method_for(game)
    log.info("method %s: %s", method.name, method.description)
    if measured := config.calibration:
        log.info(
            "a random game has about %.0f choices, of %.3g actions each, and a step takes %.3g us",
            measured.length,
            measured.branching,
            measured.step_microseconds,
        )
    if (
        config.settings.network.name in scaling.GPU_SIZES
        and config.settings.network.options
        and not config.run.has_begun()
    ):
        size = ", ".join(f"{key} {value}" for key, value in config.settings.network.options.items())
        fitted = not any(key.startswith(OPTIONS) for key in config.chosen)
        where = machine.for_defaults(config.layer)
        later = (
            "it grows when that pays" if config.settings.trainer.grow else "`playmesh grow` can enlarge it"
        )
        log.info("the network has %s%s; %s", size, f", to suit {where}" * fitted, later)
    for sentence in resolve.unused(config.settings, game, config.chosen):
        log.warning("%s", sentence)


def run_until_stopped(main: Coroutine[Any, Any, None], is_stuck: Callable[[], bool] = lambda: False) -> None:
    """Run `main` on uvloop. A stop signal cancels it, once; it cleans up in its `finally` blocks.

    The service shows signs of life while the loop turns, unless it `is_stuck` on another thread.
    """
    import uvloop

    async def supervise() -> None:
        task = asyncio.create_task(main)
        for number in stop_signals():
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        while not task.done():
            if not is_stuck():
                heartbeat.beat()
            await asyncio.wait([task], timeout=heartbeat.BEAT_SECONDS)
        with contextlib.suppress(asyncio.CancelledError):
            await task

    try:
        uvloop.run(supervise())
    finally:
        on_stop(lambda: None)


async def together(*coroutines: Coroutine[Any, Any, None]) -> None:
    """Like a task group, but the first failure is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
