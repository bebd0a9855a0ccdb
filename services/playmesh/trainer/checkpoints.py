"""The trainer's saved state: checkpoints/<steps>.pt."""

import contextlib
import errno
import io
import json
import math
import re
import zipfile
from pathlib import Path
from typing import Any

import torch

from playmesh.store import files, migrations
from playmesh.store.files import Damaged

KEEP_NEWEST = 3
GROWN, BEFORE_GROWTH = "grown.pt", "before-growth.pt"
KEYS = {"network", "average", "optimiser", "momenta", "steps", "positions", "owed", "built_for"}


def _paths(folder: Path) -> list[Path]:
    """Oldest first."""
    return [folder / name for name in sorted(files.names(folder)) if re.fullmatch(r"[0-9]{12}\.pt", name)]


def save(folder: Path, state: dict[str, Any]) -> None:
    file = io.BytesIO()
    torch.save(state, file)
    files.write(folder / f"{state['steps']:012}.pt", file.getvalue())
    paths = {int(path.stem): path for path in _paths(folder)}
    for steps in paths.keys() - worth_keeping([*paths]):
        paths[steps].unlink(missing_ok=True)


def worth_keeping(steps: list[int]) -> set[int]:
    """The newest three, then about two for each doubling of age. `steps` are in order."""
    oldest: dict[tuple[int, int], int] = {}  # in each stretch; they join in pairs as they age
    for each in steps:
        shift = max((steps[-1] - each).bit_length() - 2, 0)
        oldest.setdefault((shift, each >> shift), each)
    return {*oldest.values(), *steps[-KEEP_NEWEST:]}


def save_grown(folder: Path, state: dict[str, Any], network: str) -> None:
    """Of a network that the run's settings do not yet name. `network` describes it."""
    file = io.BytesIO()
    torch.save({**state, "network_settings": network}, file)
    files.write(folder / GROWN, file.getvalue())


def settle_growth(folder: Path, network: str) -> None:
    """Makes a grown checkpoint the only one, if it is for the run's `network`; and otherwise drops it."""
    if not (grown := folder / GROWN).exists():
        return
    with contextlib.suppress(Damaged):
        if json.loads((state := _load(grown))["network_settings"]) == json.loads(network):
            for path in _paths(folder):  # the newest is left
                path.replace(folder / BEFORE_GROWTH)
            grown.rename(folder / f"{state['steps']:012}.pt")
    grown.unlink(missing_ok=True)


def load_newest(folder: Path, most_steps: float = math.inf) -> tuple[dict[str, Any] | None, list[Damaged]]:
    """The newest that is whole, if any is, and what is wrong with the newer ones."""
    damaged: list[Damaged] = []
    for path in reversed([path for path in _paths(folder) if int(path.stem) <= most_steps]):
        try:
            return _load(path), damaged
        except Damaged as damage:
            damaged.append(damage)
    return None, damaged


def _load(path: Path) -> dict[str, Any]:
    try:
        file = io.BytesIO(path.read_bytes())
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        raise Damaged(path, error.strerror) from None
    try:
        whole = zipfile.ZipFile(file).testzip() is None  # torch writes checksums, but does not read them
        file.seek(0)
        # `weights_only` runs no code from the file.
        state = dict(torch.load(file, map_location="cpu", weights_only=True)) if whole else {}
        weights = [*state["network"].values(), *state["average"].values()] if whole else []
    except MemoryError:
        raise
    except Exception as error:  # there are many kinds for a damaged file
        raise Damaged(path, f"it is not a checkpoint of plain tensors ({type(error).__name__})") from None
    if not state.keys() >= KEYS:
        raise Damaged(path, "a part is missing, or does not match its checksum")
    if any(isinstance(weight, torch.Tensor) and weight.isnan().any() for weight in weights):
        raise Damaged(path, "some weights are NaN")
    return migrations.checkpoint(state)
