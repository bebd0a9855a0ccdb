"""Blob's default network: an actor over the mover's view, and a separate critic over the whole deal."""

import functools
from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from playmesh.api import ONE, Shape, WithGrowth

Width = Annotated[int, Field(ge=1, le=16_384)]


class BlobTowers(nn.Module, WithGrowth):
    """The critic applies the same weights to every seat, so each position teaches it once per player.

    It relies on Blob's row: the first feature says whether seats are bidding, and the deal is one
    block per seat, whose first feature says whether the seat is in use.
    """

    def __init__(
        self,
        shape: Shape,
        width: Width = 128,
        critic_width: Width = 64,
        depth: Annotated[int, Field(ge=0, le=256)] = 2,
    ) -> None:
        super().__init__()
        self.shape = shape
        self.seat_features = (shape.features - shape.view) // shape.seats
        layers: list[nn.Module] = [nn.Linear(shape.view, width), nn.ReLU()]
        for _ in range(depth):
            layers += [nn.Linear(width, width), nn.ReLU()]
        self.actor = nn.Sequential(*layers)
        self.bids = nn.Linear(width, shape.actions)
        self.cards = nn.Linear(width, shape.actions)

        self.embed = nn.Linear(self.seat_features, critic_width)
        self.own = nn.ModuleList(nn.Linear(critic_width, critic_width) for _ in range(depth))
        self.table = nn.ModuleList(nn.Linear(critic_width, critic_width) for _ in range(depth))
        self.points = nn.Linear(critic_width, 1, bias=False)

    @staticmethod
    def options_at(width: int) -> dict[str, int]:
        return {"critic_width": width // 2}

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        view = rows[:, : self.shape.view].float() * (1 / ONE)
        deal = rows[:, self.shape.view :].float() * (1 / ONE)
        return self._policy(view), self._value(deal)

    def _policy(self, view: Tensor) -> Tensor:
        hidden, bidding = self.actor(view), view[:, :1]
        logits: Tensor = bidding * self.bids(hidden) + (1 - bidding) * self.cards(hidden)
        return logits

    def _value(self, deal: Tensor) -> Tensor:
        seats, width = self.shape.seats, self.embed.out_features
        # Seats are folded into the batch: ONNX Runtime fuses bias and ReLU only in two dimensions.
        blocks = deal.reshape(-1, self.seat_features)
        present = blocks[:, 0].reshape(-1, seats)
        players = present.sum(dim=1, keepdim=True).clamp(min=2)
        share = (present / players).unsqueeze(1)
        hidden = self.embed(blocks).relu()
        for own, table in zip(self.own, self.table, strict=True):
            mean = (share @ hidden.reshape(-1, seats, width)).squeeze(1)
            mixed = own(hidden).reshape(-1, seats, width) + table(mean).unsqueeze(1)
            hidden = mixed.relu().reshape(-1, width)
        points = self.points(hidden).reshape(-1, seats) * present
        margins: Tensor = (points * players - points.sum(dim=1, keepdim=True)) / (players - 1) * present
        return margins


LARGE = functools.partial(BlobTowers, width=512, critic_width=256, depth=4)
