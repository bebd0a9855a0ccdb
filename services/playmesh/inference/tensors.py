"""Between the wire's messages and arrays. Every request is checked here against its model."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from grpc import StatusCode
from numpy.typing import NDArray

from playmesh.backends.model import VARIES, TensorSpec
from playmesh.inference.served import ALONE, Served
from playmesh_client import RequestError
from playmesh_client._wire import DATATYPES, MAX_MESSAGE_BYTES
from playmesh_client.v1.inference_pb2 import ModelInferRequest, ModelInferResponse

MAX_ROWS = 2**20
_TYPED_FIELDS = {
    "BOOL": "bool_contents",
    **dict.fromkeys(("INT8", "INT16", "INT32"), "int_contents"),
    **dict.fromkeys(("UINT8", "UINT16", "UINT32"), "uint_contents"),
    **{name: f"{name.lower()}_contents" for name in ("INT64", "UINT64", "FP32", "FP64")},
}


def invalid(message: str) -> RequestError:
    return RequestError(StatusCode.INVALID_ARGUMENT, message)


def read_inputs(
    request: ModelInferRequest, raw: Sequence[bytes | memoryview], served: Served
) -> dict[str, NDArray[Any]]:
    """In the order of the model's inputs, and then those that have a default."""
    needed, given = served.model.inputs, {tensor.name: index for index, tensor in enumerate(request.inputs)}
    specs = needed + [spec for spec in served.model.optional_inputs if spec.name in given]
    if len(request.inputs) != len(specs) or any(spec.name not in given for spec in specs):
        names = [tensor.name for tensor in request.inputs]
        raise invalid(f"{served.name} takes the inputs {[spec.name for spec in needed]}, not {names!r:.200}")
    if raw and len(raw) != len(specs):
        raise invalid(f"{len(raw)} raw_input_contents were given for {len(specs)} inputs")
    inputs: dict[str, NDArray[Any]] = {}
    for spec in specs:
        index = given[spec.name]
        inputs[spec.name] = read_tensor(request.inputs[index], raw[index] if raw else None, spec, not inputs)
    is_batched = served.max_batch != ALONE and len(specs) == len(needed)
    if is_batched and len(specs) > 1 and len({len(array) for array in inputs.values()}) > 1:
        raise invalid("the inputs differ in their number of rows")
    return inputs


def read_tensor(
    tensor: ModelInferRequest.InferInputTensor,
    raw: bytes | memoryview | None,
    spec: TensorSpec,
    needs_rows: bool = True,
) -> NDArray[Any]:
    datatype, shape = DATATYPES[spec.dtype], tensor.shape[:]
    if tensor.datatype != datatype:
        raise invalid(f"input {spec.name} must have the type {datatype}, not {tensor.datatype!r:.40}")
    if len(shape) != len(spec.shape) or any(
        want not in (VARIES, size) for size, want in zip(shape, spec.shape, strict=True)
    ):
        raise invalid(f"input {spec.name} must have the shape {list(spec.shape)}, not {shape!r:.200}")
    if min(shape, default=0) < 0 or (needs_rows and shape[:1] == [0]):
        raise invalid(f"input {spec.name} has the shape {shape}: zero rows, or a negative dimension")
    if shape and shape[0] > MAX_ROWS:
        raise invalid(f"input {spec.name} has the shape {shape}: a request may have {MAX_ROWS} rows")
    # No bytes bound an empty tensor's other dimensions, and a model may allocate by them.
    if not (elements := math.prod(shape)) and math.prod(filter(None, shape)) > MAX_MESSAGE_BYTES:
        raise invalid(f"input {spec.name} has the shape {shape}: it is empty, and otherwise too large")
    if raw is not None:
        if tensor.HasField("contents"):
            raise invalid(f"input {spec.name} has both raw and typed contents")
        if len(raw) != elements * spec.dtype.itemsize:
            raise invalid(
                f"input {spec.name} of shape {shape} needs "
                f"{elements * spec.dtype.itemsize} bytes, not {len(raw)}"
            )
        array = np.frombuffer(raw, np.uint8) != 0 if datatype == "BOOL" else np.frombuffer(raw, spec.dtype)
        return (array if array.flags.aligned else array.copy()).reshape(shape)
    if datatype not in _TYPED_FIELDS:
        raise invalid(f"input {spec.name}: {datatype} can only be sent in raw_input_contents")
    values = getattr(tensor.contents, field := _TYPED_FIELDS[datatype])
    if len(values) != elements:
        raise invalid(
            f"input {spec.name} of shape {shape} needs {elements} values in {field}, not {len(values)}"
        )
    try:
        return np.fromiter(values, spec.dtype, elements).reshape(shape)
    except OverflowError:
        raise invalid(f"input {spec.name} has a value outside the range of {datatype}") from None


def wanted_outputs(request: ModelInferRequest, served: Served) -> list[int]:
    """As indexes into the model's outputs."""
    if not request.outputs:
        return list(range(len(served.model.outputs)))
    names = [spec.name for spec in served.model.outputs]
    for output in request.outputs:
        if output.name not in names:
            raise invalid(f"{served.name} has the outputs {names}, not {output.name!r:.80}")
        if output.parameters.keys() & {"classification", "shared_memory_region"}:
            raise RequestError(StatusCode.UNIMPLEMENTED, "an output cannot be classified, or shared")
    return list(dict.fromkeys(names.index(output.name) for output in request.outputs))


def read_parameter(owner: ModelInferRequest | ModelInferRequest.InferInputTensor, name: str) -> int:
    """0 if it is absent."""
    if name not in owner.parameters:
        return 0
    parameter = owner.parameters[name]
    if (
        parameter.WhichOneof("parameter_choice") not in ("int64_param", "uint64_param")
        or parameter.int64_param < 0
    ):
        raise invalid(f"the parameter {name} must be an integer, 0 or more")
    return parameter.int64_param or parameter.uint64_param


def write_outputs(
    response: ModelInferResponse, served: Served, wanted: list[int], outputs: list[NDArray[Any]]
) -> None:
    response.model_name, response.model_version = served.name, str(served.version)
    for index in wanted:
        array = outputs[index]
        response.outputs.add(
            name=served.model.outputs[index].name, datatype=DATATYPES[array.dtype], shape=array.shape
        )
        response.raw_output_contents.append(array.tobytes())
