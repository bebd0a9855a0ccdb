"""`dataset` and `load_network`. They import torch only when they are called, since a player has none."""

import os
from typing import TYPE_CHECKING

from playmesh.options import check_argument, check_path

if TYPE_CHECKING:
    from torch import nn

    from playmesh.studies.positions import Positions


def dataset(run_dir: str | os.PathLike[str], positions: int = 1_000_000) -> "Positions":
    """The newest `positions` that self-play searched, oldest first."""
    from playmesh.studies.positions import of_run

    return of_run(check_path("run_dir", run_dir), check_argument("positions", positions, int, ge=1))


def load_network(run_dir: str | os.PathLike[str], version: str | int = "latest") -> "nn.Module":
    """On the CPU, in evaluation mode. `run_dir` may be an export."""
    from playmesh.studies import network

    return network.load(check_path("run_dir", run_dir), str(version))
