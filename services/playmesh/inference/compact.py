"""Reads and checks a request that uses the extension `compact_tensors`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from playmesh.backends.model import VARIES, TensorSpec
from playmesh.inference.served import ALONE, Served, rows_of
from playmesh.inference.tensors import invalid, read_tensor
from playmesh_client._wire import BITS, COLUMNS, MAX_MESSAGE_BYTES, REST
from playmesh_client.v1.inference_pb2 import ModelInferRequest

Arrays = dict[str, NDArray[Any]]
Columns = Mapping[int, str]  # the inputs that name columns, by their output's index

BYTE, INDEX = np.dtype(np.uint8), np.dtype(np.int16)


def is_used(request: ModelInferRequest, served: Served) -> bool:
    return any(
        tensor.name.endswith((BITS, COLUMNS))
        and all(tensor.name != spec.name for spec in served.model.inputs)
        for tensor in request.inputs
    )


def read(
    request: ModelInferRequest, raw: Sequence[bytes | memoryview], served: Served
) -> tuple[Arrays, Columns]:
    """The inputs stay compact: the model's own threads unpack them, or its device does."""
    if served.max_batch == ALONE:
        raise invalid(
            f"{served.name} takes each request as a call of its own, so it takes no compact tensors"
        )
    if raw and len(raw) != len(request.inputs):
        raise invalid(f"{len(raw)} raw_input_contents were given for {len(request.inputs)} inputs")
    unread = {tensor.name: index for index, tensor in enumerate(request.inputs)}
    if len(unread) < len(request.inputs):
        raise invalid("an input is given twice")

    def take(spec: TensorSpec) -> NDArray[Any]:
        if (index := unread.pop(spec.name, None)) is None:
            raise invalid(f"{served.name} needs the input {spec.name}")
        return read_tensor(request.inputs[index], raw[index] if raw else None, spec)

    inputs, columns = {}, {}
    for spec in served.model.inputs:
        if spec.name + BITS in unread and spec.dtype == BYTE and _is_table(spec):
            bits = take(TensorSpec(spec.name + BITS, BYTE, (VARIES, VARIES)))
            if (rest := spec.shape[1] - 8 * bits.shape[1]) < 0 or len(bits) * spec.shape[
                1
            ] > MAX_MESSAGE_BYTES:
                raise invalid(f"input {spec.name}{BITS} unpacks to more than {spec}, or a message, can hold")
            inputs[spec.name + BITS] = bits
            if rest:
                inputs[spec.name + REST] = take(TensorSpec(spec.name + REST, BYTE, (len(bits), rest)))
        else:
            inputs[spec.name] = take(spec)
    for index, spec in enumerate(served.model.outputs):
        if spec.name + COLUMNS in unread and _is_table(spec):
            name = columns[index] = spec.name + COLUMNS
            wanted = inputs[name] = take(TensorSpec(name, INDEX, (rows_of(inputs), VARIES)))
            if not (
                0 < wanted.shape[1] <= spec.shape[1] and 0 <= wanted.min() <= wanted.max() < spec.shape[1]
            ):
                raise invalid(
                    f"input {spec.name}{COLUMNS} must name up to {spec.shape[1]} columns, counted from 0"
                )
    if unread:
        raise invalid(f"{served.name} has no use for the inputs {list(unread)!r:.200}")
    if len({len(array) for array in inputs.values()}) > 1:
        raise invalid("the inputs differ in their number of rows")
    return inputs, columns


def _is_table(spec: TensorSpec) -> bool:
    return len(spec.shape) == 2 and spec.shape[1] != VARIES


def answer_row_bytes(served: Served, inputs: Arrays, columns: Columns) -> int:
    specs = served.model.outputs
    spared = (
        (specs[at].shape[1] - inputs[name].shape[1]) * specs[at].dtype.itemsize
        for at, name in columns.items()
    )
    return served.output_row_bytes - int(sum(spared))
