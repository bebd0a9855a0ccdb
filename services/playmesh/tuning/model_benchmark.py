"""ONNX Runtime alone, on rows that cost nothing to make."""

import contextlib
import functools
import multiprocessing
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from playmesh.backends import checked, speed
from playmesh.backends.checked import Loaded
from playmesh.backends.device import Device, backend_for
from playmesh.backends.mode import Mode
from playmesh.backends.model import Model
from playmesh.errors import PlaymeshError
from playmesh.hardware import gpus
from playmesh.models.loader import fitted
from playmesh.rules.base import ROWS, Array

Result = TypeVar("Result")


class Process:
    """A process of its own for one device. A process can use only one GPU, and a CUDA fault can end it."""

    def __init__(self, pool: ProcessPoolExecutor) -> None:
        self._pool = pool

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return self._pool.submit(function, *arguments).result()
        except BrokenProcessPool:
            raise PlaymeshError("the process that was using the device crashed") from None


@contextlib.contextmanager
def on(gpu: gpus.Gpu | None) -> Iterator[Process]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _begin, (gpu,)) as pool:
        yield Process(pool)


_gpu: gpus.Gpu | None = None  # this process's, if it is one of those


def _begin(gpu: gpus.Gpu | None) -> None:
    global _gpu
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gpus.narrow_to(gpu)
    _gpu = gpu


@functools.cache
def device(on_gpu: bool) -> Device:
    return Device(backend_for(_gpu if on_gpu else None))


def fault() -> str | None:
    """Why ONNX Runtime cannot compute on this process's device, with the remedy."""
    return device(True).fault()


@functools.lru_cache(maxsize=1)
def _loaded(file: Path, mode: Mode, threads: int) -> Loaded:
    loaded = checked.load(file, Model(file, threads), mode, device(bool(mode.gpu_bytes)))
    if loaded.fault:
        raise loaded.fault
    return loaded


def working(file: Path, mode: Mode, batch_is_auto: bool) -> Mode:
    """As much of `mode` as the inference service would keep."""
    reference, where = Model(file), device(bool(mode.gpu_bytes))
    if mode.gpu_bytes and batch_is_auto:
        mode = fitted(mode, file, reference, where)
    return checked.load(file, reference, mode, where).mode


def rows_per_second(
    file: Path, mode: Mode, rows: Array, callers: int, seconds: float, threads: int = 1
) -> float:
    """In batches of `mode.max_batch`. Raises ModelError if the mode does not work as it is."""
    return speed.rows_per_second(
        _loaded(file, mode, threads).run, {ROWS: rows}, mode.max_batch, callers, seconds
    )


def best_actions(file: Path, mode: Mode, rows: Array, legal: Array) -> Array:
    run, size = _loaded(file, mode, 1).run, mode.max_batch
    logits = np.concatenate([run({ROWS: rows[at : at + size]})[0] for at in range(0, len(rows), size)])
    best: Array = np.where(legal, logits, -np.inf).argmax(axis=1)
    return best
