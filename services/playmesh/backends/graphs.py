"""Prepares a model for a GPU. Its weights become inputs, so that versions can share their sessions."""

import copy
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from playmesh.backends import compact, layout
from playmesh.backends.base import CPU_PROVIDER
from playmesh.backends.errors import explained
from playmesh.backends.mode import Mode
from playmesh.rules.base import POLICY, ROWS
from playmesh_client._wire import BITS, COLUMNS, REST

READ_ON_THE_HOST = ("Resize", "Upsample")  # their scales decide a shape
WIDE = "/as_float"
MOVES = ("Slice", "Gather", "Split", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Identity")


class Split(NamedTuple):
    graph: bytes  # an ONNX model, the same for versions that differ only in their weights
    weights: dict[str, NDArray[Any]]  # by the name of its input


def folded(file: Path, folder: Path) -> Path:
    """With whatever depends on weights alone worked out, in float32. Large tensors go in a side file."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folder / "folded.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    ort.InferenceSession(file, options, [CPU_PROVIDER])
    return folder / "folded.onnx"


class Folded:
    """A file, read once for all of the modes that are tried."""

    def __init__(self, file: Path) -> None:
        with explained(), tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
            model = onnx.load(file, load_external_data=False)
            # Folding would widen float16 to float32, for the CPU's sake.
            if all(tensor.data_type != TensorProto.FLOAT16 for tensor in model.graph.initializer):
                file = folded(file, Path(folder))
                model = onnx.load(file, load_external_data=False)
            self._weights = _take_weights(model.graph, str(file.parent))
            onnx.load_external_data_for_model(model, str(file.parent))
        for label in ("metadata_props", "doc_string", "model_version"):
            model.ClearField(label)
        del model.graph.value_info[:]
        self._model = model
        self.has_convolutions = any(node.op_type == "Conv" for node in model.graph.node)

    def split(self, mode: Mode, does: compact.OnDevice) -> Split:
        model, weights = copy.deepcopy(self._model), dict(self._weights)
        with explained():
            if mode.nhwc and mode.swapped:
                layout.to_nhwc(model, weights)
            elif mode.nhwc:  # from constants, the provider makes NHWC itself, and fuses the biases too
                _put_back(model.graph, weights)
            _widen_bytes(model.graph)
            if does.unpacks:
                _unpack_rows(model.graph)
            if does.picks:
                _pick_columns(model.graph)
            for number, node in enumerate(model.graph.node):
                node.name = f"{number}:{node.name}"  # by which `computing_nodes` knows it
            return Split(model.SerializeToString(), weights)


def _take_weights(graph: onnx.GraphProto, folder: str) -> dict[str, NDArray[Any]]:
    """Scalars and integers stay, since kernels are chosen and fused by them."""
    fixed = {name for node in graph.node if node.op_type in READ_ON_THE_HOST for name in node.input[1:]}
    inputs, weights = {tensor.name for tensor in graph.input}, {}
    tensors = sorted(graph.initializer, key=lambda tensor: tensor.name)
    for tensor in tensors:
        is_float = tensor.data_type in (TensorProto.FLOAT, TensorProto.FLOAT16)
        if is_float and tensor.dims and all(tensor.dims) and tensor.name not in fixed:
            weights[tensor.name] = numpy_helper.to_array(tensor, folder)
            if tensor.name not in inputs:
                graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    del graph.initializer[:]
    graph.initializer.extend(tensor for tensor in tensors if tensor.name not in weights)
    return weights


def _put_back(graph: onnx.GraphProto, weights: dict[str, NDArray[Any]]) -> None:
    for tensor in [tensor for tensor in graph.input if tensor.name in weights]:
        graph.initializer.append(numpy_helper.from_array(weights.pop(tensor.name), tensor.name))
        graph.input.remove(tensor)


def _widen_bytes(graph: onnx.GraphProto) -> None:
    """Cast an input of bytes before it is sliced, rather than after. WebGPU cannot slice bytes."""
    outputs = {tensor.name for tensor in graph.output}

    def readers(name: str) -> list[NodeProto]:
        return [node for node in graph.node if name in node.input]

    def ends_as_float(node: NodeProto, name: str) -> bool:
        if node.op_type == "Cast":
            return any(a.name == "to" and a.i == TensorProto.FLOAT for a in node.attribute)
        return (
            node.op_type in MOVES
            and name not in node.input[1:]
            and outputs.isdisjoint(node.output)
            and all(ends_as_float(reader, moved) for moved in node.output for reader in readers(moved))
        )

    for tensor in graph.input:
        if tensor.type.tensor_type.elem_type == TensorProto.UINT8:
            name, wide = tensor.name, tensor.name + WIDE
            moves = [node for node in readers(name) if node.op_type in MOVES and ends_as_float(node, name)]
            for node in moves:
                node.input[0] = wide
            if moves:
                graph.node.insert(0, helper.make_node("Cast", [name], [wide], to=TensorProto.FLOAT))


def _table(name: str, kind: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, [None, None])


def _unpack_rows(graph: onnx.GraphProto) -> None:
    """The rows are made on the device, as floats, from their bits and their other bytes."""
    bits, rest, whole = ROWS + BITS, ROWS + REST, ROWS + ":whole"
    graph.input.remove(next(tensor for tensor in graph.input if tensor.name == ROWS))
    graph.input.extend([_table(bits, TensorProto.UINT8), _table(rest, TensorProto.UINT8)])
    graph.initializer.append(numpy_helper.from_array(compact.UNPACKED.astype(np.float32), f"{bits}/table"))
    for node in graph.node:
        if node.op_type in ("Cast", "Shape") and node.input[0] == ROWS:
            node.input[0] = whole
    front = [
        helper.make_node("Cast", [bits], [f"{bits}/index"], to=TensorProto.INT32),
        helper.make_node("Gather", [f"{bits}/table", f"{bits}/index"], [f"{bits}/flags"]),
        helper.make_node("Flatten", [f"{bits}/flags"], [bits + WIDE]),
        helper.make_node("Cast", [rest], [rest + WIDE], to=TensorProto.FLOAT),
        helper.make_node("Concat", [bits + WIDE, rest + WIDE], [whole], axis=1),
    ]
    if any(ROWS in node.input or _has_branches(node) for node in graph.node):
        front.append(helper.make_node("Cast", [whole], [ROWS], to=TensorProto.UINT8))
    for node in reversed(front):
        graph.node.insert(0, node)


def _pick_columns(graph: onnx.GraphProto) -> None:
    """A run fetches either the whole policy, or these columns of it."""
    graph.input.append(_table(POLICY + COLUMNS, TensorProto.INT32))
    graph.node.append(
        helper.make_node("GatherElements", [POLICY, POLICY + COLUMNS], [compact.PICKED], axis=1)
    )
    graph.output.append(_table(compact.PICKED, TensorProto.FLOAT))


def _has_branches(node: NodeProto) -> bool:
    return any(attribute.HasField("g") for attribute in node.attribute)


def computing_nodes(graph: onnx.GraphProto) -> Iterator[NodeProto]:
    """Those that touch the inputs' values. The others work out shapes, which belongs on the CPU."""
    values = {tensor.name for tensor in graph.input}
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and (
            _has_branches(node) or not values.isdisjoint(node.input)
        ):
            values.update(name for name in node.output if name)
            yield node
