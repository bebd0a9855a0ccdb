"""The trainer's saved state: checkpoints/<steps>.pt."""

import io
import logging
import re
from pathlib import Path
from typing import Any

import torch

from playmesh.errors import PlaymeshError
from playmesh.store import files

log = logging.getLogger(__name__)

KEEP = 3


def _paths(folder: Path) -> list[Path]:
    """Oldest first."""
    return [folder / name for name in sorted(files.names(folder)) if re.fullmatch(r"[0-9]{12}\.pt", name)]


def save(folder: Path, state: dict[str, Any]) -> None:
    file = io.BytesIO()
    torch.save(state, file)
    files.write(folder / f"{state['steps']:012}.pt", file.getvalue())
    for path in _paths(folder)[:-KEEP]:
        path.unlink(missing_ok=True)


def load_newest(folder: Path) -> dict[str, Any] | None:
    """The newest that can be read, or None if there is none at all. No code in the file is run."""
    paths = _paths(folder)
    for path in reversed(paths):
        try:
            return dict(torch.load(path, map_location="cpu", weights_only=True))
        except Exception as error:  # torch raises many kinds for a damaged file
            log.warning("skipping the damaged checkpoint %s (%s)", path, type(error).__name__)
    if paths:
        raise PlaymeshError(f"no checkpoint in {folder} can be read; remove them to train from fresh weights")
    return None
