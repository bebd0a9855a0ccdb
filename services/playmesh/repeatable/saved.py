"""All that a repeatable run carries from one turn to the next: turn.npz."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from playmesh.errors import InputError
from playmesh.rules.base import Array
from playmesh.store import files
from playmesh.store.run import LEAVING

STATE = "state"


def write(path: Path, state: dict[str, Any], window: dict[str, Array]) -> None:
    torch.save(state, data := io.BytesIO())
    with files.publishing(path) as file:
        np.savez(file, allow_pickle=False, **window, **{STATE: np.frombuffer(data.getbuffer(), np.uint8)})


def read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """It runs no code from the file."""
    try:
        with np.load(path) as arrays:
            window = dict(arrays)
        return torch.load(io.BytesIO(window.pop(STATE)), weights_only=True), window
    except (ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile):
        raise InputError(f"{path} is damaged; {LEAVING}") from None
