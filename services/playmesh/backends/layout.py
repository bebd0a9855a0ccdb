"""Puts a graph's convolutions in NHWC, the layout of tensor cores, while their weights stay inputs.

The CUDA provider does so itself only for weights that are constants, which would make every swap build and
plan a new session. So each convolution becomes its NhwcConv here, and the filters are turned on the host.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

DOMAIN = "com.microsoft"
TO_NHWC, TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]
ELEMENTWISE = ("Relu", "LeakyRelu", "Sigmoid", "Tanh", "Add", "Sub", "Mul", "Div")


def to_nhwc(model: onnx.ModelProto, weights: dict[str, NDArray[Any]]) -> None:
    """In place. The `weights` are inputs of the graph."""
    rewrite = _Rewrite(model, weights)
    for node in model.graph.node:
        rewrite.add(node)
    rewrite.finish()
    if all(opset.domain != DOMAIN for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid(DOMAIN, 1))


class _Rewrite:
    def __init__(self, model: onnx.ModelProto, weights: dict[str, NDArray[Any]]) -> None:
        self._graph, self._weights = model.graph, weights
        shaped = onnx.shape_inference.infer_shapes(model).graph
        tensors = (*shaped.input, *shaped.value_info, *shaped.output)
        self._ranks = {tensor.name: len(tensor.type.tensor_type.shape.dim) for tensor in tensors}
        self._nodes: list[NodeProto] = []
        self._turned: dict[str, str] = {}  # the tensors that exist in NHWC, and their names there
        self._only_turned: set[str] = set()

    def add(self, node: NodeProto) -> None:
        if self._is_convolution(node):
            self._add_convolution(node)
        elif (
            node.op_type in ELEMENTWISE
            and not self._turned.keys().isdisjoint(node.input)
            and all(name in self._turned or self._ranks.get(name) == 4 for name in node.input)
        ):
            self._emit(node.op_type, [*map(self._in_nhwc, node.input)], self._result_of(node), like=node)
        else:
            has_branches = any(attribute.HasField("g") for attribute in node.attribute)
            for name in sorted(self._only_turned) if has_branches else node.input:
                self._need_in_nchw(name)
            self._nodes.append(node)

    def finish(self) -> None:
        for tensor in self._graph.output:
            self._need_in_nchw(tensor.name)
        nodes = [NodeProto.FromString(node.SerializeToString()) for node in self._nodes]
        del self._graph.node[:]
        self._graph.node.extend(nodes)
        if not any(attribute.HasField("g") for node in nodes for attribute in node.attribute):
            read = {name for node in nodes for name in node.input} | {t.name for t in self._graph.output}
            for tensor in [t for t in self._graph.input if t.name in self._weights and t.name not in read]:
                self._graph.input.remove(tensor)
                del self._weights[tensor.name]

    def _is_convolution(self, node: NodeProto) -> bool:
        return (
            node.op_type == "Conv"
            and node.input[1] in self._weights
            and self._weights[node.input[1]].ndim == 4
        )

    def _add_convolution(self, node: NodeProto) -> None:
        planes, filters, bias = [*node.input, ""][:3]
        result = self._result_of(node)
        # The kernel takes its filters to be in NHWC only if one of its inputs is a constant.
        zeros = np.zeros(len(self._weights[filters]), self._weights[filters].dtype)
        self._graph.initializer.append(numpy_helper.from_array(zeros, f"{result}/zeros"))
        inputs = [self._in_nhwc(planes), self._in_nhwc(filters), f"{result}/zeros"]
        self._emit("NhwcConv", inputs, f"{result}/unbiased" if bias else result, like=node).domain = DOMAIN
        if bias:
            self._emit("Add", [f"{result}/unbiased", bias], result)

    def _result_of(self, node: NodeProto) -> str:
        self._only_turned.add(name := node.output[0])
        return self._turned.setdefault(name, f"{name}/nhwc")

    def _in_nhwc(self, name: str) -> str:
        if name not in self._turned:
            turned = self._turned[name] = f"{name}/nhwc"
            if name in self._weights:
                array = self._weights[turned] = np.ascontiguousarray(self._weights[name].transpose(TO_NHWC))
                kind = helper.np_dtype_to_tensor_dtype(array.dtype)
                self._graph.input.append(helper.make_tensor_value_info(turned, kind, array.shape))
            else:
                self._nodes.append(helper.make_node("Transpose", [name], [turned], perm=TO_NHWC))
        return self._turned[name]

    def _need_in_nchw(self, name: str) -> None:
        """Before a pooling, the provider cancels this against its own turn to NHWC."""
        if name in self._only_turned:
            self._only_turned.remove(name)
            self._nodes.append(helper.make_node("Transpose", [self._turned[name]], [name], perm=TO_NCHW))

    def _emit(
        self, operator: str, inputs: list[str], output: str, like: NodeProto | None = None
    ) -> NodeProto:
        self._nodes.append(node := helper.make_node(operator, inputs, [output]))
        node.attribute.extend(like.attribute if like else ())
        return node
