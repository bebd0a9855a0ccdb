"""Merged files of games. Each source becomes one row group, and can still be read alone by its name."""

import contextlib
from collections.abc import Generator

from playmesh.records.stored import Records
from playmesh.rules.base import Shape
from playmesh.store import files, parquet
from playmesh.store.chunks import MERGED, Chunk, Chunks

# Small files are merged when they reach any of these. A week of one machine makes about 2,000 files.
MERGE_SECONDS = 300
MAX_SOURCES = 1024
MAX_BYTES = 256 * 2**20


def due(store: Chunks, waited: float) -> list[Chunk]:
    """The small files to merge next, if there is room, and it is time `waited` seconds after the last."""
    sources, size = [], 0
    for chunk in store.listing().chunks:
        if chunk.writer != MERGED:
            sources.append(chunk)
            size += (store.folder / chunk.name).stat().st_size
            if size >= MAX_BYTES or len(sources) == MAX_SOURCES:
                break
    else:
        # The file's age counts across restarts, and `waited` even if the clock has been set back.
        if not sources or max(waited, _age(store, sources[0])) < MERGE_SECONDS:
            return []
    return sources if files.spare_bytes(store.folder) > size else []


def _age(store: Chunks, chunk: Chunk) -> float:
    return files.clock(store.folder) - (store.folder / chunk.name).stat().st_mtime


class SourceGone(Exception):
    pass


def merge(store: Chunks, sources: list[Chunk]) -> Generator[None, None, None]:
    """Yields often, and changes nothing unless it runs to the end. Raises Damaged or SourceGone."""
    games, positions = sum(s.games for s in sources), sum(s.positions for s in sources)
    merged = Chunk.of(sources[-1].nanoseconds, MERGED, games, positions)
    with files.publishing(store.folder / merged.name) as file:
        try:
            yield from parquet.concatenate([store.folder / source.name for source in sources], file)
        except FileNotFoundError:
            raise SourceGone from None
        if not set(sources) <= set(store.listing().chunks):
            raise SourceGone
        store.hide([merged])
    store.replace(sources, [merged])


def salvage(store: Chunks, chunk: Chunk, bad_part: str | None) -> list[Chunk]:
    """Write out the good parts of a damaged merged file again, hidden until they replace it."""
    saved = []
    with contextlib.suppress(files.Damaged):
        hoped_for = [part for part in parts(store, chunk) if part.name not in (chunk.name, bad_part)]
        store.hide(hoped_for)
        for part in hoped_for:
            with contextlib.suppress(files.Damaged):
                files.write(store.folder / part.name, parquet.extract(store.folder / chunk.name, part.name))
                saved.append(part)
    return saved


def parts(store: Chunks, chunk: Chunk) -> list[Chunk]:
    """The small files that `chunk` was made from, or else itself."""
    if chunk.writer != MERGED:
        return [chunk]
    path = store.folder / chunk.name
    found = [part for name in parquet.sources(path) if (part := Chunk.named(name))]
    if sum(part.games for part in found) != chunk.games:
        raise files.Damaged(path, "its sources do not add up to the games in its name")
    return found


def read(store: Chunks, part: Chunk, holder: Chunk, shape: Shape) -> tuple[Records, Chunk]:
    """A small file's games, and the file that they are in now. `holder` is where they were last seen.

    Raises FileNotFoundError if they have been deleted.
    """
    try:
        return parquet.read(store.folder / holder.name, shape, None if holder == part else part.name), holder
    except FileNotFoundError:
        for chunk in store.listing().chunks if holder == part else ():
            if (
                chunk.writer == MERGED
                and chunk.nanoseconds >= part.nanoseconds
                and part in parts(store, chunk)
            ):
                return read(store, part, chunk, shape)
        raise
