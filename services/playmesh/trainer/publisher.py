"""Publishes the network as ONNX versions, each checked against torch first."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from playmesh.backends.errors import ModelError
from playmesh.backends.model import Model
from playmesh.errors import PlaymeshError
from playmesh.models.local import file_metadata
from playmesh.networks.export import OnnxExporter
from playmesh.rules.base import ROWS, Array, Game
from playmesh.rules.lists import made_up_rows
from playmesh.store.models import ModelRepository

TOLERANCE = 1e-3  # of an output's largest magnitude, or of 1
CHECK_ROWS = 16


class Publisher:
    def __init__(
        self, game: Game, network: nn.Module, models: ModelRepository, rows: Array | None = None
    ) -> None:
        """Exports are checked on `rows`, or else on made-up ones."""
        self._name, self._models = game.name, models
        self._on_cpu = copy.deepcopy(network).cpu().eval()
        self._exporter = OnnxExporter(self._on_cpu, game.shape, file_metadata(game))
        self._rows = made_up_rows(game.shape, CHECK_ROWS, np.random.default_rng(0)) if rows is None else rows

    def is_usable(self, version: int) -> bool:
        if self._models.is_withdrawn(self._name, version):
            return False
        try:
            outputs = Model(self._models.file(self._name, version)).run({ROWS: self._rows})
        except ModelError:
            return False
        return all(np.isfinite(output).all() for output in outputs)

    def export(self, weights: Mapping[str, Any], metadata: Mapping[str, str] = {}) -> bytes:
        self._on_cpu.load_state_dict(weights)
        data = self._exporter.export(self._on_cpu, metadata)
        if fault := self._difference(Model(data)):
            raise PlaymeshError(f"{fault}, so it was not published")
        return data

    def publish(self, weights: Mapping[str, Any], after: int = 0, metadata: Mapping[str, str] = {}) -> int:
        """From a network's `state_dict`. Returns the new version, which is higher than `after`."""
        data = self.export(weights, metadata)
        version = max([after, *self._models.versions(self._name)]) + 1
        self._models.publish(self._name, version, data)
        return version

    def completed(self, weights: Mapping[str, Any], version: int) -> dict[str, Any] | None:
        """A whole `state_dict` from those of a version's file, if it then answers as that file does."""
        fits = self.fits(weights, self._models.file(self._name, version))
        return copy.deepcopy(self._on_cpu.state_dict()) if fits else None

    def fits(self, weights: Mapping[str, Any], file: Path) -> bool:
        try:
            self._on_cpu.load_state_dict(weights, strict=False)
            return not self._difference(Model(file))
        except (RuntimeError, ValueError, ModelError):  # it is of another network
            return False

    def _difference(self, model: Model) -> str | None:
        firsts = []
        for size in (1, len(self._rows)):
            with torch.no_grad():
                expected = [output.numpy() for output in self._on_cpu(torch.from_numpy(self._rows[:size]))]
            for spec, want, got in zip(
                model.outputs, expected, model.run({ROWS: self._rows[:size]}), strict=True
            ):
                if not np.isfinite(want).all():
                    return f"the network's {spec.name} is not finite"
                limit = TOLERANCE * max(1, np.abs(want).max())
                if want.shape != got.shape or not np.abs(want - got).max() <= limit:
                    return f"the ONNX export's {spec.name} differs from torch's"
            firsts.append(np.concatenate([output[0] for output in expected]))
        # The inference service batches every model that playmesh exports.
        if np.abs(firsts[0] - firsts[1]).max() > TOLERANCE * max(1, np.abs(firsts[0]).max()):
            return "the network's answer for a row depends on the other rows of its batch"
        return None
