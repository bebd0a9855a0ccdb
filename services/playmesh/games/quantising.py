"""Features as bytes."""

from typing import NamedTuple, Self

import numpy as np

from playmesh.games.base import ONE, Array
from playmesh.games.units import FeatureUnits
from playmesh.jit import kernel


class Quantiser(NamedTuple):
    """The arrays are empty if the features are taken as they are."""

    sources: Array  # int64 [bytes]
    offsets: Array  # float32 [bytes]
    scales: Array  # float32 [bytes]
    floors: (
        Array  # float32 [bytes]: below which a feature is lost, since no other byte takes its negative part
    )

    @classmethod
    def of(cls, units: FeatureUnits | None) -> Self:
        sources, offsets, scales = (units.sources, units.offsets, units.scales) if units else ([], [], [])
        places = np.array(sources, np.int64)
        floors = np.where(np.bincount(places)[places] > 1, -np.inf, 0)
        return cls(places, np.float32(offsets), ONE * np.float32(scales), floors.astype(np.float32))  # type: ignore[arg-type]


@kernel
def quantise(
    features: Array, row: Array, sources: Array, offsets: Array, scales: Array, floors: Array
) -> bool:
    """Whether every feature fits."""
    fits, zero, most = True, np.float32(0), np.float32(255)
    if len(sources) == 0:
        for at in range(len(row)):
            level = np.rint(features[at] * np.float32(ONE))
            fits &= (level >= zero) & (level <= most)
            row[at] = np.int32(min(max(level, zero), most))
    else:
        for at in range(len(row)):
            level = np.rint((features[sources[at]] - offsets[at]) * scales[at])
            fits &= (level >= floors[at]) & (level <= most)
            row[at] = np.int32(min(max(level, zero), most))
    return fits


@kernel
def quantise_all(
    features: Array, rows: Array, sources: Array, offsets: Array, scales: Array, floors: Array
) -> bool:
    fits = True
    for index in range(len(rows)):
        fits &= quantise(features[index], rows[index], sources, offsets, scales, floors)
    return fits
