"""Game records as Parquet: one row per game."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from playmesh.errors import InputError
from playmesh.games.base import Array, Shape
from playmesh.games.records import NO_ACTION, Records


def to_bytes(batches: Sequence[Records]) -> bytes:
    table = pa.concat_tables(map(_table, batches)).combine_chunks()
    file = io.BytesIO()
    pq.write_table(table, file, compression="zstd", write_statistics=False, write_page_checksum=True)
    return file.getvalue()


def _table(records: Records) -> Any:
    played = records.actions != NO_ACTION
    seated = np.arange(records.scores.shape[1]) < records.players[:, None]
    per_decision = {
        "turn": np.nonzero(records.searched)[1].astype(np.int16),
        "policy": pa.FixedSizeListArray.from_arrays(records.policy.ravel(), records.policy.shape[1]),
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
        }
    )


def _lists(flat: Any, present: Array) -> Any:
    """One list per row of `present`, as long as the row has true elements."""
    offsets = np.concatenate([[0], present.sum(axis=1).cumsum()]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, flat)


def read(path: Path, shape: Shape) -> Records:
    try:
        with path.open("rb") as file:
            table = pq.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)
        columns = {name: table[name].combine_chunks() for name in table.column_names}
        actions = _padded(columns["actions"], NO_ACTION)
        searched = np.zeros(actions.shape, bool)
        searched[np.arange(len(table)).repeat(_lengths(columns["turn"])), _flat(columns["turn"])] = True
        decisions = searched.sum()
        return Records(
            ids=columns["id"].to_pylist(),
            setups=columns["setup"].to_pylist(),
            players=_lengths(columns["scores"]),
            actions=actions,
            scores=_padded(columns["scores"], 0, shape.seats),
            searched=searched,
            policy=_flat(columns["policy"].flatten()).reshape(decisions, shape.actions),
            value=_flat(columns["value"].flatten()).reshape(decisions, shape.seats),
            weight=_flat(columns["weight"]).reshape(decisions),
            version=_flat(columns["model_version"]).reshape(decisions),
        )
    except FileNotFoundError:
        raise
    except (OSError, ValueError, LookupError, pa.ArrowException) as error:
        raise InputError(f"not a readable file of games: {error}") from None


def _flat(lists: Any) -> Array:
    return np.asarray(lists.flatten())


def _lengths(lists: Any) -> Array:
    return np.diff(np.asarray(lists.offsets))


def _padded(lists: Any, padding: int, width: int | None = None) -> Array:
    flat, lengths = _flat(lists), _lengths(lists)
    present = np.arange(width or lengths.max()) < lengths[:, None]
    padded = np.full(present.shape, padding, flat.dtype)
    padded[present] = flat
    return padded
