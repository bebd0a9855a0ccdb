"""Blob's default network: an actor over the mover's view, and a separate critic over the whole deal."""

import torch
from torch import Tensor, nn

from playmesh.games.base import ONE, Shape
from playmesh.games.blob.encoding import CARD


class BlobTowers(nn.Module):
    """Every card shares the actor's weights, and every seat the critic's, so both learn from fewer games.

    It relies on Blob's row: the first feature says whether seats are bidding, the view ends with the
    mover's cards, and the deal is one block per seat, whose first feature says whether the seat is in use.
    """

    def __init__(self, shape: Shape, actor_width: int, critic_width: int, blocks: int) -> None:
        super().__init__()
        self.shape = shape
        self.seat_features = (shape.features - shape.view) // shape.seats
        layers: list[nn.Module] = [nn.Linear(shape.view, actor_width), nn.ReLU()]
        for _ in range(blocks - 1):
            layers += [nn.Linear(actor_width, actor_width), nn.ReLU()]
        self.actor = nn.Sequential(*layers)
        self.bids = nn.Linear(actor_width, shape.actions)
        card_width = actor_width * 3 // 8
        self.card = nn.Linear(CARD.itemsize, card_width)
        self.context = nn.Linear(actor_width, card_width)
        self.play = nn.Sequential(nn.Linear(card_width, card_width), nn.ReLU(), nn.Linear(card_width, 1))

        self.embed = nn.Linear(self.seat_features, critic_width)
        self.own = nn.ModuleList(nn.Linear(critic_width, critic_width) for _ in range(blocks))
        self.table = nn.ModuleList(nn.Linear(critic_width, critic_width) for _ in range(blocks))
        self.points = nn.Linear(critic_width, 1, bias=False)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        view = rows[:, : self.shape.view].float() * (1 / ONE)
        deal = rows[:, self.shape.view :].float() * (1 / ONE)
        return self._policy(view), self._value(deal)

    def _policy(self, view: Tensor) -> Tensor:
        hidden, bidding = self.actor(view), view[:, :1]
        slots, width = self.shape.actions - 1, self.card.out_features
        cards = self.card(view[:, -slots * CARD.itemsize :].reshape(-1, CARD.itemsize))
        cards = (cards.reshape(-1, slots, width) + self.context(hidden).unsqueeze(1)).relu()
        plays = self.play(cards.reshape(-1, width)).reshape(-1, slots)
        logits: Tensor = bidding * self.bids(hidden) + (1 - bidding) * torch.cat([plays, bidding], dim=1)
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
