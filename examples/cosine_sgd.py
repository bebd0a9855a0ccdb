"""A method with another optimiser and schedule: SGD with momentum, whose rate falls along a cosine.

playmesh up --game tic_tac_toe --set method.name=cosine_sgd:CosineSgd
"""

import math

from playmesh.api import Gumbel

STEPS, FLOOR = 20_000, 0.05


class CosineSgd(Gumbel):
    """Gumbel search, trained by SGD on a cosine schedule"""

    defaults = {"trainer.learning_rate": 0.05}

    def optimiser(self, network, settings):
        import torch  # here, since self-play imports this file too

        return torch.optim.SGD(
            network.parameters(), lr=settings.learning_rate, momentum=0.9, weight_decay=1e-4, fused=True
        )

    def schedule(self, step, settings):
        cosine = (1 + math.cos(math.pi * min(step / STEPS, 1))) / 2
        return FLOOR + (1 - FLOOR) * cosine
