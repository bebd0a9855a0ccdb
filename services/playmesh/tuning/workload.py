"""The settings and the model to measure, apart from any real run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from playmesh.config import sources
from playmesh.config.settings import FREE_PORTS
from playmesh.config.sources import Options
from playmesh.encoding.calibration import Calibration, random_games
from playmesh.rules.base import Game, States
from playmesh.store import run_config
from playmesh.store.models import ModelRepository
from playmesh.store.run_config import Config

# A throw-away mesh takes no port, secret or weights of the user's, and does the same work throughout.
PRIVATE = {
    **FREE_PORTS,
    **{f"security.{file}": "" for file in ("tls_cert", "tls_key", "token_file")},
    "trainer.init_from": "",
    "trainer.grow": False,
    "search.schedule": [],
    "arena.gate": False,
}


class Workload(NamedTuple):
    values: Mapping[str, Any]  # every setting, by dotted key
    model: bytes
    measured: Config | None = None  # whose calibration the model is for; by default a fresh one

    def changed(self, values: Mapping[str, Any]) -> "Workload":
        return self._replace(values={**self.values, **values})

    def options(self, folder: Path | None = None) -> Options:
        return Options(folder, assignments=sources.as_assignments({**self.values, **PRIVATE}))

    def new_run(self, folder: Path) -> Config:
        run = run_config.join(self.options(folder), measured=self.measured)
        run.run.models.publish(run.settings.game.short_name, 1, self.model)
        return run


def asked_for(options: Options, empty_folder: Path) -> Config:
    """The user's settings. A run lends its own only if it is named."""
    asked = run_config.load(options if options.run_dir else options._replace(run_dir=empty_folder))
    asked.check_network_options()
    asked = run_config.calibrated(asked)
    return asked._replace(calibration=asked.calibration or Calibration())


def fresh_model(game: Game, name: str, seed: int, folder: Path, options: Mapping[str, Any] = {}) -> bytes:
    from playmesh.networks import build
    from playmesh.trainer.publisher import Publisher

    network, models = build.create(name, game, options, seed), ModelRepository(folder)
    return models.file(game.name, Publisher(game, network, models).publish(network.state_dict())).read_bytes()


def real_positions(game: Game, games: int = 64) -> States:
    """Every choice in some random games, shuffled."""
    rng = np.random.default_rng(0)
    return rng.permutation(random_games(game, games, rng)[0])
