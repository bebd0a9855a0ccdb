"""Learns a belief over Blob's hidden hands, and compares it with the search's own ways to choose worlds.

python benchmarks/blob/belief.py RUN SECONDS

A small network learns to tell an opponent's real hand from redealt ones, in the run's own bare play. Each
belief then chooses the worlds for one seat's search, against that same play.
"""

import sys
import time

import numpy as np
import torch

from playmesh.api import ObservedActions
from playmesh.games.blob.game import Blob
from rounds import Table, mean_of

GAMES, REDEALS = 64, 7  # for a step
ROUNDS, SIMULATIONS = 20_000, 192


def features(worlds):
    """[n, opponents, features]: each one's hand as dealt, beside its bid and plays. Seat 0 is to move."""
    players, cards, count = game.players, game.cards, len(worlds)
    _, _, dealt = np.nonzero(worlds["dealt"][:, 1:players, None] >> np.arange(52) & 1)
    dealt, trump = dealt.reshape(count, -1, cards), worlds["trump"][:, None, None]
    dealt = np.take_along_axis(dealt, np.argsort(-dealt - 52 * (dealt % 4 == trump)), axis=2)
    order = np.arange(players * cards)
    played = np.where(order < worlds["turn"][:, None] - players, worlds["played"][:, order], -1)
    tricks = played.reshape(count, cards, players)
    ranks = np.where(tricks % 4 == trump, tricks + 52, tricks * (tricks % 4 == tricks[:, :, :1] % 4))
    took_lead = (ranks == np.maximum.accumulate(ranks, axis=2))[:, None]
    # [n, opponents, tricks, places in the trick]
    is_own = (dealt[:, :, None, None, :] == tricks[:, None, :, :, None]).any(axis=4)
    own = np.where(is_own, tricks[:, None], -1).max(axis=3)[..., None]
    same_suit = (own >= 0) & (dealt[:, :, None] % 4 == own % 4)
    parts = [
        dealt % 4 == trump,
        dealt // 4 / 6 - 1,
        (dealt[..., None] % 4 == dealt[:, :, None] % 4).sum(axis=3) / 2,
        worlds["bids"][:, 1:players, None] == np.arange(cards + 1),
        (np.arange(players - 1) - worlds["dealer"][:, None])[..., None] % players == np.arange(players),
        np.broadcast_to(trump == 4, (count, players - 1, 1)),
        is_own,
        (is_own & took_lead).any(axis=3),
        *(same_suit & (np.sign(dealt[:, :, None] - own) == sign) for sign in (-1, 0, 1)),
    ]
    flat = [part.reshape(count, players - 1, -1) for part in parts]
    return torch.from_numpy(np.concatenate(flat, axis=2, dtype=np.float32))


def hands_to_tell_apart():
    """[n, 1 + REDEALS, opponents, features]: the real deal first."""
    seen = []

    def note(states, _):
        seen.append(states)
        return table.opponents["network"](states, table.rng)

    table.play(game.start(GAMES, table.rng), note, "network")
    real = np.concatenate(seen)
    worlds = np.hstack([real[:, None], game.sample_worlds(real, REDEALS, table.rng).reshape(len(real), -1)])
    return features(worlds.ravel()).unflatten(0, worlds.shape)


class Uniform(Blob):
    def observed_actions(self, sampled):
        return ObservedActions(np.empty(0, int), sampled[:0], np.empty(0, int))


class Believing(Uniform):
    @torch.no_grad()
    def pick_worlds(self, candidates, evidence, count, rng):
        scores = belief(features(candidates)).reshape(*evidence.shape[:2], -1)
        evidence[:, :, 1 : self.players] = scores.log_softmax(dim=1).numpy()
        return super().pick_worlds(candidates, evidence, count, rng)


table = Table(sys.argv[1])
game, nn = table.game, torch.nn
belief = nn.Sequential(nn.LazyLinear(128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 1))
belief(hands_to_tell_apart())
optimiser, deadline = torch.optim.Adam(belief.parameters()), time.monotonic() + float(sys.argv[2])
while (left := deadline - time.monotonic()) > 0:
    optimiser.param_groups[0]["lr"] = 0.005 * left / float(sys.argv[2])
    optimiser.zero_grad()
    (-belief(hands_to_tell_apart()).log_softmax(dim=1)[:, 0].mean()).backward()
    optimiser.step()
right = torch.cat([belief(hands_to_tell_apart()).softmax(dim=1)[:, 0].detach() for _ in range(20)]).mean()
print(f"the real hand gets {right:.0%} of the belief among {1 + REDEALS}", flush=True)

bare = table.margins(ROUNDS, table.opponents["network"], "network")
for name, kind in {"uniform": Uniform, "the actor's likelihoods": Blob, "learned": Believing}.items():
    (variant := kind(game.players, game.cards)).name = game.name
    found = table.margins(ROUNDS, table.player(variant, SIMULATIONS), "network")
    print(f"{name}: the search gains {mean_of(found - bare)}", flush=True)
