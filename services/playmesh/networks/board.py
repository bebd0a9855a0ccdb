"""A residual convolutional network with global pooling, whose outputs lie on the board where they can."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from playmesh.errors import InputError
from playmesh.networks.general import Depth, Width, dense_numbers
from playmesh.networks.heads import WithGrowth, WithHeads
from playmesh.networks.tables import Listed, MoveScores
from playmesh.networks.widening import Joining
from playmesh.rules.base import Shape

POOL_EVERY = 3  # blocks, from the second on


def _means(hidden: Tensor) -> Tensor:
    return nn.functional.adaptive_avg_pool2d(hidden, 1).flatten(1)


def _pooled(hidden: Tensor, size: tuple[int, int]) -> Tensor:
    """[n, 2 x channels]: each one's mean and its maximum."""
    return torch.cat([_means(hidden), nn.functional.max_pool2d(hidden, size).flatten(1)], dim=1)


class _Block(nn.Module):
    def __init__(self, width: int, size: tuple[int, int], pools: bool) -> None:
        super().__init__()
        self.size = size
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        # What holds of the whole board shifts whole channels, however far apart its cells are.
        self.overall = Joining((width, width), width) if pools else None
        # A block starts as the identity, so that deep stacks train without normalisation.
        nn.init.zeros_(self.second.weight)

    def forward(self, hidden: Tensor) -> Tensor:
        inner = self.first(hidden)
        if self.overall is not None:
            inner = inner + self.overall(_pooled(hidden, self.size))[:, :, None, None]
        result: Tensor = (hidden + self.second(inner.relu())).relu()
        return result


class _Head(nn.Module):
    """As many whole planes of `size` as it has, cell by cell; and what is left over, from the whole board."""

    def __init__(self, size: int, width: int, cells: int, summary: int) -> None:
        super().__init__()
        planes, rest = divmod(size, cells)
        self.on_board = nn.Conv2d(width, planes, 1) if planes else None
        self.off_board = nn.Linear(summary, rest) if rest else None
        for layer in (self.on_board, self.off_board):
            if layer is not None:
                nn.init.normal_(layer.weight, std=0.01)

    def forward(self, hidden: Tensor, summary: Tensor) -> Tensor:
        parts = [self.on_board(hidden).flatten(1)] if self.on_board is not None else []
        parts += [self.off_board(summary)] if self.off_board is not None else []
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]


class Board(nn.Module, WithHeads, WithGrowth):
    def __init__(self, shape: Shape, width: Annotated[Width, Field(ge=4)] = 32, depth: Depth = 3) -> None:
        super().__init__()
        if shape.board is None or shape.view < shape.features:
            raise InputError(
                "the board network needs a game that declares its board's shape, and has no hidden features; "
                "try network.name=mlp"
            )
        self.board, self.size, self.width = shape.board, shape.board[1:], width
        self.on_board, self.cells = math.prod(shape.board), math.prod(self.size)
        self.stem = nn.Conv2d(shape.board[0], width, 3, padding=1)
        self.places = nn.Parameter(torch.zeros(width * self.cells))  # tells each cell where it is
        rest = shape.features - self.on_board
        self.off_board = nn.Linear(rest, width) if rest else None
        self.blocks = nn.Sequential(*(_Block(width, self.size, at % POOL_EVERY == 1) for at in range(depth)))
        self.summary = Joining((width, rest), 2 * width)
        self.policy, self.value = self._head(shape.actions), nn.Linear(2 * width, shape.seats)
        self.shape, self.extras = shape, nn.ModuleList()
        self.moves = MoveScores(shape.lists, 2 * width) if shape.lists else None

    @staticmethod
    def options_at(width: int) -> dict[str, int]:
        return {"depth": min(1 + width // 16, 20)}

    def _head(self, size: int) -> _Head:
        return _Head(size, self.width, self.cells, 2 * self.width)

    def add_heads(self, sizes: Sequence[int]) -> None:
        self.extras.extend(map(self._head, sizes))

    def resized(self, weights: Mapping[str, Tensor], size: tuple[int, int]) -> dict[str, Tensor]:
        """A `state_dict` from one for a board of that `size`. Whatever cannot fit stays as it is here."""
        places = weights["places"].reshape(self.width, *size)
        for axis, (old, new) in enumerate(zip(size, self.size, strict=True), 1):
            # A cell is like the one that is as far from its nearest edge, or else like the middle one.
            lines, middle = torch.arange(new), (old - 1) // 2
            alike = torch.where(
                2 * lines < new, lines.clamp(max=middle), (lines + old - new).clamp(min=middle)
            )
            places = places.index_select(axis, alike)
        given = {**weights, "places": places.flatten()}
        return {
            name: given[name] if name in given and given[name].shape == own.shape else own
            for name, own in self.state_dict().items()
        }

    def _trunk(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        numbers = dense_numbers(rows, self.shape)
        planes, rest = numbers[:, : self.on_board].reshape(-1, *self.board), numbers[:, self.on_board :]
        if self.training:  # torch's convolutions are quicker so; ONNX Runtime has a layout of its own
            planes = planes.contiguous(memory_format=torch.channels_last)
        hidden = self.stem(planes) + self.places.reshape(1, self.width, *self.size)
        if self.off_board is not None:
            hidden = hidden + self.off_board(rest)[:, :, None, None]
        hidden = self.blocks(hidden.relu())
        # No maxima here. They jump from one move to the next, and drown the small differences in value.
        pooled = _means(hidden)
        return hidden, self.summary(
            pooled if self.off_board is None else torch.cat([pooled, rest], dim=1)
        ).relu()

    def _logits(self, rows: Tensor, hidden: Tensor, summary: Tensor) -> Tensor:
        logits: Tensor = self.policy(hidden, summary)
        return logits if self.moves is None else self.moves(Listed.of(rows, self.shape), summary, logits)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        hidden, summary = self._trunk(rows)
        return self._logits(rows, hidden, summary), self.value(summary).tanh()

    def with_extras(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden, summary = self._trunk(rows)
        extras = torch.cat([head(hidden, summary) for head in self.extras], dim=1)
        return self._logits(rows, hidden, summary), self.value(summary).tanh(), extras
