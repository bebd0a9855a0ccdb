"""Loads a model with the options asked for, as far as its answers still match the CPU's in float32."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from playmesh.backends import graphs, precision, typical
from playmesh.backends.base import Inputs, Tensors
from playmesh.backends.device import Device
from playmesh.backends.errors import ModelError, OutOfMemory, classified
from playmesh.backends.mode import Mode
from playmesh.backends.model import VARIES, Model
from playmesh.backends.sessions import Sessions
from playmesh.games.base import ONE

Run = Callable[[Inputs], Tensors]

TOLERANCE = {"fp32": 0.005, "fp16": 0.02, "int8": 0.2}  # of an output's largest magnitude
SAMPLE_ROWS, SWAP_ROWS = 64, 16
SAMPLE_WIDTH = 8  # for a dimension that varies


class Built(NamedTuple):
    """Sessions on a GPU that have passed the checks, for later versions to use."""

    graph: bytes
    mode: Mode
    sessions: Sessions


class Loaded(NamedTuple):
    run: Run  # of up to `mode.max_batch` rows, from any thread
    mode: Mode
    fault: ModelError | None = None  # why the mode is less than was asked for
    built: Built | None = None

    @property
    def on_cpu(self) -> Mapping[str, int]:
        """The nodes that a GPU has left to the CPU, by operator."""
        return self.built.sessions.on_cpu if self.built else {}


def load(file: Path, reference: Model, mode: Mode, device: Device, earlier: Built | None = None) -> Loaded:
    """`reference` is the file on the CPU. Raises ModelError if the device disagrees with every option off."""
    if mode.alone or any(VARIES in spec.shape[1:] for spec in reference.inputs):
        mode = mode._replace(padding=False)
    mode = mode._replace(cuda_graphs=mode.cuda_graphs and mode.padding and device.backend.has_graphs)
    version = _Version(file, reference, device)
    faults: list[ModelError] = []
    for plainer in mode.and_plainer():
        while True:
            try:
                run, built = (
                    version.on_gpu(plainer, earlier) if version.split else (version.on_cpu(plainer), None)
                )
                return Loaded(run, plainer, faults[0] if faults else None, built)
            except ModelError as error:
                faults.append(classified(error))
            if not isinstance(faults[-1], OutOfMemory):
                break
            if plainer.max_batch == 1 or plainer.alone:
                raise classified(faults[-1])
            plainer = plainer._replace(max_batch=plainer.max_batch // 2)
    raise classified(faults[-1])


class _Version:
    """One file, and what its attempts at loading share."""

    def __init__(self, file: Path, reference: Model, device: Device) -> None:
        self._file, self._reference, self._device = file, reference, device
        self.split = graphs.split(file) if device.backend.is_gpu else None
        self._sample = functools.cache(functools.partial(sample, reference))

    def on_cpu(self, mode: Mode) -> Run:
        if not mode.options():
            return self._reference.run
        source = precision.converted(self._file, mode.precision, typical.rows_of(self._reference))
        if mode.padding:
            run = Sessions(self._device, source, mode, self._sample(SAMPLE_ROWS)).load({})[0]
            self._check_every_size(run, mode)
        else:  # one graph serves every size
            run = Model(source).run
            self._compare(run, mode, SAMPLE_ROWS, [min(SAMPLE_ROWS, mode.max_batch), 1])
        return run

    def on_gpu(self, mode: Mode, earlier: Built | None) -> tuple[Run, Built]:
        assert self.split
        if earlier and (earlier.graph, earlier.mode) == (self.split.graph, mode):
            built, is_proven = earlier, True
        else:
            source = precision.converted_graph(self.split, mode.precision)
            sessions = Sessions(self._device, source, mode, self._sample(SAMPLE_ROWS if mode.padding else 1))
            built, is_proven = Built(self.split.graph, mode, sessions), False
        run, is_new_slot = built.sessions.load(self.split.weights)
        # Only the weights are new, unless their slot has had to capture graphs of its own.
        if is_proven and not (is_new_slot and mode.cuda_graphs):
            with contextlib.suppress(ModelError):  # so few rows can set too tight a limit
                self._compare(run, mode, SWAP_ROWS, [min(mode.sizes()[0], SWAP_ROWS)])
                return run, built
        self._check_every_size(run, mode)
        return run, built

    def _check_every_size(self, run: Run, mode: Mode) -> None:
        """Two batches at each, so that an answer left over from an earlier call shows."""
        pairs = itertools.pairwise([0, *mode.sizes()])
        self._compare(run, mode, SAMPLE_ROWS, [rows for below, size in pairs for rows in (size, below + 1)])

    def _compare(self, run: Run, mode: Mode, sample_rows: int, batches: Iterable[int]) -> None:
        try:
            inputs, expected = self._sample(sample_rows)
        except ModelError:
            if not mode.alone:
                raise
            inputs, expected = self._sample(sample_rows := 1)
        limits = [
            TOLERANCE[mode.precision] * np.abs(want[np.isfinite(want)].astype(float)).max(initial=1e-3)
            for want in expected
        ]
        # Rows that affect each other can be compared only in the batch that the CPU had.
        picked: list[Any] = [(7 * turn + np.arange(rows)) % sample_rows for turn, rows in enumerate(batches)]
        if mode.alone:
            picked = [...]
        for picks in picked:
            outputs = run({name: array[picks] for name, array in inputs.items()})
            for spec, got, want, limit in zip(
                self._reference.outputs, outputs, expected, limits, strict=True
            ):
                if got.shape != want[picks].shape or not np.allclose(got, want[picks], 0, limit, True):
                    rows = sample_rows if mode.alone else len(picks)
                    raise ModelError(f"at {rows} rows, {spec.name} differs from the CPU's float32 answer")


def sample(reference: Model, rows: int = SAMPLE_ROWS) -> tuple[Inputs, Tensors]:
    """Inputs that the model accepts, and its outputs for them: its typical rows, or made-up ones.

    A fixed batch size is kept.
    """
    if real := typical.rows_of(reference, rows):
        return real, reference.run(real)
    rng = np.random.default_rng(0)

    def attempt(lowest: int, byte: int) -> tuple[Inputs, Tensors]:
        made = {}
        for name, dtype, shape in reference.inputs:
            sizes = [
                (SAMPLE_WIDTH if axis else rows) if size == VARIES else size
                for axis, size in enumerate(shape)
            ]
            values = rng.random(sizes)
            if dtype.kind != "f":
                values = np.where(values < 0.25, byte if dtype == np.uint8 else 1, 0.0)
            if shape[:1] == (VARIES,):
                values[-1] = 0
            made[name] = np.array(lowest + values, dtype)
        return made, reference.run(made)

    # First as a game's rows are. Neither that nor zero is valid input for every model.
    for lowest, byte in ((0, ONE), (0, 1)):
        with contextlib.suppress(ModelError):
            return attempt(lowest, byte)
    return attempt(1, 1)
