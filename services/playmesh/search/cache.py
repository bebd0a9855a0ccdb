"""Remembers a network's answers, by row and model version."""

import numpy as np

from playmesh.jit import kernel, nogil_kernel, prefetch
from playmesh.rules.base import Array, Shape
from playmesh.search.evaluator import Evaluator, Prediction

AHEAD = 12  # rows, for which entries are being fetched
_ODD = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _mixed(key: np.uint64, word: np.uint64) -> np.uint64:
    key = (key ^ word) * _ODD
    return key ^ key >> np.uint64(29)


@nogil_kernel
def row_hashes(rows: Array) -> Array:
    """64 bits each, so two rows are mistaken for each other about once in 10^13 look-ups.

    Zeros at the end change nothing, since a row with lists is padded to the widest of its batch.
    """
    hashes, whole = np.empty(len(rows), np.uint64), rows.shape[1] // 8 * 8
    for index in range(len(rows)):
        words, tail = rows[index, :whole].view(np.uint64), np.uint64(0)
        for at in range(whole, rows.shape[1]):
            tail |= np.uint64(rows[index, at]) << np.uint64(8 * (at - whole))
        count = len(words)
        while count and not tail:
            count, tail = count - 1, words[count - 1]
        key = other = _ODD  # two chains, which the processor works on side by side
        for at in range(count // 2):
            key, other = _mixed(key, words[2 * at]), _mixed(other, words[2 * at + 1])
        if count % 2:
            key = _mixed(key, words[count - 1])
        hashes[index] = _mixed(_mixed(_mixed(key, tail), other), _ODD)
    return hashes


@kernel
def _with_moves(hashes: Array, moves: Array) -> None:
    """A row need not show every move that its state has."""
    for index in range(len(moves)):
        key = hashes[index]
        for move in moves[index]:
            if move < 0:
                break
            key = key * np.uint64(32_771) + np.uint64(move + 1)
        hashes[index] = _mixed(key, _ODD)


@nogil_kernel
def _look_up(keys: Array, table: Array, hashes: Array, version: int, answers: Array) -> Array:
    """Fills `answers` where it can, and returns the indexes of the rest."""
    missing, count = np.empty(len(hashes), np.int64), 0
    for index in range(len(hashes)):
        soon = int(hashes[min(index + AHEAD, len(hashes) - 1)] % np.uint64(len(keys)))
        prefetch(keys, soon)
        prefetch(table, soon)
        entry = hashes[index] % np.uint64(len(keys))
        # The first row always goes to the model, whose answer tells of a new version.
        if index and keys[entry] == _mixed(hashes[index], np.uint64(version)):
            for column in range(answers.shape[1]):
                answers[index, column] = table[entry, column]
        else:
            missing[count] = index
            count += 1
    return missing[:count]


@nogil_kernel
def _store(
    keys: Array, table: Array, hashes: Array, version: int, answers: Array, missing: Array, fresh: Array
) -> None:
    """Puts the `fresh` answers in the table, and in their places among the `answers`."""
    for at, index in enumerate(missing):
        entry = hashes[index] % np.uint64(len(keys))
        keys[entry] = _mixed(hashes[index], np.uint64(version))
        for column in range(answers.shape[1]):
            table[entry, column] = answers[index, column] = fresh[at, column]


class Cache:
    """An evaluator of a fixed size: each row has one entry, and takes it from whichever had it before.

    An entry has room for the most moves seen so far. When that grows, the cache starts again.
    """

    def __init__(self, evaluator: Evaluator, shape: Shape, max_bytes: float) -> None:
        self._evaluator, self._shape, self._max_bytes, self._version = evaluator, shape, max_bytes, 0
        self._keys, self._table = np.zeros(0, np.uint64), np.zeros((0, 0), np.float32)
        self.hits = 0

    async def __call__(self, rows: Array, moves: Array) -> Prediction:
        seats, slots = self._shape.seats, moves.shape[1]
        if seats + slots > self._table.shape[1]:
            width = seats + max(slots, min(slots + slots // 4, self._shape.actions))
            entries = max(int(self._max_bytes) // (8 + 4 * width), 1)
            self._keys, self._table = np.zeros(entries, np.uint64), np.zeros((entries, width), np.float32)
        hashes, answers = (
            row_hashes(np.ascontiguousarray(rows)),
            np.empty((len(rows), seats + slots), np.float32),
        )
        _with_moves(hashes, moves)
        missing = _look_up(self._keys, self._table, hashes, self._version, answers)
        self.hits += len(rows) - len(missing)
        logits, values, version = await self._evaluator(
            rows.take(missing, axis=0), moves.take(missing, axis=0)
        )
        fresh = np.concatenate([values, logits], axis=1, dtype=np.float32)
        _store(self._keys, self._table, hashes, version, answers, missing, fresh)
        self._version = version
        return Prediction(answers[:, seats:].copy(), answers[:, :seats].copy(), version)
