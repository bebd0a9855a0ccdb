"""The one way to open a version, of a run or of an export, on the device that `inference.device` names."""

import functools
import importlib.util
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from playmesh.config import resolve, sources
from playmesh.config.settings import InferenceSettings
from playmesh.config.sources import Options
from playmesh.errors import PlaymeshError
from playmesh.models import exports, resources, versions
from playmesh.models.local import LocalEvaluator
from playmesh.rules.base import Game
from playmesh.store import exported, run_config
from playmesh.store.run import RunDirectory
from playmesh.store.run_config import Config

if TYPE_CHECKING:
    from playmesh.backends.typical import Positions
    from playmesh.models.loader import Loader

log = logging.getLogger(__name__)

DEVICE = "inference.device"
GPU_BATCH = 512  # a search sends fewer rows than self-play does, and each size takes time to set up
RANDOM_GAMES = 8


class Source:
    def __init__(self, config: Config, names_device: bool, is_export: bool = False) -> None:
        """Unless the user `names_device` now, it is only one that the run remembers, and may be absent."""
        self.config, self._names_device, self._is_export = config, names_device, is_export
        self._settings = config.settings.inference
        if self._settings.precision == "int8":  # which no GPU takes
            self._change(precision="auto")

    @classmethod
    def of_command(cls, options: Options) -> Self:
        names_device = DEVICE in sources.asked(options)
        if exported.is_export(options.run_dir):
            settings = resolve.without_run(options, import_game=False)
            return cls(Config(settings, RunDirectory(options.run_dir), {}, {}), names_device, True)
        return cls(run_config.existing(options), names_device)

    @classmethod
    def at(cls, path: Path, device: str | None = None, asked: sources.Layer | None = None) -> Self:
        """With no settings from elsewhere. What is `asked` only says whose code is trusted."""
        named = resolve.validated(sources.from_values({} if device is None else {DEVICE: device}, "device"))
        if not (run := RunDirectory(path)).settings_file.exists():
            return cls(Config(named, run, {}, {}), True, True)
        source = cls(run_config.as_stored(path, True, asked), device is not None)
        if device:
            source._change(device=device)
        return source

    def _change(self, **values: str) -> None:
        self._settings = self._settings.model_copy(update=values)

    @functools.cached_property
    def game(self) -> Game:
        if self._is_export:
            return exports.game_beside(
                exported.newest_model(self.config.run.path), self.config.settings.game.name
            )
        return self.config.game()

    def on_cpu(self, version: str) -> LocalEvaluator:
        """`version` is "latest", "best" or a number."""
        if self._is_export:
            return exports.load(self.config.run.path, version, self.config.settings.game.name)
        return versions.load(self.game, self.config.run, version)

    def open(self, version: str) -> LocalEvaluator:
        return self.place(self.on_cpu(version))

    def place(self, evaluator: LocalEvaluator) -> LocalEvaluator:
        """On the CPU it stays in float32, whatever `inference.precision` says."""
        try:
            return _placed(evaluator, self._settings)
        except PlaymeshError as error:
            if self._settings.device == "auto":
                log.warning("playing on the CPU, since %s", error)
                return evaluator
            if self._names_device:
                raise
            log.warning("choosing another device, since the run's own %s", error)
        self._change(device="auto")
        return self.place(evaluator)


def _placed(evaluator: LocalEvaluator, settings: InferenceSettings) -> LocalEvaluator:
    if settings.device == "cpu" or not (loader := _loader(settings)) or not loader.choice.on_gpu:
        return evaluator
    from playmesh.backends import typical
    from playmesh.models.loader import Rules

    game, model = evaluator.game, evaluator.model
    assert isinstance(model.source, Path)
    rules = Rules(own_model=True, max_batch=GPU_BATCH, swapped=False)
    positions = typical.positions_of(model) or _random_positions(game)
    loaded = loader.load(game.name, evaluator.version, model.source, model, rules, positions)
    return evaluator.on_gpu(loader.choice.device, loaded) if loader.choice.on_gpu else evaluator


@functools.lru_cache(maxsize=4)
def _loader(settings: InferenceSettings) -> "Loader | None":
    """Shared by a process's players. None where there is no GPU to try."""
    if not (allocation := resources.alone(settings)).gpu and not allocation.broken:
        return None
    if not importlib.util.find_spec("onnx"):  # which an installation for playing alone may lack
        if settings.device == "auto":
            return None
        raise PlaymeshError(f"{DEVICE}={settings.device} cannot work without the package onnx: install it")
    from playmesh.models.loader import Loader
    from playmesh.models.metrics import ModelMetrics

    return Loader(settings, allocation, ModelMetrics("player"))


def _random_positions(game: Game) -> "Positions":
    from playmesh.backends import typical
    from playmesh.encoding.calibration import random_games

    rng = np.random.default_rng(0)
    states = rng.permutation(random_games(game, RANDOM_GAMES, rng)[0])[: typical.COUNT]
    return typical.Positions.of_states(game, states)
