"""A network of one size, with what trains it and what publishes it."""

from collections.abc import Mapping
from typing import Any, Self

import torch

from playmesh.errors import InputError
from playmesh.learning.learner import Learner
from playmesh.learning.methods import Method
from playmesh.networks import build, widening
from playmesh.rules.base import Game
from playmesh.store.run_config import Config
from playmesh.trainer.publisher import Publisher


class Trainee:
    def __init__(
        self,
        config: Config,
        game: Game,
        where: torch.device,
        size: Mapping[str, int] = {},
        method: Method | None = None,
    ) -> None:
        """`size` has the network's options that growth has changed. Checkpoints and versions record it."""
        settings, chosen = config.settings.trainer, config.settings.network
        self._made_from, self.size, self.options = (
            (config, game, where),
            dict(size),
            {**chosen.options, **size},
        )
        network = build.create(chosen.name, game, self.options, settings.seed)
        if game.hidden and build.policy_sees_hidden(network, game.shape):
            raise InputError(
                f"the policy of {chosen.name} uses hidden features: it may read only rows[:, :shape.view]"
            )
        self.learner = Learner(game, network, method or config.settings.method_for(game), settings, where)
        # At once, since a network that cannot be exported must not begin a run, which would freeze its name.
        self.publisher = Publisher(game, self.learner.average, config.run.models)

    def __str__(self) -> str:
        size = ", ".join(f"{key} {value}" for key, value in sorted(self.size.items()))
        return f"{self.parameters:,} parameters" + f" ({size})" * bool(size)

    @property
    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.learner.network.parameters())

    def at(self, size: Mapping[str, int]) -> Self:
        """With random weights, unless that is its size already."""
        return self if size == self.size else type(self)(*self._made_from, size)

    def state(self) -> dict[str, Any]:
        return {**self.learner.state(), "size": self.size}

    def take_over_from(self, smaller: "Trainee") -> None:
        """If that one's weights fit into its own, it goes on from them."""
        theirs, own = smaller.learner, self.learner
        if widening.fits_into(theirs.average, own.network):
            widening.copy_into(theirs.average, own.network)
            weights = own.network.state_dict()
            own.restore({"network": weights, "average": weights, "optimiser": None, "steps": theirs.steps})
