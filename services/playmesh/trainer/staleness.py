"""How far the networks that played the newest games lag behind the one in training."""

from collections import deque

import numpy as np
from cachetools import FIFOCache

from playmesh.rules.base import Array

MOST_VERSIONS, MOST_FILES = 4096, 32  # that are remembered; that the figures cover


class Staleness:
    """In steps, from a version's publication until a move that it made can first be trained on."""

    def __init__(self) -> None:
        self._steps_of = FIFOCache[int, int](MOST_VERSIONS)
        self._files = deque[tuple[int, int, int]](maxlen=MOST_FILES)  # moves; their sum; their most

    def note_version(self, version: int, steps: int) -> None:
        self._steps_of[version] = steps

    def note_moves(self, versions: Array, steps: int) -> None:
        """Those of versions from before this start are left out."""
        found = zip(*(part.tolist() for part in np.unique(versions, return_counts=True)), strict=True)
        ages = [
            (steps - then, n) for version, n in found if (then := self._steps_of.get(version)) is not None
        ]
        if ages:
            self._files.append((sum(n for _, n in ages), sum(age * n for age, n in ages), max(ages)[0]))

    def figures(self) -> dict[str, float]:
        if not (files := self._files.copy()):
            return {}
        moves, sums, most = zip(*files, strict=True)
        return {"mean": sum(sums) / sum(moves), "max": max(most)}
