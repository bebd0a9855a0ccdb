"""The kernel by which an adapter writes features as bytes, following a table from `encoding`."""

import math
from typing import Literal, NamedTuple

import numpy as np

from playmesh.jit import kernel
from playmesh.rules.base import ONE, Array

# What is finer than a 16th goes into digits, a byte each. A network reads them as numbers, and they are
# mostly noise to it, so the base is small: in base 32 they drown the features, and learning is far slower.
DIGIT_BITS, DIGITS = 2, 5
BASE, FINE = 1 << DIGIT_BITS, 1 << DIGITS * DIGIT_BITS  # as fine as float16

# A feature's bytes: its positive part; and its negative part; and its digits and a range.
Width = Literal[1, 2, 8]
WIDE: Width = 8
SPILL_BYTES = 2 * DIGITS  # for what the features of a view, or the hidden ones, do not hold in their own
LINEAR = 240  # the last byte that is in 16ths; each one after it is a doubling
VECTOR = 16  # features, from which a call of the vectorised loop pays
EXACT = 2.0**-13  # the relative error that counts as none

# A run of features that are written alike. A feature's further bytes are `count` apart, from `extra` on.
SEGMENT = np.dtype(
    [(name, np.int64) for name in ("source", "count", "width", "target", "extra", "spill")]
    + [("offset", np.float64), ("scale", np.float64)]
)
LATER, NO_ROOM = -1, -2  # as a `spill`: a later segment ends this part of the row; it has no such bytes
KNEE, PER_DOUBLING = np.float32(128), np.float32(8)  # of format 2's soft bytes
FORMAT_2_BYTE = np.dtype(
    [("source", np.int64), ("offset", "f4"), ("scale", "f4"), ("soft", bool)], align=True
)


class Quantiser(NamedTuple):
    """With neither table, each feature is rounded to 16ths, as in format 1."""

    segments: Array = np.empty(0, SEGMENT)  # a layout's
    bytes: Array = np.empty(0, FORMAT_2_BYTE)  # format 2's


@kernel
def quantise(features: Array, row: Array, segments: Array, bytes_: Array) -> bool:
    """False if a feature is not finite, or needs spill bytes that the row lacks."""
    if len(segments) == 0:
        return _rounded(features, row, bytes_)
    fits, spilt = True, 0
    for index in range(len(segments)):
        segment = segments[index]
        is_byte = segment.width == 1 and segment.offset == 0
        is_plain = is_byte and segment.scale == 1
        if not (is_plain and segment.count >= VECTOR and _as_they_are(features, row, segment)):
            for at in range(segment.count):
                feature = np.float64(np.float32(features[segment.source + at]))
                size = feature * segment.scale * ONE
                byte = np.rint(size)
                if is_byte and 0 <= size <= LINEAR and abs(size - byte) <= EXACT * size:
                    row[segment.target + at] = np.int32(byte)  # as `_write` would, at a tenth of the cost
                elif not math.isfinite(feature):
                    fits = False
                elif not _write(feature, row, segment, at):
                    # The factor is odd, so each value of one feature gives another sum.
                    spilt += _key(feature) * (81006 * (segment.source + at) + 1)
        if segment.spill >= 0:
            for digit in range(SPILL_BYTES):
                row[segment.spill + digit] = spilt >> DIGIT_BITS * digit & BASE - 1
            spilt = 0
        elif segment.spill != LATER:
            fits &= spilt == 0
    return fits


@kernel
def _as_they_are(features: Array, row: Array, segment: Array) -> bool:
    """The usual case, in a form that is vectorised: an unsigned index cannot count from the end."""
    source, target = np.uint64(segment["source"]), np.uint64(segment["target"])
    if features.itemsize == 1:
        seen = np.uint8(0)
        for at in range(np.uint64(segment["count"])):
            byte = np.uint8(features[source + at])
            row[target + at], seen = byte * ONE, np.uint8(seen | byte)
        return bool(seen <= LINEAR // ONE)
    misfits = np.int32(0)
    for at in range(np.uint64(segment["count"])):
        level = np.float32(features[source + at]) * np.float32(ONE)
        fits = (level >= 0) & (level <= LINEAR) & (level == np.rint(level))
        row[target + at], misfits = np.int32(level if fits else np.float32(0)), np.int32(misfits | (not fits))
    return not misfits


@kernel
def _write(feature: float, row: Array, segment: Array, at: int) -> bool:
    """Whether the feature's own bytes tell it from every other value."""
    width, count, extra = segment["width"], segment["count"], segment["extra"] + at
    shifted = feature - segment["offset"]
    size, is_negative = abs(shifted) * segment["scale"] * ONE, shifted < 0
    if width == WIDE:
        coarse, fine, beyond = _digits(size)
        for digit in range(DIGITS):
            row[extra + (DIGITS - digit) * count] = fine >> DIGIT_BITS * digit & BASE - 1
        row[extra + (DIGITS + 1) * count] = min(2 * beyond - (is_negative and beyond > 0), 255)
        is_whole = abs(shifted) <= 2 * abs(feature) and beyond < 128
    else:
        coarse = int(np.rint(size)) if size <= LINEAR else _digits(size)[0]
        slack = EXACT * min(size, abs(feature) * segment["scale"] * ONE)
        is_whole = size <= LINEAR and abs(size - coarse) <= slack and (width > 1 or not is_negative)
    row[segment["target"] + at] = 0 if is_negative else coarse
    if width > 1:
        row[extra] = coarse if is_negative else 0
    return bool(is_whole)


@kernel
def _digits(size: float) -> tuple[int, int, int]:
    """For a size in 16ths: its byte, its place within that, and the doublings beyond a byte's reach."""
    if size == 0 or 1 <= size < LINEAR:
        steps = int(np.rint(size * FINE))
        return steps // FINE, steps % FINE, 0
    steps = _float16_steps(size if size < 1 else size / LINEAR)
    doublings, fine = steps // FINE, steps % FINE
    if size < 1:
        return int(doublings == 0), fine, -doublings
    return min(LINEAR + doublings, 255), fine, max(LINEAR + doublings - 255, 0)


@kernel
def _float16_steps(size: float) -> int:
    """From 1, with FINE of them to a doubling."""
    mantissa, exponent = math.frexp(size)
    return int(np.rint(2 * FINE * mantissa)) + FINE * (exponent - 2)


@kernel
def _key(feature: float) -> int:
    """Not 0, and within the spill bytes' 20 bits, for any float32."""
    return 2 * (_float16_steps(abs(feature)) + 150 * FINE) + (feature < 0) if feature else 1


@kernel
def _rounded(features: Array, row: Array, bytes_: Array) -> bool:
    """As the networks of formats 1 and 2 expect. Returns whether all are finite."""
    misfits, zero, most = np.int32(0), np.float32(0), np.float32(255)
    if len(bytes_) == 0:
        for at in range(len(row)):
            level = np.rint(np.float32(features[at]) * np.float32(ONE))
            is_finite = abs(level) < np.float32(np.inf)
            row[at] = np.int32(min(max(level, zero), most) if is_finite else zero)
            misfits = np.int32(misfits | (not is_finite))
    for at in range(len(bytes_)):
        byte = bytes_[at]
        level = np.rint((np.float32(features[byte.source]) - byte.offset) * byte.scale)
        if not math.isfinite(level):
            level, misfits = zero, np.int32(1)
        if byte.soft and level > KNEE:
            level = np.rint(KNEE + PER_DOUBLING * np.log2(level / KNEE))
        row[at] = np.int32(min(max(level, zero), most))
    return not misfits


@kernel
def quantise_all(features: Array, rows: Array, segments: Array, bytes_: Array) -> bool:
    fits = True
    for index in range(len(rows)):
        fits &= quantise(features[index], rows[index], segments, bytes_)
    return fits
