"""Whether another way to run a model answers as the CPU does in float32."""

import contextlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from playmesh.backends import typical
from playmesh.backends.base import Inputs, Run, Tensors
from playmesh.backends.errors import Mismatch, ModelError
from playmesh.backends.mode import Mode
from playmesh.backends.model import VARIES, Model
from playmesh.backends.typical import Positions
from playmesh.rules.base import ONE, POLICY, ROWS
from playmesh_client._wire import BITS, COLUMNS, REST

# For any one number, as a share of its output's largest magnitude. A game's model in int8 is spared it.
TOLERANCE = {"fp32": 0.005, "tf32": 0.02, "fp16": 0.02, "int8": 0.05}
# For a game's model in a reduced precision, as means over positions. One alone may have OUTLIER times that.
MOST_DIVERGENCE, MOST_VALUE_ERROR, OUTLIER = 0.01, 0.02, 10  # in nats; where a win is 1
SAMPLE_ROWS, MOST_COLUMNS = 64, 256
SAMPLE_WIDTH = 8  # for a dimension that varies


class Sample(NamedTuple):
    inputs: Inputs
    outputs: Tensors  # the CPU's
    legal: NDArray[Any] | None = None  # for real positions


def sample(reference: Model, rows: int = SAMPLE_ROWS, positions: Positions | None = None) -> Sample:
    """Of those `positions`, or else the model's own, or else of made-up rows. A fixed batch size is kept."""
    if positions := positions or typical.positions_of(reference):
        real, legal = positions.resized(rows)
        return Sample({ROWS: real}, reference.run({ROWS: real}), legal)
    if stored := typical.calibration_rows(reference):
        real = np.resize(stored[ROWS], (rows, stored[ROWS].shape[1]))
        return Sample({ROWS: real}, reference.run({ROWS: real}))
    rng = np.random.default_rng(0)

    def attempt(lowest: int, byte: int) -> Sample:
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
        return Sample(made, reference.run(made))

    # First as a game's rows are. Neither that nor zero is valid input for every model.
    for lowest, byte in ((0, ONE), (0, 1)):
        with contextlib.suppress(ModelError):
            return attempt(lowest, byte)
    return attempt(1, 1)


def search_errors(got: Tensors, want: Tensors, legal: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each position: the KL divergence of the policy over the legal moves, and the value's error."""

    def log_policy(logits: NDArray[Any]) -> NDArray[Any]:
        masked = np.where(legal, logits, -1e30).astype(float)
        masked -= masked.max(axis=1, keepdims=True)
        normalised: NDArray[Any] = masked - np.log(np.exp(masked).sum(axis=1, keepdims=True))
        return normalised

    with np.errstate(invalid="ignore"):  # NaN fails the checks
        ours, exact = log_policy(got[0]), log_policy(want[0])
        return (np.exp(exact) * (exact - ours)).sum(axis=1), np.abs(got[1] - want[1]).max(axis=1)


def check(
    run: Run, reference: Model, mode: Mode, given: Sample, batches: Iterable[int], packed: bool
) -> None:
    """Raises Mismatch. `batches` are numbers of rows, which with `packed` go as self-play sends them."""
    inputs, expected, legal = given
    is_judged_by_search = reference.is_a_games and mode.precision != "fp32" and not mode.alone
    if is_judged_by_search:
        legal = np.ones(expected[0].shape, bool) if legal is None else legal
        expected = [np.where(legal, expected[0], 0), expected[1]]
    limits = [
        TOLERANCE[mode.precision] * np.abs(want[np.isfinite(want)].astype(float)).max(initial=1e-3)
        for want in expected
    ]
    # Rows that affect each other can be compared only in the batch that the CPU had.
    chosen: list[Any] = [...]
    if not mode.alone:
        count = len(next(iter(inputs.values())))
        chosen = [(7 * turn + np.arange(rows)) % count for turn, rows in enumerate(batches)]
    errors = []
    for picks in chosen:
        batch, wanted = {name: array[picks] for name, array in inputs.items()}, [e[picks] for e in expected]
        moves = None if legal is None else legal[picks]
        outputs = _run_packed(run, batch[ROWS], wanted[0], moves) if packed else run(batch)
        if [got.shape for got in outputs] != [want.shape for want in wanted]:
            raise Mismatch("its outputs have other shapes than on the CPU")
        if is_judged_by_search and moves is not None:
            outputs = [np.where(moves, outputs[0], 0), outputs[1]]
            errors.append(search_errors(outputs, wanted, moves))
            if mode.precision == "int8":
                continue
        for spec, got, want, limit in zip(reference.outputs, outputs, wanted, limits, strict=True):
            if not np.allclose(got, want, 0, limit, True):
                where = "" if mode.alone else f"at {len(picks)} rows, "
                raise Mismatch(f"{where}{spec.name} differs from the CPU's float32 answer")
    if errors:
        divergence, value = map(np.concatenate, zip(*errors, strict=True))
        _require_small(
            f"in {mode.precision}, the policy diverges from float32's", divergence, MOST_DIVERGENCE
        )
        _require_small(f"in {mode.precision}, the value differs from float32's", value, MOST_VALUE_ERROR)


def _require_small(what: str, errors: NDArray[Any], limit: float) -> None:
    if not (errors.mean() <= limit and errors.max() <= OUTLIER * limit):
        raise Mismatch(f"{what} by {errors.mean():.2g} on average, and up to {errors.max():.2g}")


def _run_packed(run: Run, rows: NDArray[Any], logits: NDArray[Any], legal: NDArray[Any] | None) -> Tensors:
    """Asks for the legal moves alone. The `logits` that are expected stand in for the rest."""
    flags = int(np.append(np.isin(rows, (0, ONE)).all(axis=0), False).argmin()) // 8 * 8
    legal = np.ones(logits.shape, bool) if legal is None else legal
    width = min(int(legal.sum(axis=1).max()), MOST_COLUMNS)
    columns = np.argsort(~legal, axis=1, kind="stable")[:, :width].astype(np.int16)
    bits = np.packbits(rows[:, :flags], axis=1, bitorder="little")
    outputs = run({ROWS + BITS: bits, ROWS + REST: rows[:, flags:], POLICY + COLUMNS: columns})
    np.put_along_axis(policy := logits.copy(), columns, outputs[0], axis=1)
    return [policy, *outputs[1:]]
