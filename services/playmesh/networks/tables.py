"""Embedding tables, and the layers that look a row's lists up in them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from playmesh.networks.sparse_gradient import SparseGradient
from playmesh.rules.base import Lists, Shape
from playmesh.rules.lists import read

MOVE_WIDTH = 16
# Up to this many move features, one product scores them all sooner than the legal moves' are gathered.
MOST_SCORED = 4096


def _is_traced() -> bool:
    """For export, on this thread: another may be training meanwhile."""
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


class Listed(NamedTuple):
    """A row's lists. Each number is one more than the game's, and 0 is padding."""

    actions: Tensor  # int32 [n, 0 or 1, slots]
    moves: Tensor  # int32 [n, per_move, slots]
    active: Tensor  # int32 [n, per_slot, slots]

    @classmethod
    def of(cls, rows: Tensor, shape: Shape) -> "Listed":
        lists = shape.lists
        assert lists
        sizes = [int(size) for size in (bool(lists.actions), lists.per_move, lists.per_slot)]
        if rows.is_cpu and not _is_traced():
            return cls(*torch.split(torch.from_numpy(read(shape, rows.numpy())), sizes, 1))
        # WebGPU slices only floats.
        slots = (rows.float()[:, shape.features :] if shape.features else rows).int()
        slots = slots.reshape(rows.shape[0], -1, lists.slot_bytes).transpose(1, 2)
        numbers, *higher = torch.split(slots, lists.numbers, 1)
        for place, digit in enumerate(higher, 1):
            numbers = numbers + 256**place * digit
        parts = iter(torch.split(numbers, [*filter(None, sizes)], 1))
        # Any bytes must be safe, since a GPU checks no bounds.
        counts = lists.actions, lists.move_feature_count, lists.feature_count
        return cls(*(next(parts).clamp(max=count) if count else numbers[:, :0] for count in counts))


class Table(nn.Module):
    """Embeddings. That of index 0 stays zero."""

    def __init__(self, count: int, width: int, spread: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.cat([torch.zeros(1, width), spread * torch.randn(count, width)]))
        self.gradient: SparseGradient | None = None  # if it is set, it takes the place of the weight's own

    def forward(self, indexes: Tensor) -> Tensor:
        """From [n, k] to [n, width]: the sum of each row's embeddings."""
        if _is_traced():
            return nn.functional.embedding(indexes, self.weight).sum(dim=1)
        if self.gradient:
            return self.gradient.sums(self.weight, indexes)
        padding = 0 if torch.is_grad_enabled() else None  # which is far quicker
        return nn.functional.embedding_bag(indexes, self.weight, mode="sum", padding_idx=padding)

    def scores(self, indexes: Tensor, query: Tensor) -> Tensor:
        """From [n, k, slots] to [n, slots]: the sum of each slot's embeddings, times its row's `query`."""
        count, each, slots = indexes.shape
        if self.gradient:
            return self.gradient.scores(self.weight, indexes, query)
        if len(self.weight) <= MOST_SCORED:
            scores = nn.functional.linear(query, self.weight).float().gather(1, indexes.flatten(1))
            return scores.reshape(count, each, -1).sum(dim=1)
        sums: Tensor = self(indexes.transpose(1, 2).reshape(-1, each))
        return (sums.reshape(count, slots, -1) * query[:, None]).sum(dim=2)


class MoveScores(nn.Module):
    """A move's logit is the sum of its features' embeddings, times a projection of the position."""

    def __init__(self, lists: Lists, inputs: int, width: int = MOVE_WIDTH) -> None:
        super().__init__()
        self.has_features = bool(lists.per_move)  # or a move's action is its one feature
        self.table = Table(lists.move_feature_count or lists.actions, width, 0.01)
        self.query = nn.Linear(inputs, width)
        nn.init.constant_(self.query.bias, 0.25)  # what a move is worth in any position is then learned first

    def forward(self, listed: Listed, position: Tensor, by_action: Tensor | None = None) -> Tensor:
        """[n, slots]. It adds each move's logit from those `by_action`."""
        features = listed.moves if self.has_features else listed.actions
        logits = self.table.scores(features, self.query(position).float())
        if by_action is None:
            return logits
        return logits + by_action.gather(1, listed.actions.flatten(1).clamp(min=1) - 1)
