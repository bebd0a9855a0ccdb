"""The files in games/. Their names carry their counts, so totals need no file opened."""

import re
import time
from pathlib import Path
from typing import Any, NamedTuple

from playmesh.store import files

_NAME = re.compile(r"[0-9]{19}-[0-9a-f]+-([0-9]+)g-([0-9]+)p\.parquet")


class Chunk(NamedTuple):
    name: str  # sorts by the time of writing
    games: int
    positions: int  # decisions to train on


class Listing(NamedTuple):
    chunks: list[Chunk]  # oldest first
    games: int  # in the whole run, deleted ones included
    positions: int


class Chunks:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._deleted_file = folder.with_name("deleted-games.json")

    def add(self, writer: str, games: int, positions: int, parquet: bytes) -> None:
        files.write(self.folder / f"{time.time_ns():019}-{writer}-{games}g-{positions}p.parquet", parquet)

    def listing(self) -> Listing:
        names, deleted = set(files.names(self.folder)), self._deleted()
        matches = map(_NAME.fullmatch, sorted(names - set(deleted["last"])))
        chunks = [Chunk(match[0], int(match[1]), int(match[2])) for match in matches if match]
        games = deleted["games"] + sum(chunk.games for chunk in chunks)
        return Listing(chunks, games, deleted["positions"] + sum(chunk.positions for chunk in chunks))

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
        if not doomed:
            return
        deleted = self._deleted()
        self._unlink(deleted["last"])
        # The totals go first and name the files, so that a kill in between counts nothing twice.
        deleted["games"] += sum(chunk.games for chunk in doomed)
        deleted["positions"] += sum(chunk.positions for chunk in doomed)
        deleted["last"] = [chunk.name for chunk in doomed]
        files.write_json(self._deleted_file, deleted)
        self._unlink(deleted["last"])

    def _deleted(self) -> Any:
        return files.read_json(self._deleted_file) or {"games": 0, "positions": 0, "last": []}

    def _unlink(self, names: list[str]) -> None:
        for name in filter(_NAME.fullmatch, names):
            (self.folder / name).unlink(missing_ok=True)


def newest(chunks: list[Chunk], positions: int) -> list[Chunk]:
    """The shortest tail of `chunks` that holds `positions`, or all of them."""
    first = len(chunks)
    while first and positions > 0:
        first -= 1
        positions -= chunks[first].positions
    return chunks[first:]
