"""Reads files of games in turn, has the feeders replay them, and sets damaged ones aside."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import NamedTuple

from playmesh.errors import InputError, OutOfRange
from playmesh.learning.examples import Replayed
from playmesh.records.stored import Records
from playmesh.rules.base import Shape
from playmesh.store import merging
from playmesh.store.chunks import Chunk, Chunks
from playmesh.store.files import Damaged
from playmesh.trainer.feeders import Feeders

LONG_READ_SECONDS = 5  # after which a file is waited for, so that a game that hangs stops the signs of life


class _Reading(NamedTuple):
    records: Records
    holder: Chunk
    replay: Future[tuple[Replayed, float]] | None  # None if it has no decisions
    began: float


class Handlers(NamedTuple):
    replayed: Callable[[], object]  # from any thread
    damaged: Callable[[Damaged], object]
    suspect: Callable[[Damaged], object]  # a whole file whose games break the rules


class Reader:
    def __init__(
        self,
        store: Chunks,
        shape: Shape,
        feeders: Feeders,
        take: Callable[[Records, Replayed | None], object],
        handlers: Handlers,
    ) -> None:
        self._store, self._shape, self._feeders, self._take, self._on = store, shape, feeders, take, handlers
        self.unread: dict[Chunk, Chunk] = {}  # small files, in their turn, and the files that held them
        self._started: dict[Chunk, _Reading] = {}  # the first of those

    def parts_of(self, chunks: Iterable[Chunk]) -> dict[Chunk, Chunk]:
        found: dict[Chunk, Chunk] = {}
        for chunk in chunks:
            with self._setting_damage_aside():
                found |= dict.fromkeys(merging.parts(self._store, chunk), chunk)
        return found

    def read_next(self, wait: bool = True) -> bool:
        """Without `wait`, False if the next file is still being replayed."""
        self._started = {part: reading for part, reading in self._started.items() if part in self.unread}
        for part in [*itertools.islice(self.unread, self._feeders.count)]:
            if part not in self._started:
                self._start_reading(part)
        if (first := next(iter(self.unread), None)) in self._started:
            records, holder, replay, began = self._started[first]
            if replay and not (wait or replay.done() or time.monotonic() > began + LONG_READ_SECONDS):
                return False
            del self._started[first], self.unread[first]
            try:
                replayed = self._feeders.finish_replay(replay) if replay else None
            except OutOfRange:
                raise
            except InputError as error:
                self._on.suspect(Damaged(self._store.folder / holder.name, error, first.name))
            else:
                self._take(records, replayed)
        return True

    def _start_reading(self, part: Chunk) -> None:
        try:
            with self._setting_damage_aside():
                records, holder = merging.read(self._store, part, self.unread[part], self._shape)
                if replay := self._feeders.start_replay(records) if len(records.weight) else None:
                    replay.add_done_callback(lambda _: self._on.replayed())
                self._started[part] = _Reading(records, holder, replay, time.monotonic())
        finally:
            if part not in self._started:
                del self.unread[part]

    @contextlib.contextmanager
    def _setting_damage_aside(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            pass  # it has gone the same way, or was deleted by hand
        except Damaged as damaged:
            self._on.damaged(damaged)
