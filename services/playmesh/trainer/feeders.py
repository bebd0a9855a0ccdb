"""The threads and processes that replay games and pack batches, so that many cores can feed one trainer."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from playmesh import plugins, progress
from playmesh.config.settings import GameSettings
from playmesh.encoding.calibration import is_plain
from playmesh.encoding.units import Units
from playmesh.errors import PlaymeshError
from playmesh.launch.lifetime import STOP_SIGNALS
from playmesh.learning import examples
from playmesh.learning.examples import Replayed
from playmesh.records.stored import Records
from playmesh.rules.base import Game
from playmesh.rules.extensions import extensions_of
from playmesh.store.run_config import Config
from playmesh.trainer.metrics import TrainerMetrics

Result = TypeVar("Result")

LISTEN_SECONDS = 0.5


class Feeders:
    """A game that allows threads gets them. Any other is replayed in processes, since it holds the GIL.

    With a `count` of 1, the caller does all the work itself.
    """

    def __init__(self, config: Config, game: Game, count: int, metrics: TrainerMetrics) -> None:
        self.count, self._game, self._metrics = count, game, metrics
        self._threads: ThreadPoolExecutor | None = None
        self._processes: ProcessPoolExecutor | None = None
        # A window of rows is packed without the game's help.
        if count > 1 and (extensions_of(game).threads or is_plain(game)):
            self._threads = ThreadPoolExecutor(count, "feeder")
        if count > 1 and not extensions_of(game).threads:
            os.environ["PYTHONSAFEPATH"] = "1"  # or they would import from the working directory first
            context = multiprocessing.get_context("spawn")
            self._notes = context.RawValue("q")  # the processes' signs of life
            self._processes = ProcessPoolExecutor(
                count, context, _begin, (config.settings.game, config.units, self._notes)
            )

    def start(self, work: Callable[[], Result]) -> Future[Result]:
        """On a thread, if the game allows."""

        def counted() -> Result:
            with self._metrics.stage("replay"):
                return work()

        if self._threads:
            return self._threads.submit(counted)
        done = Future[Result]()
        try:
            done.set_result(work())
        except Exception as error:
            done.set_exception(error)
        return done

    def start_replay(self, records: Records) -> Future[tuple[Replayed, float]]:
        """For `finish_replay`."""
        if not self._processes:
            return self.start(lambda: (examples.replayed(self._game, records), 0))
        # A new process inherits the mask. Stopping is the trainer's affair, and it has to save first.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            with _explaining_a_death():
                return self._processes.submit(_replay, records)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def finish_replay(self, started: Future[tuple[Replayed, float]]) -> Replayed:
        """Waits for it. A game that is slow without being stuck goes on showing signs of life."""
        while self._processes and not started.done():
            notes = self._notes.value
            futures.wait([started], LISTEN_SECONDS)
            if self._notes.value != notes:
                progress.note()
        with _explaining_a_death():
            replayed, seconds = started.result()
        self._metrics.count_other_process("replay", seconds)
        return replayed

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
        if self._processes:
            for process in list(self._processes._processes.values()):  # one may be far from its file's end
                process.kill()
            self._processes.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _explaining_a_death() -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool:
        raise PlaymeshError("a process that replays games died; `playmesh check-game` may say why") from None


_game: Game  # of a process that replays


def _begin(settings: GameSettings, units: Units, notes: Any) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    def note() -> None:
        notes.value += 1

    global _game
    threading.Thread(target=end_with_parent, daemon=True).start()
    progress.listeners.append(note)
    _game = settings.create(units)


def _replay(records: Records) -> tuple[Replayed, float]:
    """With the CPU seconds that it took."""
    began = time.process_time()
    try:
        return examples.replayed(_game, records), time.process_time() - began
    except PlaymeshError:
        raise
    except Exception as error:  # whose traceback, with the user's line, would not reach the trainer
        raise PlaymeshError(
            f"{_game.name} failed as a game was replayed: {plugins.describe(error)}"
        ) from None
