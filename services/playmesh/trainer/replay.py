"""Follows the run's game files into the replay window, and keeps the account of training that is owed.

Memory may hold only a part of the window. Older files are then read again at random, so that it holds an
ever-changing sample of the whole.
"""

import contextlib
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np
from numpy.random import Generator

from playmesh.config.rising import Rising
from playmesh.errors import InputError
from playmesh.hardware import memory
from playmesh.learning import examples
from playmesh.learning.batches import Packed
from playmesh.learning.examples import HELD_OUT_ONE_IN, Examples, Replayed
from playmesh.learning.learner import Learner
from playmesh.learning.window import ReplayWindow, example_bytes
from playmesh.records.stored import Records, replay
from playmesh.rules.base import OVER, Game
from playmesh.rules.extensions import targets_of
from playmesh.rules.legal_moves import NO_ACTION
from playmesh.store import chunks, damage
from playmesh.store.chunks import Chunk
from playmesh.store.files import Damaged
from playmesh.store.run_config import Config
from playmesh.trainer.feeders import Feeders
from playmesh.trainer.reader import Handlers, Reader
from playmesh.trainer.staleness import Staleness
from playmesh.trainer.study import MOST_HELD_OUT, Study

log = logging.getLogger(__name__)

MAX_FAILURES = 5
# With more files unread, as at a start, and that share of its size in them, the window is too incomplete.
MAX_UNREAD, UNREAD_SHARE = 16, 0.25
# With twice as many positions unread, they are read in random order, and this many will do to begin with.
ENOUGH_TO_BEGIN = 250_000
MOST_REVISITS = 64  # files that wait


class Replay:
    """For one thread, which hands the costly parts to the `feeders`."""

    def __init__(self, config: Config, game: Game, learner: Learner, feeders: Feeders) -> None:
        self._game, self._run, self.learner = game, config.run, learner
        self._settings = settings = config.settings.trainer
        self._rising = Rising.of(config.settings, config.chosen, game)
        self._feeders, self.staleness, self._rng = feeders, Staleness(), np.random.default_rng(settings.seed)
        self.on_replayed: Callable[[], object] = lambda: None  # from any thread
        branching = config.calibration.branching if config.calibration else memory.FEWEST_MOVES
        self.capacity = memory.positions_held(config.settings, example_bytes(game, branching))
        self.training, self._held_out = (
            ReplayWindow(self.capacity // share, learner.method.has_magnet) for share in (1, HELD_OUT_ONE_IN)
        )
        # Imported games stay until self-play's push them out, unless they need losses of their own.
        self._studied = (
            self.training if learner.method.imitation() is learner.method else ReplayWindow(self.capacity)
        )
        self._unseen = ReplayWindow(MOST_HELD_OUT)
        self._augmented = examples.Augmenter(learner.game, targets_of(game))
        self._known: set[str] = set()
        self._suspects: list[Damaged] = []
        handlers = Handlers(lambda: self.on_replayed(), self._set_aside, self._suspects.append)
        self.fresh, self._older, imported = (
            Reader(store, game.shape, feeders, take, handlers)
            for store, take in (
                (self._run.chunks, self._add_fresh),
                (self._run.chunks, self._add),
                (self._run.imported, self._add_imported),
            )
        )
        self.study = Study(self._run.imported, imported, self.capacity, settings.replay_ratio)
        self._revisits_owed = 0.0  # positions
        self.ledger_lock = threading.Lock()  # for whichever thread moves, merges or deletes games
        self._has_warned = False
        self.abandoned: list[
            tuple[int, int]
        ] = []  # the first and last of versions that the run went back from
        self.games = 0
        self.positions = 0  # in the whole run, as far as they have been credited
        self.training_debt = 0.0  # examples still to be trained on

    @property
    def batch(self) -> int:
        return self._rising.batch(self.positions)

    @property
    def window_size(self) -> int:
        return self._rising.window(self.positions + self.study.read * (self._studied is self.training))

    @property
    def size(self) -> int:
        """Of the window's part that is in memory."""
        return min(self.window_size, len(self.training))

    @property
    def _next_reader(self) -> Reader | None:
        readers = [self.study.reader] if self.study.is_on else [self.fresh, self._older]
        return next((reader for reader in readers if reader.unread), None)

    @property
    def has_unread(self) -> bool:
        return bool(self._next_reader)

    @property
    def batches_ready(self) -> int:
        if self.study.is_on:
            return 0 if self.has_unread else max(-int(-self.study.debt // self.batch), 0)
        unread = self.fresh.unread
        if len(unread) > MAX_UNREAD and sum(part.positions for part in unread) > UNREAD_SHARE * self.size:
            return 0
        if not self.size or (self._older.unread and self.size < min(ENOUGH_TO_BEGIN, self.capacity)):
            return 0
        return max(int(self.training_debt // self.batch), 0)

    def look(self) -> int:
        """Note new files, as far back as the window reaches. Returns the number of new positions."""
        self.study.look()
        listing = self._run.chunks.listing()
        arrived = [chunk for chunk in listing.chunks if chunk.name not in self._known]
        fresh = self._credit(listing.games, listing.positions)
        parts = self.fresh.parts_of(
            chunks.newest(arrived, self.window_size) * bool(self._settings.replay_ratio)
        )
        unread = self.fresh.unread | {
            part: chunk for part, chunk in parts.items() if part.name not in self._known
        }
        wanted = chunks.newest(sorted(unread), self.window_size)
        if sum(part.positions for part in wanted) > 2 * ENOUGH_TO_BEGIN:
            sample = chunks.newest([wanted[at] for at in self._rng.permutation(len(wanted))], self.capacity)
            self._older.unread, wanted = {part: unread[part] for part in sample}, []
        elif fresh:
            self._revisit(listing.chunks, fresh)
        self.fresh.unread = {part: unread[part] for part in wanted}
        self._known = {chunk.name for chunk in listing.chunks}
        return fresh

    def take(self, records: Records) -> None:
        """Games that come from this process, where `look` finds those in files."""
        self._credit(self.games + len(records.ids), self.positions + int(np.count_nonzero(records.weight)))
        self._add_fresh(records, examples.replayed(self._game, records) if len(records.weight) else None)

    def _credit(self, games: int, positions: int) -> int:
        """The run now has so many. Returns the new positions, on which training is owed."""
        fresh = max(positions - self.positions, 0)
        self.games, self.positions = games, positions
        self.training_debt += self._settings.replay_ratio * min(fresh, self.window_size, self.capacity)
        return fresh

    def _revisit(self, listed: list[Chunk], fresh: int) -> None:
        """A position comes into memory as often as the window is larger, but no oftener than it is drawn."""
        stays = min(
            min(self.window_size, self.positions) / self.capacity, max(self._settings.replay_ratio, 2)
        )
        self._revisits_owed = min(self._revisits_owed + fresh * max(stays - 1, 0), self.capacity)
        while self._revisits_owed > 0 and len(self._older.unread) < MOST_REVISITS:
            holder = self._any_of(chunks.newest(listed, self.window_size))
            if not (holder and (part := self._any_of([*self._older.parts_of([holder])]))):
                return
            self._older.unread[part] = holder
            self._revisits_owed -= part.positions

    def _any_of(self, files: list[Chunk]) -> Chunk | None:
        """The one that a random position is in."""
        sizes = np.array([file.positions for file in files])
        return files[self._rng.choice(len(files), p=sizes / sizes.sum())] if sizes.any() else None

    def read_next(self, wait: bool = True) -> bool:
        """Adds the next unread file to the window. Without `wait`, False if it is still being replayed."""
        has_read = bool((reader := self._next_reader) and reader.read_next(wait))
        # Until one file has been good, the fault may be in the game's code, and no file is moved.
        if self.size or len(self._studied):
            while self._suspects:
                self._set_aside(self._suspects.pop())
        elif len(self._suspects) >= MAX_FAILURES and not self.has_unread:
            raise InputError(f"no stored game can be replayed; run playmesh check-game ({self._suspects[0]})")
        return has_read

    def _examples(self, records: Records, replayed: Replayed) -> tuple[Examples, Examples]:
        learner = self.learner
        return examples.from_replayed(
            records, replayed, learner.value_target, self._settings.td_lambda, learner.estimate
        )

    def _add_fresh(self, records: Records, replayed: Replayed | None) -> None:
        self._warn_of_stalls(records)
        self._add(records, replayed)
        self.staleness.note_moves(records.version, self.learner.steps)

    def _add(self, records: Records, replayed: Replayed | None) -> None:
        if replayed:
            for first, last in self.abandoned:
                is_kept = (records.version < first) | (records.version > last)
                records = records._replace(weight=records.weight * is_kept)
            training, held_out = self._examples(records, replayed)
            self.training.add(training)
            self._held_out.add(held_out)

    def _add_imported(self, records: Records, replayed: Replayed | None) -> None:
        if replayed:
            training, held_out = self._examples(records, replayed)
            self._studied.add(training)
            self._unseen.add(held_out)
            self.study.note_read(len(training.states))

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
        with contextlib.suppress(InputError):  # a file with no decisions has not been replayed yet
            *_, (_, _, turns) = replay(self._game, records)
            self._has_warned = bool((turns.mover != OVER).any())
        if self._has_warned:
            log.warning(
                "some games of %s were not over after `longest`, %d actions, and were ended as draws. "
                "`playmesh status` counts them",
                self._game.name,
                self._game.longest,
            )

    def _set_aside(self, damaged: Damaged) -> None:
        with self.ledger_lock:
            damage.set_aside(self._run, damaged)

    def draw(self, rng: Generator) -> Examples:
        return self._augmented(self._drawn(1, rng))

    def start_packing(self, batches: int, rng: Generator) -> Future[list[Packed]]:
        is_imitated, drawn = self.study.is_on, self._drawn(batches, rng)

        def pack() -> list[Packed]:
            packed = self.learner.pack_several(self._augmented(drawn), batches)
            for batch in packed:
                batch.is_imitated = is_imitated
            return packed

        return self._feeders.start(pack)

    def _drawn(self, batches: int, rng: Generator) -> Examples:
        count = batches * self.batch
        if self.study.is_on:
            self.study.debt -= count
            return self._studied.draw(count, self.study.in_load, rng)
        self.training_debt -= count
        return self.training.draw(count, self.window_size, rng)

    def draw_held_out(self, count: int, rng: Generator) -> Examples | None:
        return (
            self._held_out.draw(count, self.window_size // HELD_OUT_ONE_IN, rng)
            if len(self._held_out)
            else None
        )

    def unseen(self) -> Examples | None:
        """The imported positions that are held out."""
        return self._unseen.everything() if len(self._unseen) else None
