"""Adds other people's games to a run. Each file that it writes is whole, so it can be killed and repeated."""

import contextlib
import functools
import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from playmesh.errors import PlaymeshError
from playmesh.records.following import Followed, Follower
from playmesh.records.reading import Entry
from playmesh.records.stored import IMPORTED, NOBODY, Records
from playmesh.rules.base import OVER, Array, Game
from playmesh.rules.extensions import Played
from playmesh.rules.legal_moves import NO_ACTION
from playmesh.rules.moves import final_scores, legal_moves_of
from playmesh.store import files, merging, parquet
from playmesh.store.run import RunDirectory

# In one file, which the trainer replays at once, and which must fit in its window.
MOST_GAMES, MOST_MOVES, MOST_STATE_BYTES = 4096, 100_000, 64e6
WRITER = "0"


@dataclass
class Counts:
    games: int = 0  # that are new
    positions: int = 0  # in those, to learn from
    unfinished: int = 0  # of those
    duplicates: int = 0
    skipped: int = 0


@functools.lru_cache(maxsize=4096)
def _plain(setup: str) -> bytes:
    return json.dumps(json.loads(setup, parse_int=float), sort_keys=True).encode()


def _key(setup: str, actions: Array) -> bytes:
    """The same for the same game, however it was written."""
    return hashlib.blake2b(_plain(setup) + actions[actions != NO_ACTION].tobytes(), digest_size=12).digest()


class Importer:
    def __init__(
        self, game: Game, run: RunDirectory, window: int, on_fault: Callable[[str, str], object]
    ) -> None:
        """`on_fault` gets the place of each game that is skipped, and the reason."""
        self._game, self._run, self._on_fault, self.counts = game, run, on_fault, Counts()
        self._follow = Follower(game)
        state_bytes = game.start(1, np.random.default_rng(0)).itemsize
        self._most_moves = min(MOST_MOVES, MOST_STATE_BYTES / state_bytes, window / 4)

    def add(self, entries: Iterable[Entry]) -> Iterator[None]:
        """Yields now and then, for a display of progress."""
        # A database with no name is a temporary file, so memory does not grow with the games.
        with contextlib.closing(sqlite3.connect("")) as self._known:
            try:
                self._known.execute("create table games (key blob primary key) without rowid")
                yield from self._note_stored()
                batch, moves = [], 0
                for entry in entries:
                    batch.append(entry)
                    moves += len(entry.found.actions) if isinstance(entry.found, Played) else 0
                    if len(batch) == MOST_GAMES or moves >= self._most_moves:
                        self._add(batch)
                        batch, moves = [], 0
                        yield
                self._add(batch)
            except sqlite3.OperationalError as error:
                raise PlaymeshError(f"cannot list the games in a temporary file: {error}") from None

    def _is_new(self, key: bytes) -> bool:
        return bool(self._known.execute("insert or ignore into games values (?)", [key]).rowcount)

    def _note_stored(self) -> Iterator[None]:
        for store in (self._run.imported, self._run.chunks):
            for chunk in store.listing().chunks:
                with contextlib.suppress(FileNotFoundError, files.Damaged):  # its games can be added again
                    for part in merging.parts(store, chunk):
                        records, _ = merging.read(store, part, chunk, self._game.shape)
                        for key in map(_key, records.setups, records.actions):
                            self._is_new(key)
                        yield

    def _add(self, batch: list[Entry]) -> None:
        read = {at: entry.found for at, entry in enumerate(batch) if isinstance(entry.found, Played)}
        faults = {at: entry.found for at, entry in enumerate(batch) if isinstance(entry.found, str)}
        if games := [*read.values()]:
            followed = self._follow(games)
            records = self._records(games, followed)
            faults |= {at: followed.faults[n] for n, at in enumerate(read) if n in followed.faults}
            if records.ids:
                positions = len(records.weight)
                self._run.imported.add(WRITER, len(records.ids), positions, parquet.to_bytes([records]))
                self.counts.games += len(records.ids)
                self.counts.positions += positions
        for at in sorted(faults):
            self.counts.skipped += 1
            self._on_fault(batch[at].place, faults[at])

    def _records(self, games: list[Played], followed: Followed) -> Records:
        """Of those that are good and new. It adds to the faults."""
        game, kept, ids, setups = self._game, list[int](), [], []
        ends = legal_moves_of(game, followed.ends)
        scores, resigned = final_scores(game, followed.ends), np.full(len(games), NOBODY, np.int8)
        for at, played in enumerate(games):
            if fault := followed.faults.get(at) or _fault(played, seats := int(ends.players[at])):
                followed.faults[at] = fault
                continue
            setup = json.dumps(followed.setups[at], separators=(",", ":"))
            if not self._is_new(key := _key(setup, followed.actions[at])):
                self.counts.duplicates += 1
                continue
            if played.resigned is not None:
                resigned[at], scores[at, :seats] = played.resigned, np.arange(seats) != played.resigned
            elif played.scores is not None:
                scores[at, :seats] = played.scores
            self.counts.unfinished += not (scores[at].any() or ends.mover[at] == OVER)
            kept.append(at)
            ids.append(IMPORTED + key.hex())
            setups.append(setup)
        actions, chosen = followed.actions[kept], followed.chosen[kept]
        ones = np.ones(chosen.sum(), np.float16)
        return Records(
            ids=ids,
            setups=setups,
            players=ends.players[kept],
            actions=actions,
            scores=scores[kept],
            searched=chosen,
            moves=actions[chosen][:, None],
            policy=ones[:, None],
            value=np.zeros((len(ones), game.shape.seats), np.float16),
            weight=ones,
            version=np.zeros(len(ones), np.int32),
            resigned=resigned[kept],
        )


def _fault(played: Played, seats: int) -> str | None:
    if not played.actions:
        return "it has no moves"
    if played.scores is not None and len(played.scores) != seats:
        return f"it has {len(played.scores)} scores for {seats} seats"
    if played.resigned is not None and not 0 <= played.resigned < seats:
        return f"it has no seat {played.resigned} to resign"
    return None
