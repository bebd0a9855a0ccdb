"""A sum of embeddings with a small head. Its cost follows the active features and the legal moves."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from playmesh.errors import InputError
from playmesh.networks.general import Depth, Width, dense_trunk, residual_blocks
from playmesh.networks.heads import WithGrowth, WithHeads
from playmesh.networks.tables import MOVE_WIDTH, Listed, MoveScores, Table
from playmesh.rules.base import ONE, Shape


class Sparse(nn.Module, WithHeads, WithGrowth):
    def __init__(
        self, shape: Shape, width: Width = 64, depth: Depth = 0, move_width: Width = MOVE_WIDTH
    ) -> None:
        super().__init__()
        if not (lists := shape.lists):
            raise InputError(
                "the sparse network needs a game with WithActiveFeatures or WithMoveFeatures; "
                "try network.name=mlp"
            )
        self.shape, self.width = shape, width
        self.facts = (
            Table(lists.feature_count, width, 0.03) if lists.feature_count else nn.Linear(shape.view, width)
        )
        self.bias = nn.Parameter(torch.full((width,), 0.1))
        self.blocks = residual_blocks(width, depth)
        self.policy = MoveScores(lists, width, move_width)
        # Only the value may use hidden features.
        hidden = shape.features - shape.view
        self.critic = dense_trunk(width + hidden, width, 1) if hidden else None
        self.value = nn.Linear(width, shape.seats)
        # Past the ReLU, so that a value which is a sum of its parts, such as material, is learned at once.
        self.linear_value = nn.Linear(width, shape.seats, bias=False)

    @staticmethod
    def options_at(width: int) -> dict[str, int]:
        return {"depth": width.bit_length() - 7}

    def add_heads(self, sizes: Sequence[int]) -> None:
        self.extras = nn.Linear(self.width, sum(sizes))

    def _outputs(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shape, listed = self.shape, Listed.of(rows, self.shape)
        dense = rows[:, : shape.features].float() * (1 / ONE)
        sums = self.facts(dense[:, : shape.view] if shape.view else listed.active.flatten(1))
        whole = seen = self.blocks((sums + self.bias).relu())
        if self.critic is not None:
            whole = self.critic(torch.cat([seen, dense[:, shape.view :]], dim=1))
        return self.policy(listed, seen), (self.value(whole) + self.linear_value(sums)).tanh(), whole

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return self._outputs(rows)[:2]

    def with_extras(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, values, whole = self._outputs(rows)
        return logits, values, self.extras(whole)
