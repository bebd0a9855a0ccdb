"""Finds out whether a model's rows may share a call with other callers' rows."""

import contextlib

import numpy as np

from playmesh.backends import agreement
from playmesh.backends.base import Inputs, Tensors
from playmesh.backends.errors import ModelError
from playmesh.backends.model import VARIES, Model

ROWS = 4
ROUNDING = 1e-3  # of an output's largest magnitude: a kernel may add in another order at another size
MIXES = "a row's answer depends on the other rows, or on chance"


def obstacle(model: Model) -> str | None:
    """Why each request needs a call of its own, if it does. Raises ModelError if no call works."""
    try:
        inputs, outputs, _ = agreement.sample(model, ROWS)
    except ModelError:
        if any(VARIES in spec.shape[1:] for spec in model.inputs):
            return "no trial input suits it, so there is no telling whether its rows affect each other"
        agreement.sample(model, 1)
        return f"it takes 1 row, and fails on {ROWS}"
    for spec in model.inputs:
        if spec.shape[:1] != (VARIES,):
            return f"its batch size is fixed ({spec})"
    for spec, output in zip(model.outputs, outputs, strict=True):
        if output.shape[:1] != (ROWS,):
            return f"{spec.name} has shape {list(output.shape)} for {ROWS} rows"
    try:
        mixes = _depends_on_its_place(model, inputs, outputs) or _depends_on_the_others(
            model, inputs, outputs
        )
    except ModelError:
        return f"it takes {ROWS} rows, and fails on 1"
    return MIXES if mixes else None


def _depends_on_its_place(model: Model, inputs: Inputs, outputs: Tensors) -> bool:
    for row in (1, ROWS - 1):
        alone = model.run({name: array[row : row + 1] for name, array in inputs.items()})
        for got, want in zip(alone, outputs, strict=True):
            limit = ROUNDING * np.abs(want[np.isfinite(want)].astype(float)).max(initial=1)
            if got.shape != want[:1].shape or not np.allclose(got[0], want[row], 0, limit, True):
                return True
    return False


def _depends_on_the_others(model: Model, inputs: Inputs, outputs: Tensors) -> bool:
    """In the same place of a batch of the same size, a row's answer must not change by a single bit."""
    rng = np.random.default_rng(0)
    tame = {name: np.roll(array, 1, axis=0) for name, array in inputs.items()}
    wild = {  # for a maximum or a threshold over the batch
        name: (100 * rng.standard_normal(array.shape) if array.dtype.kind == "f" else 2 + array).astype(
            array.dtype
        )
        for name, array in inputs.items()
    }
    for others, kept in ((tame, 0), (tame, ROWS - 1), (wild, 1)):
        changed = {name: array.copy() for name, array in others.items()}
        for name, array in changed.items():
            array[kept] = inputs[name][kept]
        with contextlib.suppress(ModelError):  # not every model takes wild rows
            for got, want in zip(model.run(changed), outputs, strict=True):
                if got.shape != want.shape or not np.array_equal(got[kept], want[kept], equal_nan=True):
                    return True
    return False
