"""A run's positions as a torch dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from playmesh.encoding.calibration import is_plain
from playmesh.errors import InputError
from playmesh.learning import examples
from playmesh.learning.encoded import Encoded
from playmesh.learning.examples import Examples
from playmesh.learning.window import ReplayWindow
from playmesh.records.stored import Records
from playmesh.rules.base import Game, rotate
from playmesh.rules.legal_moves import widened
from playmesh.rules.lists import rows_for
from playmesh.store import chunks, merging, run_config


class Item(dict[str, Tensor]):
    """Its keys are also attributes, and stay so in a DataLoader's batches."""

    def __getattr__(self, name: str) -> Tensor:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Positions(Dataset[Item]):
    """It holds states, and encodes them as they are asked for."""

    def __init__(self, game: Game, held: Examples) -> None:
        self._game, self._held = Encoded(game) if is_plain(game) else game, held
        # Rows with lists are as wide as their batch needs. Items must all be alike.
        parts = np.array_split(np.arange(len(self)), len(self) // 4096 + 1) if game.shape.lists else [[0]]
        self._width = max(self._rows(held.take(np.array(part))).shape[1] for part in parts)

    def __len__(self) -> int:
        return len(self._held.states)

    def _rows(self, some: Examples) -> Any:
        return rows_for(self._game, some.states, some.moves)

    def __getitem__(self, index: int) -> Item:
        return self.__getitems__([index])[0]

    def __getitems__(self, indexes: Sequence[int]) -> list[Item]:
        some, actions = self._held.take(np.array(indexes)), self._game.shape.actions
        policy = np.zeros((len(indexes), actions + 1), np.float32)  # an empty slot goes to the last column
        np.put_along_axis(policy, some.moves.astype(np.int64), some.policy, axis=1)
        columns = {
            "rows": widened(self._rows(some), self._width),
            "policy": policy[:, :actions],
            "value": some.value,
            "moves": some.moves.astype(np.int64),
            "moves_left": some.path[:, 0].astype(np.int64),
        }
        tensors = [torch.from_numpy(np.ascontiguousarray(column)) for column in columns.values()]
        return [Item(zip(columns, row, strict=True)) for row in zip(*tensors, strict=True)]


def _examples(game: Game, records: Records) -> Examples:
    (states, legal, policy, extras, outcomes), owner = (
        examples.replayed(game, records),
        records.searched.nonzero()[0],
    )
    value = rotate(outcomes[owner], legal.mover, legal.players)
    left = (np.bincount(owner).cumsum()[owner] - np.arange(len(owner)) - 1).astype(np.int16)
    found = Examples(
        states, legal.moves, policy, value, records.weight, legal.players, extras[:, :0], left[:, None]
    )
    return found.take(np.flatnonzero(records.weight))


def of_run(path: Path, most: int) -> Positions:
    config = run_config.as_stored(path, import_game=True)
    game, store = config.game(), config.run.chunks
    holders = {p: c for c in chunks.newest(store.listing().chunks, most) for p in merging.parts(store, c)}
    parts = [part for part in chunks.newest(sorted(holders), most) if part.positions]
    if not parts:
        raise InputError(f"the run in {config.run.path} has no games yet")
    window = ReplayWindow(min(most, sum(part.positions for part in parts)))
    for part in parts:
        window.add(_examples(game, merging.read(store, part, holders[part], game.shape)[0]))
    return Positions(game, window.everything())
