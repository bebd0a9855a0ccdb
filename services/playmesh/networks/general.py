"""Networks for any game."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from playmesh.errors import InputError
from playmesh.networks.heads import WithGrowth, WithHeads
from playmesh.networks.tables import Listed, MoveScores
from playmesh.rules.base import ONE, Shape

Width = Annotated[int, Field(ge=1, le=16_384)]
Depth = Annotated[int, Field(ge=0, le=256)]


class _Residual(nn.Module):
    def __init__(self, layer: Callable[[], nn.Linear | nn.Conv2d]) -> None:
        super().__init__()
        self.first, self.second = layer(), layer()
        # A block starts as the identity, so that deep stacks train without normalisation.
        nn.init.zeros_(self.second.weight)

    def forward(self, hidden: Tensor) -> Tensor:
        result: Tensor = hidden + self.second(self.first(hidden).relu())
        return result.relu()


def residual_blocks(width: int, depth: int) -> nn.Sequential:
    return nn.Sequential(*(_Residual(lambda: nn.Linear(width, width)) for _ in range(depth)))


def dense_trunk(features: int, width: int, depth: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, width), nn.ReLU(), *residual_blocks(width, depth))


def dense_numbers(rows: Tensor, shape: Shape) -> Tensor:
    return (rows[:, : shape.features] if shape.lists else rows).float() * (1 / ONE)


class _Heads(nn.Module, WithHeads):
    """With hidden features, the value gets a trunk of its own, so that the policy cannot see them."""

    def __init__(self, shape: Shape, trunk: nn.Module, width: int) -> None:
        super().__init__()
        self.shape, self.view, self.trunk = shape, shape.view, trunk
        self.critic = dense_trunk(shape.features, width, 2) if shape.features > shape.view else None
        self.policy, self.value = nn.Linear(width, shape.actions), nn.Linear(width, shape.seats)
        self.moves = MoveScores(shape.lists, width) if shape.lists else None

    def add_heads(self, sizes: Sequence[int]) -> None:
        self.extras = nn.Linear(self.value.in_features, sum(sizes))

    def _trunks(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        numbers = dense_numbers(rows, self.shape)
        seen = self.trunk(numbers if self.critic is None else numbers[:, : self.view])
        return seen, seen if self.critic is None else self.critic(numbers)

    def _logits(self, rows: Tensor, seen: Tensor) -> Tensor:
        logits: Tensor = self.policy(seen)
        return logits if self.moves is None else self.moves(Listed.of(rows, self.shape), seen, logits)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        seen, whole = self._trunks(rows)
        return self._logits(rows, seen), self.value(whole).tanh()

    def with_extras(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        seen, whole = self._trunks(rows)
        return self._logits(rows, seen), self.value(whole).tanh(), self.extras(whole)


class Mlp(_Heads, WithGrowth):
    def __init__(self, shape: Shape, width: Width = 128, depth: Depth = 2) -> None:
        super().__init__(shape, dense_trunk(shape.view, width, depth), width)

    @staticmethod
    def options_at(width: int) -> dict[str, int]:
        return {"depth": width.bit_length() - 6}


class _BoardTrunk(nn.Module):
    def __init__(self, board: tuple[int, int, int], view: int, channels: int, depth: int, width: int) -> None:
        super().__init__()
        self.board, self.cells = board, math.prod(board)
        self.stem = nn.Conv2d(board[0], channels, 3, padding=1)
        # Features that are not on the board shift whole channels.
        self.extras = nn.Linear(view - self.cells, channels) if view > self.cells else None
        self.blocks = nn.Sequential(
            *(_Residual(lambda: nn.Conv2d(channels, channels, 3, padding=1)) for _ in range(depth)),
            nn.Conv2d(channels, channels // 4, 1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(channels // 4 * board[1] * board[2], width),
            nn.ReLU(),
        )

    def forward(self, numbers: Tensor) -> Tensor:
        hidden = self.stem(numbers[:, : self.cells].reshape(-1, *self.board))
        if self.extras is not None:
            hidden = hidden + self.extras(numbers[:, self.cells :])[:, :, None, None]
        result: Tensor = self.blocks(hidden.relu())
        return result


class Resnet(_Heads):
    def __init__(
        self,
        shape: Shape,
        width: Annotated[Width, Field(ge=4)] = 32,
        depth: Depth = 3,
        head_width: Width = 128,
    ) -> None:
        if shape.board is None:
            raise InputError(
                "a convolutional network needs a game that declares its board's shape; try network.name=mlp"
            )
        super().__init__(shape, _BoardTrunk(shape.board, shape.view, width, depth, head_width), head_width)
