"""Between arrays and the inference service's messages."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import grpc
import numpy as np
from numpy.typing import NDArray

from playmesh_client._wire import DATATYPES, DTYPES, MAX_MESSAGE_BYTES, RequestError
from playmesh_client.v1.inference_pb2 import ModelInferRequest, ModelInferResponse

Inputs = Mapping[str, NDArray[Any]]
# Each input's name, type, and shape of one row. Calls with equal layouts can travel together.
Layout = tuple[tuple[str, np.dtype[Any], tuple[int, ...]], ...]

Content = bytes | memoryview

HEADER_BYTES = 2**16  # allowed for all of a request but its contents
LARGE_BYTES = 2**16


class Result(NamedTuple):
    outputs: dict[str, NDArray[Any]]  # read-only arrays, rows first
    version: int  # of the model that computed them


def _invalid(message: str) -> RequestError:
    return RequestError(grpc.StatusCode.INVALID_ARGUMENT, message)


def pack(inputs: Inputs) -> tuple[Layout, int, list[Content]]:
    """The layout, the number of rows, and each input's bytes: a copy, unless the array is read-only.

    Inputs that do not agree in their rows count as having none, and their layout has whole shapes.
    """
    layout, contents, rows = [], [], -1
    for name, array in inputs.items():
        if not isinstance(array, np.ndarray) or array.dtype not in DATATYPES:
            raise _invalid(f"input {name} must be a NumPy array of numbers or booleans")
        own = len(array) if array.ndim else 0
        rows = own if rows in (-1, own) else 0
    for name, array in inputs.items():
        layout.append((name, array.dtype, array.shape[1:] if rows else array.shape))
        is_kept = array.nbytes > LARGE_BYTES and array.flags.c_contiguous and not array.flags.writeable
        contents.append(array.data.cast("B") if is_kept else array.tobytes())
    if sum(map(len, contents)) > MAX_MESSAGE_BYTES - HEADER_BYTES:
        message = f"the inputs are over the limit of {MAX_MESSAGE_BYTES >> 20} MiB; send fewer rows at a time"
        raise RequestError(grpc.StatusCode.RESOURCE_EXHAUSTED, message)
    return tuple(layout), max(rows, 0), contents


def request(
    model: str,
    version: int | None,
    priority: int,
    layout: Layout,
    rows: int,
    contents: Sequence[Content],
    outputs: Sequence[str] = (),
) -> ModelInferRequest:
    try:
        message = ModelInferRequest(model_name=model, model_version="" if version is None else str(version))
        if priority:
            message.parameters["priority"].uint64_param = priority
        for name, dtype, shape in layout:
            message.inputs.add(name=name, datatype=DATATYPES[dtype], shape=(rows, *shape) if rows else shape)
        for name in outputs:
            message.outputs.add(name=name)
    except (TypeError, ValueError) as error:
        raise _invalid(f"names must be text, and the priority 0 or more: {error}") from None
    message.raw_input_contents.extend(map(bytes, contents))
    return message


def unpack(response: ModelInferResponse) -> Result:
    outputs = {
        tensor.name: np.frombuffer(raw, DTYPES[tensor.datatype]).reshape(tensor.shape[:])
        for tensor, raw in zip(response.outputs, response.raw_output_contents, strict=True)
    }
    return Result(outputs, int(response.model_version))
