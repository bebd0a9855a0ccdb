"""The files in games/. Their names carry their counts, so totals need no file opened.

Any process adds small files, and one alone merges and deletes. Each of its changes takes effect by one write
of the ledger, which names the files that readers must skip; so a kill at any point loses and doubles nothing.
"""

import logging
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from playmesh.store import files

log = logging.getLogger(__name__)

MAX_WARNINGS = 10  # at a time
MERGED = "merged"  # in place of a writer
_NAME = re.compile(rf"([0-9]{{19}})-([0-9a-f]+|{MERGED})-([0-9]+)g-([0-9]+)p\.parquet")


class Chunk(NamedTuple):
    name: str  # sorts in the order of writing; a merged file has the time of its newest source
    nanoseconds: int
    writer: str
    games: int
    positions: int  # decisions to train on

    @classmethod
    def of(cls, nanoseconds: int, writer: str, games: int, positions: int) -> "Chunk":
        name = f"{nanoseconds:019}-{writer}-{games}g-{positions}p.parquet"
        return cls(name, nanoseconds, writer, games, positions)

    @classmethod
    def named(cls, name: str) -> "Chunk | None":
        match = _NAME.fullmatch(name)
        return cls(name, int(match[1]), match[2], int(match[3]), int(match[4])) if match else None


class Listing(NamedTuple):
    chunks: list[Chunk]  # oldest first
    games: int  # in the whole run, removed ones included
    positions: int


class Ledger(BaseModel):
    model_config = ConfigDict(cache_strings=False)  # or the parser keeps thousands of deleted files' names

    changes: int = 0
    games: int = 0  # this and the next are of the files that were deleted or set aside
    positions: int = 0
    skip: list[str] = []


class Chunks:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ledger_file = folder.with_name("ledger.json")
        self._parsed: dict[str, Chunk | None] = {}  # the names last listed
        self._strays: set[str] = set()

    def add(self, writer: str, games: int, positions: int, parquet: bytes) -> None:
        """Its name sorts after all that are there, whatever this host's clock says."""
        last = max((name[:19] for name in files.names(self.folder) if _NAME.fullmatch(name)), default=0)
        nanoseconds = max(time.time_ns(), int(last) + 1)
        files.write(self.folder / Chunk.of(nanoseconds, writer, games, positions).name, parquet)

    def ledger(self) -> Ledger:
        return files.read_record(self.ledger_file, Ledger)

    def listing(self) -> Listing:
        while True:
            ledger, names = self.ledger(), files.names(self.folder)
            if ledger == self.ledger():  # or the names may be partly from before a change
                break
        self._parsed = parsed = {name: self._parsed.get(name) or Chunk.named(name) for name in names}
        chunks = [chunk for name in sorted(parsed.keys() - set(ledger.skip)) if (chunk := parsed[name])]
        games = ledger.games + sum(chunk.games for chunk in chunks)
        return Listing(chunks, games, ledger.positions + sum(chunk.positions for chunk in chunks))

    def warn_of_strays(self) -> None:
        """Once for each."""
        strays = {name for name in files.names(self.folder) if not _NAME.fullmatch(name)}
        for name in sorted(strays - self._strays)[:MAX_WARNINGS]:
            log.warning(
                "%s is not used: only the files that a run has written count as its games", self.folder / name
            )
        self._strays = strays

    # The rest is for the holder of the trainer's lock.

    def hide(self, new: Sequence[Chunk]) -> None:
        """Before they are published. If `replace` does not follow, they are deleted."""
        self._commit(new)

    def replace(self, old: Sequence[Chunk], new: Sequence[Chunk] = ()) -> None:
        """The run's totals go on counting any games of `old` that `new` lacks."""
        games = sum(chunk.games for chunk in old) - sum(chunk.games for chunk in new)
        positions = sum(chunk.positions for chunk in old) - sum(chunk.positions for chunk in new)
        self._commit(old, games, positions, spare=new)
        self.finish()

    def finish(self, spare: Sequence[Chunk] = ()) -> None:
        """Delete the files that readers are skipping."""
        for name in set(self.ledger().skip) - {chunk.name for chunk in spare}:
            if _NAME.fullmatch(name):
                (self.folder / name).unlink(missing_ok=True)

    def _commit(
        self, skip: Sequence[Chunk], games: int = 0, positions: int = 0, spare: Sequence[Chunk] = ()
    ) -> None:
        self.finish(spare)
        ledger = self.ledger()
        ledger.changes, ledger.skip = ledger.changes + 1, [chunk.name for chunk in skip]
        ledger.games, ledger.positions = ledger.games + games, ledger.positions + positions
        files.write(self.ledger_file, ledger.model_dump_json().encode())

    def trim(self, max_bytes: float, spare_positions: int) -> None:
        """Delete the oldest files down to `max_bytes`, but never the newest `spare_positions`."""
        chunks = self.listing().chunks
        sizes = [(self.folder / chunk.name).stat().st_size for chunk in chunks]
        excess, doomed = sum(sizes) - max_bytes, []
        for chunk, size in zip(
            chunks[: len(chunks) - len(newest(chunks, spare_positions))], sizes, strict=False
        ):
            if excess > 0:
                doomed.append(chunk)
                excess -= size
        if doomed:
            self.replace(doomed)


def newest(chunks: list[Chunk], positions: int) -> list[Chunk]:
    """The shortest tail of `chunks` that holds `positions`, or all of them."""
    first = len(chunks)
    while first and positions > 0:
        first -= 1
        positions -= chunks[first].positions
    return chunks[first:]
