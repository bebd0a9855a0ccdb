"""Files that cannot be read go to damaged/, where nothing looks at them and nothing deletes them."""

import contextlib
import logging
import os
import time
from pathlib import Path

from playmesh.store import files, history, standings
from playmesh.store.chunks import Chunk
from playmesh.store.files import Damaged
from playmesh.store.run import RunDirectory

log = logging.getLogger(__name__)


def set_aside(run: RunDirectory, damage: Damaged) -> None:
    """A file of games may be set aside only by the holder of the trainer's lock."""
    path, place = damage.path, _free_place(run, damage.path)
    with files.writing_errors(place), contextlib.suppress(FileNotFoundError):  # another service was quicker
        place.parent.mkdir(exist_ok=True)
        if path.parent == run.chunks.folder and (chunk := Chunk.named(path.name)):
            from playmesh.store import merging  # only the trainer gets here, and it has pyarrow loaded

            saved = merging.salvage(run.chunks, chunk, damage.part)
            os.link(path, place)  # it must leave games/ in the same step as the ledger takes over its count
            run.chunks.replace([chunk], saved)
        else:
            os.rename(path, place)
        log.warning("%s. It is set aside as %s", damage, place)


def _free_place(run: RunDirectory, path: Path) -> Path:
    place = run.path / "damaged" / path.name
    return place.with_name(f"{path.name}.{time.time_ns()}") if place.exists() else place


def set_aside_records(run: RunDirectory) -> None:
    """Of the small files that a run can do without, those that are damaged."""
    for read in (
        run.chunks.ledger,
        lambda: history.read(run),
        lambda: standings.read(run),
        lambda: files.read_json(run.fingerprint_file),
        lambda: files.read_json(run.summary_file),
    ):
        try:
            read()
        except Damaged as damage:
            set_aside(run, damage)
