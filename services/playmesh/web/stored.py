"""Self-play's games, newest first. A game's key is its small file's name, and its row there."""

import bisect
import contextlib
import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from playmesh.errors import InputError
from playmesh.records.stored import Records
from playmesh.rules.base import Shape
from playmesh.store import merging, parquet
from playmesh.store.chunks import MERGED, Chunk, Chunks
from playmesh.store.files import Damaged
from playmesh.web.asked import GameFilter

PAGE_GAMES, PAGE_SECONDS = 50, 0.4  # a page ends at either, and says where the next begins
LAG = 8  # versions by which a file may be behind an earlier one, since several processes write them


def _place(key: str) -> tuple[Chunk, int]:
    name, _, row = key.rpartition("~")
    part = Chunk.named(f"{name}.parquet")
    if not (part and part.writer != MERGED and row.isdecimal() and len(row) < 10 and int(row) < part.games):
        raise InputError(f"{key!r:.80} is not a game's key")
    return part, int(row)


def _key(name: str, row: int) -> str:
    return f"{name.removesuffix('.parquet')}~{row}"


def read(store: Chunks, key: str, shape: Shape) -> Records:
    part, row = _place(key)
    try:
        return merging.read(store, part, part, shape)[0].one(row)
    except FileNotFoundError:
        raise InputError("that game is no longer stored") from None


def _winner(scores: Sequence[float]) -> int | str:
    return "tie" if scores.count(best := max(scores)) > 1 else scores.index(best)


def _is_later(store: Chunks, chunk: Chunk, group: int, version: int) -> bool:
    """Whether that source's games, and so those of all later ones, ended after the version."""
    with contextlib.suppress(FileNotFoundError, Damaged):
        for _, found in parquet.outlines(store.folder / chunk.name, lambda _names: [group]):
            ends = found.versions[:, 1]
            return bool(ends.any() and ends[ends > 0].min() > version + LAG)
    return False


def _newest_first(store: Chunks, wanted: GameFilter) -> Iterator[tuple[str, parquet.Outlines]]:
    chunks, version = store.listing().chunks, wanted.version
    last = _place(wanted.before)[0] if wanted.before else None

    def groups(chunk: Chunk, names: list[str]) -> range:
        count = bisect.bisect(names, last.name) if last else len(names)
        if version is not None and chunk == chunks[-1]:
            count = bisect.bisect(range(count), False, key=lambda at: _is_later(store, chunk, at, version))
        return range(count)[::-1]

    if last:  # a merged file has the time of its newest source
        chunks = chunks[
            : bisect.bisect_left(chunks, last.nanoseconds, key=lambda chunk: chunk.nanoseconds) + 1
        ]
    if version is not None:
        chunks = chunks[: bisect.bisect(chunks, False, key=lambda chunk: _is_later(store, chunk, 0, version))]
    for chunk in reversed(chunks):
        with contextlib.suppress(Damaged):  # which the trainer sets aside
            yield from parquet.outlines(store.folder / chunk.name, functools.partial(groups, chunk))


def page(store: Chunks, wanted: GameFilter) -> dict[str, Any]:
    try:
        return _page(store, wanted)
    except FileNotFoundError:  # it has just been merged
        return _page(store, wanted)


def _page(store: Chunks, wanted: GameFilter) -> dict[str, Any]:
    games, deadline, seats = list[dict[str, Any]](), time.monotonic() + PAGE_SECONDS, 0
    part, first_row = _place(wanted.before) if wanted.before else (None, 0)
    for name, (lengths, scores, versions) in _newest_first(store, wanted):
        rows, seats = (
            np.arange(first_row if part and name == part.name else len(lengths)),
            max(seats, *map(len, scores)),
        )
        if wanted.version is not None:
            rows = rows[versions[rows, 1] <= wanted.version]
        for row in rows[::-1].tolist():
            if wanted.result in (None, winner := _winner(scores[row])):
                facts = {
                    "moves": int(lengths[row]),
                    "scores": scores[row],
                    "versions": versions[row].tolist(),
                }
                games.append({"key": _key(name, row), "winner": winner, **facts})
            if len(games) == PAGE_GAMES:
                return {"games": games, "seats": seats, "next": _key(name, row)}
        if time.monotonic() > deadline and _key(name, 0) != wanted.before:
            return {"games": games, "seats": seats, "next": _key(name, 0)}
    return {"games": games, "seats": seats, "next": None}
