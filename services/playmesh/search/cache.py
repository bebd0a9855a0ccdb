"""Remembers a network's answers, by row and model version."""

import numpy as np

from playmesh.games.base import Array, Shape
from playmesh.jit import kernel
from playmesh.search.evaluator import Evaluator, Prediction

_ODD = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _mixed(key: np.uint64, word: np.uint64) -> np.uint64:
    key = (key ^ word) * _ODD
    return key ^ key >> np.uint64(29)


@kernel
def row_hashes(rows: Array) -> Array:
    """64 bits each, so two rows are mistaken for each other about once in 10^13 look-ups."""
    hashes, whole = np.empty(len(rows), np.uint64), rows.shape[1] // 8 * 8
    for index in range(len(rows)):
        key = _ODD
        for word in rows[index, :whole].view(np.uint64):
            key = _mixed(key, word)
        for byte in rows[index, whole:]:
            key = _mixed(key, np.uint64(byte))
        hashes[index] = _mixed(key, _ODD)
    return hashes


@kernel
def _look_up(keys: Array, table: Array, hashes: Array, version: int, answers: Array) -> Array:
    """Fills `answers` where it can, and returns the indexes of the rest."""
    missing, count = np.empty(len(hashes), np.int64), 0
    for index in range(len(hashes)):
        slot = hashes[index] % np.uint64(len(keys))
        # The first row always goes to the model, whose answer tells of a new version.
        if index and keys[slot] == _mixed(hashes[index], np.uint64(version)):
            for column in range(table.shape[1]):
                answers[index, column] = table[slot, column]
        else:
            missing[count] = index
            count += 1
    return missing[:count]


@kernel
def _store(keys: Array, table: Array, hashes: Array, version: int, answers: Array, fresh: Array) -> None:
    for index in fresh:
        slot = hashes[index] % np.uint64(len(keys))
        keys[slot] = _mixed(hashes[index], np.uint64(version))
        for column in range(table.shape[1]):
            table[slot, column] = answers[index, column]


class Cache:
    """An evaluator of a fixed size: each row has one slot, and takes it from whichever had it before."""

    def __init__(self, evaluator: Evaluator, shape: Shape, max_bytes: float) -> None:
        self._evaluator, self._actions, self._version = evaluator, shape.actions, 0
        slots = max(int(max_bytes) // (8 + 4 * (shape.actions + shape.seats)), 1)
        self._keys = np.zeros(slots, np.uint64)
        self._table = np.zeros((slots, shape.actions + shape.seats), np.float32)
        self.hits = 0

    async def __call__(self, rows: Array) -> Prediction:
        hashes = row_hashes(np.ascontiguousarray(rows))
        answers = np.empty((len(rows), self._table.shape[1]), np.float32)
        missing = _look_up(self._keys, self._table, hashes, self._version, answers)
        self.hits += len(rows) - len(missing)
        logits, values, version = await self._evaluator(rows.take(missing, axis=0))
        answers[missing, : self._actions], answers[missing, self._actions :] = logits, values
        _store(self._keys, self._table, hashes, version, answers, missing)
        self._version = version
        return Prediction(answers[:, : self._actions].copy(), answers[:, self._actions :].copy(), version)
