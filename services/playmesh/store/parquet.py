"""Game records as Parquet: one row per game."""

import contextlib
import errno
import io
import json
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from playmesh.records.stored import Records
from playmesh.rules.base import Array, Shape
from playmesh.rules.legal_moves import NO_ACTION
from playmesh.store import migrations
from playmesh.store.files import Damaged

SOURCES = b"playmesh.sources"  # the key of a merged file's list of names, one for each row group
_OPTIONS = {"compression": "zstd", "write_statistics": False, "write_page_checksum": True}


def to_bytes(batches: Sequence[Records]) -> bytes:
    return _file_of(pa.concat_tables(map(_table, batches)).combine_chunks())


def _file_of(table: Any) -> bytes:
    file = io.BytesIO()
    pq.write_table(table, file, **_OPTIONS)
    return file.getvalue()


def concatenate(paths: Sequence[Path], file: BinaryIO) -> Iterator[None]:
    """Holds one source in memory at a time, and yields after each."""
    schemas = []
    for path in paths:
        with _opened(path) as source:
            schemas.append(migrations.games(source.schema_arrow.empty_table()).schema)
        yield
    schema = statistics.mode(schemas)
    with pq.ParquetWriter(file, schema, **_OPTIONS) as writer:
        for path in paths:
            with _opened(path) as source:
                table = migrations.games(source.read(use_threads=False))
                if not len(table) or not table.schema.equals(schema):
                    raise ValueError("its columns are not those of the files beside it")
            writer.write_table(table, row_group_size=len(table))
            yield
        writer.add_key_value_metadata({SOURCES: json.dumps([path.name for path in paths])})


@contextlib.contextmanager
def _opened(path: Path, source: str | None = None) -> Iterator[Any]:
    """Whatever goes wrong inside is damage, unless the system says that the fault is not in the bytes."""
    try:
        with path.open("rb") as file:
            yield pq.ParquetFile(file, page_checksum_verification=True)
    except (OSError, ValueError, TypeError, AttributeError, LookupError, pa.ArrowException) as error:
        number = getattr(error, "errno", None)
        if number == errno.ESTALE:  # deleted by another host
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", str(path)) from None
        if number not in (None, errno.EIO, errno.EINVAL) or isinstance(error, MemoryError):
            raise
        raise Damaged(path, f"{' '.join(str(error).split()):.200}", source) from None


def _sources(file: Any) -> list[str]:
    return [str(name) for name in json.loads(file.metadata.metadata[SOURCES])]


def sources(path: Path) -> list[str]:
    with _opened(path) as file:
        return _sources(file)


def _table(records: Records) -> Any:
    played = records.actions != NO_ACTION
    seated = np.arange(records.scores.shape[1]) < records.players[:, None]
    listed = (records.moves != NO_ACTION) & (records.policy != 0)
    per_decision = {
        "turn": np.nonzero(records.searched)[1].astype(np.int16),
        "moves": _lists(records.moves[listed], listed),
        "policy": _lists(records.policy[listed], listed),
        "value": pa.FixedSizeListArray.from_arrays(records.value.ravel(), records.value.shape[1]),
        "weight": records.weight,
        "model_version": records.version,
    }
    return pa.table(
        {
            "id": records.ids,
            "setup": records.setups,
            "actions": _lists(records.actions[played], played),
            "scores": _lists(records.scores[seated], seated),
            **{name: _lists(flat, records.searched) for name, flat in per_decision.items()},
            "resigned": records.resigned,
        }
    )


def _lists(flat: Any, present: Array) -> Any:
    """One list per row of `present`, as long as the row has true elements."""
    offsets = np.concatenate([[0], present.sum(axis=1).cumsum()]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, flat)


def extract(path: Path, source: str) -> bytes:
    """One of a merged file's sources, as a file again."""
    with _opened(path) as file:
        table = file.read_row_group(_sources(file).index(source), use_threads=False)
        return _file_of(table.replace_schema_metadata())


def read(path: Path, shape: Shape, source: str | None = None) -> Records:
    """A whole file, or what one source gave to a merged one."""
    with _opened(path, source) as file:
        groups = range(file.num_row_groups) if source is None else [_sources(file).index(source)]
        return _records(file.read_row_groups(groups, use_threads=False), shape)


def from_bytes(data: bytes, shape: Shape) -> Records:
    return _records(pq.ParquetFile(io.BytesIO(data)).read(use_threads=False), shape)


def _records(table: Any, shape: Shape) -> Records:
    table.validate(full=True)
    table = migrations.games(table)
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    actions = _padded(columns["actions"], NO_ACTION)
    searched = np.zeros(actions.shape, bool)
    searched[np.arange(len(table)).repeat(_lengths(columns["turn"])), _flat(columns["turn"])] = True
    decisions = searched.sum()
    records = Records(
        ids=columns["id"].to_pylist(),
        setups=columns["setup"].to_pylist(),
        players=_lengths(columns["scores"]),
        actions=actions,
        scores=_padded(columns["scores"], 0, shape.seats),
        searched=searched,
        moves=_padded(columns["moves"].flatten(), NO_ACTION),
        policy=_padded(columns["policy"].flatten(), 0),
        value=_flat(columns["value"].flatten()).reshape(decisions, shape.seats),
        weight=_flat(columns["weight"]).reshape(decisions),
        version=_flat(columns["model_version"]).reshape(decisions),
        resigned=np.asarray(columns["resigned"]),
    )
    if (
        [records.moves.dtype.name, records.policy.dtype.name] != ["int16", "float16"]
        or records.resigned.dtype != np.int8
        or records.moves.shape != records.policy.shape
        or len(records.moves) != decisions
        or records.moves.max(initial=0) >= shape.actions
        or (records.resigned >= shape.seats).any()
    ):
        raise ValueError("its policies do not fit this game")
    # Replay checks the actions. A decision beside none would reach the kernels as an unset state.
    if actions.dtype != np.int16 or (_flat(columns["actions"]) < 0).any() or (actions[searched] < 0).any():
        raise ValueError("its decisions do not fit its actions")
    if not all(np.isfinite(part).all() for part in (records.policy, records.value, records.weight)):
        raise ValueError("it holds numbers that are not finite")
    if not all(isinstance(text, str) for text in (*records.ids, *records.setups)):
        raise ValueError("a game has no id or no setup")
    return records


class Outlines(NamedTuple):
    """What a list of n games shows."""

    lengths: Array  # int [n]
    scores: list[list[float]]
    versions: Array  # int [n, 2]: the first and the last that played; 0 if no move was searched


def outlines(path: Path, which: Callable[[list[str]], Iterable[int]]) -> Iterator[tuple[str, Outlines]]:
    """Of the file's sources, which `which` picks from their names. It reads few columns, and so is quick."""
    with _opened(path) as file:
        names = _sources(file) if SOURCES in (file.metadata.metadata or {}) else [path.name]
        for group in which(names):
            groups = [group] if len(names) > 1 else range(file.num_row_groups)
            table = file.read_row_groups(groups, ["actions", "scores", "model_version"], use_threads=False)
            versions = table["model_version"].combine_chunks()
            counts, flat = _lengths(versions), np.append(_flat(versions), 0)
            ends = np.stack([counts.cumsum() - counts, counts.cumsum() - 1], axis=1)
            lengths = _lengths(table["actions"].combine_chunks())
            yield (
                names[group],
                Outlines(lengths, table["scores"].to_pylist(), flat[ends] * (counts > 0)[:, None]),
            )


def _flat(lists: Any) -> Array:
    return np.asarray(lists.flatten())


def _lengths(lists: Any) -> Array:
    return np.diff(np.asarray(lists.offsets))


def _padded(lists: Any, padding: int, width: int | None = None) -> Array:
    flat, lengths = _flat(lists), _lengths(lists)
    present = np.arange(width or lengths.max(initial=1)) < lengths[:, None]
    padded = np.full(present.shape, padding, flat.dtype)
    padded[present] = flat
    return padded
