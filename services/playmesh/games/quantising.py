"""Features as bytes."""

from typing import NamedTuple, Self

import numpy as np

from playmesh.games.base import ONE, Array
from playmesh.games.units import FeatureUnits
from playmesh.jit import kernel

KNEE, PER_DOUBLING = np.float32(128), np.float32(8)


class Quantiser(NamedTuple):
    """The arrays are empty if the features are taken as they are."""

    sources: Array  # int64 [bytes]
    offsets: Array  # float32 [bytes]
    scales: Array  # float32 [bytes]
    floors: (
        Array  # float32 [bytes]: below which a feature is lost, since no other byte takes its negative part
    )
    soft: Array  # bool [bytes]

    @classmethod
    def of(cls, units: FeatureUnits | None) -> Self:
        units = units or FeatureUnits(sources=[], offsets=[], scales=[], soft=[], view=0, planes=0)
        places = np.array(units.sources, np.int64)
        floors = np.where(np.bincount(places)[places] > 1, -np.inf, 0)
        offsets, scales, floors = (
            np.array(part, np.float32) for part in (units.offsets, units.scales, floors)
        )
        return cls(places, offsets, ONE * scales, floors, np.array(units.soft, bool))


@kernel
def quantise(
    features: Array, row: Array, sources: Array, offsets: Array, scales: Array, floors: Array, soft: Array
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
            if soft[at] and level > KNEE:
                level = np.rint(KNEE + PER_DOUBLING * np.log2(level / KNEE))
            fits &= (level >= floors[at]) & (level <= most)
            row[at] = np.int32(min(max(level, zero), most))
    return fits


@kernel
def quantise_all(
    features: Array, rows: Array, sources: Array, offsets: Array, scales: Array, floors: Array, soft: Array
) -> bool:
    fits = True
    for index in range(len(rows)):
        fits &= quantise(features[index], rows[index], sources, offsets, scales, floors, soft)
    return fits
