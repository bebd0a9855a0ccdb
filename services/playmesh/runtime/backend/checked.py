"""Loads a model with the options asked for, as far as its answers still match the CPU's in float32."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from playmesh.games.base import ONE
from playmesh.runtime.backend import padded, precision
from playmesh.runtime.backend.model import VARIES, Cuda, Inputs, Model, ModelError, OutOfMemory, Tensors
from playmesh.runtime.backend.padded import DeviceThread, Padded

# Of an output's largest magnitude. A GPU multiplies float32 as TF32, which has 10 bits of mantissa.
TOLERANCE = {"fp32": 0.005, "fp16": 0.02, "int8": 0.2}
SAMPLE_ROWS = 64
SAMPLE_WIDTH = 8  # for a dimension that varies


class Mode(NamedTuple):
    max_batch: int
    gpu_bytes: int = 0  # the most that this version may take; 0 for the CPU
    precision: str = "fp32"
    padding: bool = False
    cuda_graphs: bool = False  # needs a GPU and padding

    def options(self) -> list[str]:
        """Those that are on."""
        names = (self.precision, "padding", "cuda_graphs")
        return list(itertools.compress(names, (self.precision != "fp32", self.padding, self.cuda_graphs)))


class Loaded(NamedTuple):
    run: Callable[[Inputs], Tensors]  # of up to `mode.max_batch` rows, from any thread
    mode: Mode
    fault: ModelError | None = None  # why the mode is less than was asked for


def load(file: Path, reference: Model, mode: Mode, device: DeviceThread) -> Loaded:
    """`reference` is the file on the CPU. Raises ModelError if the device disagrees with every option off."""
    if any(VARIES in spec.shape[1:] for spec in reference.inputs):
        mode = mode._replace(padding=False)
    mode = mode._replace(cuda_graphs=mode.cuda_graphs and mode.padding and bool(mode.gpu_bytes))
    faults: list[ModelError] = []
    example = functools.cache(lambda: sample(reference))
    for plainer in _plainer_modes(mode):
        while True:
            try:
                return Loaded(_checked(file, reference, plainer, example, device), plainer, *faults[:1])
            except OutOfMemory as error:
                if plainer.max_batch == 1:
                    raise
                faults.append(OutOfMemory(str(error)))  # a copy: its traceback holds the memory
                plainer = plainer._replace(max_batch=plainer.max_batch // 2)
            except ModelError as error:
                faults.append(type(error)(str(error)))
                break
    raise faults[-1]


def _plainer_modes(mode: Mode) -> Iterator[Mode]:
    """`mode`, then with ever more options off."""
    no_graphs = mode._replace(cuda_graphs=False)
    modes = [mode, no_graphs, mode._replace(precision="fp32"), no_graphs._replace(precision="fp32")]
    return iter(dict.fromkeys([*modes, modes[-1]._replace(padding=False)]))


def _checked(
    file: Path,
    reference: Model,
    mode: Mode,
    example: Callable[[], tuple[Inputs, Tensors]],
    device: DeviceThread,
) -> Callable[[Inputs], Tensors]:
    if not (mode.gpu_bytes or mode.options()):
        return reference.run
    source, sizes = precision.converted(file, mode.precision), padded.sizes(mode.max_batch)
    run: Callable[[Inputs], Tensors]
    if not (mode.padding or mode.gpu_bytes):
        run = Model(source).run
    elif not mode.padding:
        held = [device.call(Model, source, Cuda(mode.gpu_bytes))]
        run = functools.partial(device.call, lambda inputs: held[0].run(inputs))
        device.free_with(run, held)
    elif mode.gpu_bytes and not mode.cuda_graphs and precision.has_convolution(file):
        # A convolution remembers its plan for one shape only, so each size needs a session.
        # Each holds the weights, and memory for its rows.
        parts = {size: size + mode.max_batch / 4 for size in sizes}
        limits = {size: int(mode.gpu_bytes * part / sum(parts.values())) for size, part in parts.items()}
        run = Padded(lambda size: Model(source, Cuda(limits[size])), sizes, example(), device).run
    else:
        cuda = Cuda(mode.gpu_bytes, mode.cuda_graphs) if mode.gpu_bytes else None
        shared = functools.cache(lambda: Model(source, cuda))
        run = Padded(lambda _size: shared(), sizes, example(), device).run
    _compare(run, example(), sizes, TOLERANCE[mode.precision], [spec.name for spec in reference.outputs])
    return run


def sample(reference: Model, rows: int = SAMPLE_ROWS) -> tuple[Inputs, Tensors]:
    """Made-up inputs that the model accepts, and its outputs for them."""
    rng = np.random.default_rng(0)

    def attempt(lowest: int, byte: int) -> tuple[Inputs, Tensors]:
        made = {}
        for name, dtype, shape in reference.inputs:
            values = rng.random((rows, *(SAMPLE_WIDTH if width == VARIES else width for width in shape[1:])))
            if dtype.kind != "f":
                values = np.where(values < 0.25, byte if dtype == np.uint8 else 1, 0.0)
            values[-1] = 0
            made[name] = (lowest + values).astype(dtype)
        return made, reference.run(made)

    # First as a game's rows are. Neither that nor zero is valid input for every model.
    for lowest, byte in ((0, ONE), (0, 1)):
        with contextlib.suppress(ModelError):
            return attempt(lowest, byte)
    return attempt(1, 1)


def _compare(
    run: Callable[[Inputs], Tensors],
    example: tuple[Inputs, Tensors],
    sizes: Sequence[int],
    tolerance: float,
    names: Sequence[str],
) -> None:
    """Two batches at each size, so that an answer left over from an earlier call shows."""
    inputs, expected = example
    limits = [
        tolerance * np.abs(want[np.isfinite(want)].astype(float)).max(initial=1e-3) for want in expected
    ]
    first = 0
    for smaller, size in itertools.pairwise([0, *sizes]):
        for rows in (size, smaller + 1):
            picks, first = (first + np.arange(rows)) % SAMPLE_ROWS, first + 7
            outputs = run({name: array[picks] for name, array in inputs.items()})
            for name, got, want, limit in zip(names, outputs, expected, limits, strict=True):
                if got.shape != (rows, *want.shape[1:]) or not np.allclose(got, want[picks], 0, limit, True):
                    raise ModelError(f"at {rows} rows, {name} differs from the CPU's float32 answer")
