"""The benchmark's reference networks: stock encoder layers over the mover's view as one token."""

from typing import Any

import torch
from torch import Tensor, nn

from playmesh.errors import InputError
from playmesh.networks.general import Depth, Width
from playmesh.rules.base import ONE, Shape


class OneTokenTransformer(nn.Module):
    def __init__(
        self, shape: Shape, width: Width = 128, depth: Depth = 2, heads: Width = 4, feed_forward: Width = 256
    ) -> None:
        super().__init__()
        if width % heads:
            raise InputError(f"network.options.width, {width}, must be a multiple of its heads, {heads}")
        self.view = shape.view
        self.embed = nn.Linear(shape.view, width)
        self.encoder = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, heads, feed_forward, dropout=0.0, batch_first=True)
                for _ in range(depth)
            )
        )
        self.policy = nn.Sequential(nn.Linear(width, 256), nn.ReLU(), nn.Linear(256, shape.actions))
        self.value = nn.Sequential(
            nn.Linear(width + shape.features - shape.view, 128),
            nn.ReLU(),
            nn.Linear(128, shape.seats),
            nn.Tanh(),
        )

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        view, deal = rows[:, : self.view].float() * (1 / ONE), rows[:, self.view :].float() * (1 / ONE)
        token = self.embed(view)
        if torch.onnx.is_in_onnx_export():
            for layer in self.encoder:
                token = _on_one_token(layer, token)
        else:
            token = self.encoder(token.unsqueeze(1)).squeeze(1)
        return self.policy(token), self.value(torch.cat([token, deal], dim=1))


def _on_one_token(layer: Any, token: Tensor) -> Tensor:
    """What a stock layer computes for a single token, in under half the time.

    A lone token attends to itself with weight 1. Attention and its residual are then one linear map,
    whose matrix ONNX Runtime works out once, when it loads the model.
    """
    attention, width = layer.self_attn, layer.self_attn.embed_dim
    out = attention.out_proj
    identity = (torch.arange(width)[:, None] == torch.arange(width)).float()
    weight = identity + out.weight @ attention.in_proj_weight[2 * width :]
    bias = out.bias + out.weight @ attention.in_proj_bias[2 * width :]
    token = layer.norm1(nn.functional.linear(token, weight, bias))
    result: Tensor = layer.norm2(token + layer.linear2(layer.linear1(token).relu()))
    return result
