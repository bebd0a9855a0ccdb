"""Turns one version's folder into something to serve, or says why it cannot be served."""

import contextlib
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from playmesh.backends import actor, agreement, typical
from playmesh.backends.errors import ModelError
from playmesh.backends.model import Model
from playmesh.inference import batching, triton_config
from playmesh.inference.served import ALONE, Served
from playmesh.models.loader import Loader, Rules

log = logging.getLogger(__name__)


def stamp(file: Path) -> object:
    """Changes whenever anything does that the version in `file` is loaded from."""
    found = []
    for path in (file.parent.with_name(triton_config.NAME), *_files_in(file.parent)):
        with contextlib.suppress(OSError):
            status = path.stat()
            found.append((path.name, status.st_ino, status.st_size, status.st_ctime_ns))
    return found


def _files_in(folder: Path) -> list[Path]:
    """Unlike pathlib's, this walk survives the folder's deletion."""
    return sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


class Opener:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._said: dict[str, object] = {}  # by model, so that it is not said again for every version

    def open(self, name: str, version: int, file: Path, like: Model | None, own_model: bool) -> Served:
        """It must have the same tensors as `like`. A run's own model must also give finite outputs."""
        config = triton_config.read(file.parents[1])
        with _steady(file) as file:
            model = Model(file)
            if like:
                _check_same_tensors(model, like)
            if not model.inputs:
                raise ModelError("it has no inputs")
            if own_model:
                _check_for_selfplay(model)
            alone = batching.obstacle(name, model, config)
            if not alone and self._loader.precision == "int8" and not own_model:
                alone = "int8 takes one scale from all of a call's rows"
            calibrates = own_model and typical.CALIBRATION in model.metadata
            rules = Rules(own_model, bool(alone), config.max_batch_size, calibrates, swapped=own_model)
            loaded = self._loader.load(name, version, file, model, rules)
            is_plain = own_model and not (loaded.mode.gpu_bytes or loaded.mode.options())
            policy = actor.load(file, model) if is_plain else None
        unused = (*config.unused, *["max_batch_size"] * bool(alone and config.max_batch_size))
        unused += ("version_policy",) * (own_model and config.policy != triton_config.VersionPolicy())
        if self._said.get(name) != (alone, unused):
            self._said[name] = (alone, unused)
            if alone:
                log.warning("%s gets one request a call, never split or padded, since %s", name, alone)
            if unused:
                log.warning(
                    "these fields of %s/%s are not used: %.300s", name, triton_config.NAME, ", ".join(unused)
                )
        max_batch = ALONE if alone else loaded.mode.max_batch
        served = Served(name, version, model, loaded.run, max_batch, self._loader.metrics.out_of_memory.inc)
        served.actor = policy
        return served


@contextlib.contextmanager
def _steady(file: Path) -> Iterator[Path]:
    """ONNX Runtime maps a side file into memory, so overwriting it would change a loaded version."""
    copy = file.parent
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # with no room for a copy, it is loaded where it is
            others = [os.fsencode(path.name) for path in _files_in(file.parent) if path != file]
            if others and any(map(file.read_bytes().__contains__, others)):
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="playmesh-"))
                copy = Path(shutil.copytree(file.parent, Path(folder, file.parent.name)))
        try:
            yield copy / file.name
        except ModelError as error:
            raise ModelError(str(error).replace(str(copy), str(file.parent))) from None
        except FileNotFoundError:  # it is read several times
            if file.exists():
                raise
            raise ModelError("it was deleted while it was being loaded") from None


def _check_same_tensors(new: Model, old: Model) -> None:
    for ours, theirs in ((new.inputs, old.inputs), (new.outputs, old.outputs)):
        if ours != theirs:
            raise ModelError(
                f"it has {', '.join(map(str, ours))}, but callers expect {', '.join(map(str, theirs))}"
            )


def _check_for_selfplay(model: Model) -> None:
    for rows in (1, 3):
        for spec, output in zip(model.outputs, agreement.sample(model, rows).outputs, strict=True):
            if output.shape[:1] != (rows,):
                raise ModelError(f"{spec.name} has shape {list(output.shape)} for {rows} rows")
            if not np.isfinite(output).all():
                raise ModelError(f"{spec.name} is not finite")
