"""Follows the run's game files into the replay window, and keeps the account of training that is owed."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import NamedTuple

from numpy.random import Generator

from playmesh.config.settings import TrainerSettings
from playmesh.errors import InputError, OutOfRange
from playmesh.learning import examples
from playmesh.learning.batches import Packed
from playmesh.learning.examples import HELD_OUT_ONE_IN, Examples, Replayed
from playmesh.learning.learner import Learner
from playmesh.learning.window import ReplayWindow
from playmesh.records.stored import Records, replay
from playmesh.rules.base import OVER, Game
from playmesh.rules.extensions import targets_of
from playmesh.rules.legal_moves import NO_ACTION
from playmesh.store import chunks, damage, merging
from playmesh.store.chunks import Chunk
from playmesh.store.files import Damaged
from playmesh.store.run import RunDirectory
from playmesh.trainer.feeders import Feeders
from playmesh.trainer.staleness import Staleness

log = logging.getLogger(__name__)

MAX_FAILURES = 5
LONG_READ_SECONDS = 5  # after which a file is waited for, so that a game that hangs stops the signs of life


class _Reading(NamedTuple):
    records: Records
    holder: Chunk
    replay: Future[tuple[Replayed, float]] | None  # None if it has no decisions
    began: float


class Replay:
    """For one thread, which hands the costly parts to the `feeders`."""

    def __init__(
        self, game: Game, run: RunDirectory, settings: TrainerSettings, learner: Learner, feeders: Feeders
    ) -> None:
        self._game, self._run, self._settings, self._learner = game, run, settings, learner
        self._feeders, self.staleness = feeders, Staleness()
        self._started: dict[Chunk, _Reading] = {}  # the oldest of `unread`
        self.on_replayed: Callable[[], object] = lambda: None  # from any thread
        self._training, self._held_out = (
            ReplayWindow(settings.window // share, learner.method.has_magnet)
            for share in (1, HELD_OUT_ONE_IN)
        )
        self._augmented = examples.Augmenter(learner.game, targets_of(game))
        self._known: set[str] = set()
        self.unread: dict[Chunk, Chunk] = {}  # small files, oldest first, and the files that held them
        self._suspects: list[Damaged] = []  # whole files whose games break the rules
        self.ledger_lock = threading.Lock()  # for whichever thread moves, merges or deletes games
        self._has_warned = False
        self.abandoned: list[
            tuple[int, int]
        ] = []  # the first and last of versions that the run went back from
        self.games = 0
        self.positions = 0  # in the whole run, as far as they have been credited
        self.training_debt = 0.0  # examples still to be trained on

    @property
    def window_size(self) -> int:
        return self._settings.window_at(self.positions)

    @property
    def size(self) -> int:
        return min(self.window_size, len(self._training))

    @property
    def ready(self) -> bool:
        return self.training_debt >= self._settings.batch and self.size > 0

    def look(self) -> int:
        """Note new files, as far back as the window reaches. Returns the number of new positions."""
        listing = self._run.chunks.listing()
        arrived = [chunk for chunk in listing.chunks if chunk.name not in self._known]
        fresh = max(listing.positions - self.positions, 0)
        self.games, self.positions = listing.games, listing.positions
        self.training_debt += self._settings.replay_ratio * min(fresh, self.window_size)
        for chunk in chunks.newest(arrived, self.window_size) if self._settings.replay_ratio else ():
            with self._setting_damage_aside():
                parts = merging.parts(self._run.chunks, chunk)
                self.unread |= {part: chunk for part in parts if part.name not in self._known}
        self.unread = {
            part: self.unread[part] for part in chunks.newest(sorted(self.unread), self.window_size)
        }
        self._started = {part: reading for part, reading in self._started.items() if part in self.unread}
        self._known = {chunk.name for chunk in listing.chunks}
        return fresh

    def read_next(self, wait: bool = True) -> bool:
        """Adds the oldest unread file to the window. Without `wait`, False if it is still being replayed."""
        for part in list(self.unread)[: self._feeders.count]:
            if part not in self._started:
                self._start_reading(part)
        if (oldest := next(iter(self.unread), None)) in self._started:
            records, holder, replay, began = self._started[oldest]
            if replay and not (wait or replay.done() or time.monotonic() > began + LONG_READ_SECONDS):
                return False
            del self._started[oldest], self.unread[oldest]
            try:
                replayed = self._feeders.finish_replay(replay) if replay else None
                self._warn_of_stalls(records)
            except OutOfRange:
                raise
            except InputError as error:
                self._suspects.append(Damaged(self._run.chunks.folder / holder.name, error, oldest.name))
            else:
                self._add(records, replayed)
        self._deal_with_suspects()
        return True

    def _start_reading(self, part: Chunk) -> None:
        try:
            with self._setting_damage_aside():
                records, holder = merging.read(self._run.chunks, part, self.unread[part], self._game.shape)
                if replay := self._feeders.start_replay(records) if len(records.weight) else None:
                    replay.add_done_callback(lambda _: self.on_replayed())
                self._started[part] = _Reading(records, holder, replay, time.monotonic())
        finally:
            if part not in self._started:
                del self.unread[part]

    def _deal_with_suspects(self) -> None:
        # Until one file has been good, the fault may be in the game's code, and no file is moved.
        if self.size:
            while self._suspects:
                self._set_aside(self._suspects.pop())
        elif len(self._suspects) >= MAX_FAILURES and not self.unread:
            raise InputError(f"no stored game can be replayed; run playmesh check-game ({self._suspects[0]})")

    def _add(self, records: Records, replayed: Replayed | None) -> None:
        if replayed:
            learner = self._learner
            for first, last in self.abandoned:
                is_kept = (records.version < first) | (records.version > last)
                records = records._replace(weight=records.weight * is_kept)
            training, held_out = examples.from_replayed(
                records, replayed, learner.value_target, self._settings.td_lambda, learner.estimate
            )
            self._training.add(training)
            self._held_out.add(held_out)
            self.staleness.note_moves(records.version, learner.steps)

    def _warn_of_stalls(self, records: Records) -> None:
        """Here, since a run has one trainer, and it sees the games of every self-play process."""
        if (
            self._has_warned
            or not (
                ((records.actions != NO_ACTION).sum(axis=1) >= self._game.longest)
                & ~records.scores.any(axis=1)
            ).any()
        ):
            return
        *_, (_, _, turns) = replay(self._game, records)
        if (turns.mover != OVER).any():
            self._has_warned = True
            log.warning(
                "some games of %s were not over after `longest`, %d actions, and were ended as draws. "
                "`playmesh status` counts them",
                self._game.name,
                self._game.longest,
            )

    @contextlib.contextmanager
    def _setting_damage_aside(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            pass  # it has gone the same way, or was deleted by hand
        except Damaged as damaged:
            self._set_aside(damaged)

    def _set_aside(self, damaged: Damaged) -> None:
        with self.ledger_lock:
            damage.set_aside(self._run, damaged)

    def draw(self, rng: Generator) -> Examples:
        return self._augmented(self._drawn(1, rng))

    def start_packing(self, batches: int, rng: Generator) -> Future[list[Packed]]:
        drawn = self._drawn(batches, rng)
        return self._feeders.start(lambda: self._learner.pack_several(self._augmented(drawn), batches))

    def _drawn(self, batches: int, rng: Generator) -> Examples:
        self.training_debt -= batches * self._settings.batch
        return self._training.draw(batches * self._settings.batch, self.window_size, rng)

    def draw_held_out(self, count: int, rng: Generator) -> Examples | None:
        return (
            self._held_out.draw(count, self.window_size // HELD_OUT_ONE_IN, rng)
            if len(self._held_out)
            else None
        )
