"""What a run's other files remember, for when its checkpoints or models are missing or out of date."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import torch
from onnx import numpy_helper
from pydantic import BaseModel

from playmesh.errors import PlaymeshError
from playmesh.models.local import SIZE
from playmesh.rules.base import Game
from playmesh.store import files, merging, standings
from playmesh.store.run import RunDirectory

# In a published model's metadata: the steps behind it, and those of the newest checkpoint at the time.
STEPS, CHECKPOINT = "steps", "checkpoint"


class Published(NamedTuple):
    version: int
    weights: dict[str, Any]  # by torch's names; the export leaves out those that play no part
    steps: int | None  # None for a model of the first release
    checkpoint: int | None
    size: dict[str, int]
    metadata: dict[str, str]


class Numbering(BaseModel):
    """versions.json, which outlasts models/."""

    newest: int = 0


def read_model(run: RunDirectory, game: Game, version: int) -> Published | None:
    return read_file(run.models.file(game.name, version), version)


def read_file(path: Path, version: int = 0) -> Published | None:
    """None if the file is damaged."""
    try:
        model = onnx.load(path, load_external_data=False)
        weights = {t.name: torch.from_numpy(numpy_helper.to_array(t).copy()) for t in model.graph.initializer}
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        steps, checkpoint = (int(metadata[key]) if key in metadata else None for key in (STEPS, CHECKPOINT))
        size = dict(json.loads(metadata.get(SIZE, "{}")))
    except Exception:  # there are many kinds for a damaged file
        return None
    if not weights or any(weight.isnan().any() for weight in weights.values()):
        return None
    return Published(version, weights, steps, checkpoint, size, metadata)


def newest_model(run: RunDirectory, game: Game) -> Published | None:
    found = (read_model(run, game, version) for version in reversed(run.models.usable_versions(game.name)))
    return next(filter(None, found), None)


def is_ahead(model: Published, checkpoint: Mapping[str, Any] | None) -> bool:
    """Whether a later checkpoint has been lost. It is usual for a model to be a few steps ahead."""
    return checkpoint is None or (model.checkpoint or 0) > checkpoint["steps"]


def last_version(run: RunDirectory, game: Game) -> int:
    """The highest number that the run has given out, by any record of it. It is never given out again."""
    numbers = [0, *run.models.versions(game.name)]
    with contextlib.suppress(files.Damaged):
        numbers.append(files.read_record(run.numbering_file, Numbering).newest)
    with contextlib.suppress(files.Damaged):
        table = standings.read(run)
        numbers += [*table.versions_in_use(), *(trial.version for trial in table.trials)]
    return max(numbers)


def last_version_played(run: RunDirectory, game: Game) -> int:
    """For a run with neither models/ nor versions.json."""
    with contextlib.suppress(PlaymeshError, OSError, IndexError):
        chunk = run.chunks.listing().chunks[-1]
        records = merging.read(run.chunks, merging.parts(run.chunks, chunk)[-1], chunk, game.shape)[0]
        return int(records.version.max(initial=0))
    return 0


def note_version(run: RunDirectory, version: int) -> None:
    files.write(run.numbering_file, Numbering(newest=version).model_dump_json().encode(), durable=False)
