"""A float32 model in a narrower type, converted by ONNX Runtime's own tools."""

import contextlib
import functools
import logging
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from types import SimpleNamespace

import llvmlite.binding
import numpy as np
import onnx

from playmesh.backends import graphs
from playmesh.backends.base import Inputs, Source
from playmesh.backends.errors import ModelError


@contextlib.contextmanager
def _converting(precision: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the tools raise many kinds
        raise ModelError(f"it cannot be converted to {precision}: {error!r:.300}") from None


def converted(file: Path, precision: str, typical: Inputs | None = None) -> Source:
    """With its weights inside, as the CPU wants them. Its inputs and outputs keep their types.

    With `typical` rows, int8 is for its convolutions. Otherwise it is for its matrix products.
    """
    if precision == "fp32":
        return file
    with _converting(precision), tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
        model = onnx.load(graphs.folded(file, Path(folder)))
        return _fp16(model, ()) if precision == "fp16" else _int8(model, Path(folder), typical)


def converted_graph(split: graphs.Split, precision: str) -> bytes:
    """The inputs for the weights change their type, and no others."""
    if precision != "fp16":
        return split.graph
    with _converting(precision):
        return _fp16(onnx.load_from_string(split.graph), split.weights)


def _fp16(model: onnx.ModelProto, narrowed: Collection[str]) -> bytes:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    kept = [
        tensor.name for tensor in (*model.graph.input, *model.graph.output) if tensor.name not in narrowed
    ]
    return bytes(convert_float_to_float16(model, keep_io_types=kept).SerializeToString())


def _int8(model: onnx.ModelProto, folder: Path, typical: Inputs | None) -> bytes:
    from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static

    def without_advice(record: logging.LogRecord) -> bool:
        return "onnxruntime" not in record.pathname

    out, is_reduced = folder / "int8.onnx", _sums_can_overflow()
    weights = {"per_channel": True, "reduce_range": is_reduced}
    logging.getLogger().addFilter(without_advice)
    try:
        if typical:
            _round_kernels(model, 64 if is_reduced else 127)
            # The scales are fixed. The residual sums stay in float32, or each block's rounding would pile up.
            quantize_static(
                model,
                out,
                SimpleNamespace(get_next=functools.partial(next, iter([typical]), None)),
                op_types_to_quantize=["Conv", "Relu"],
                nodes_to_exclude=[node.name for node in model.graph.node if _is_head(node)],
                activation_type=QuantType.QUInt8,
                **weights,
            )
        else:
            quantize_dynamic(model, out, ["MatMul"], **weights)
        return out.read_bytes()
    finally:
        logging.getLogger().removeFilter(without_advice)


def _sums_can_overflow() -> bool:
    """Without VNNI, an x86 CPU adds products in 16 bits, so the weights may have only seven."""
    has = llvmlite.binding.get_host_cpu_features().get
    return bool(has("sse2") and not (has("avx512vnni") or has("avxvnni")))


def _round_kernels(model: onnx.ModelProto, steps: int) -> None:
    """To int8's grid, keeping each kernel's sum. Neighbouring cells are alike, so their errors cancel."""
    names = {node.input[1] for node in model.graph.node if node.op_type == "Conv" and not _is_head(node)}
    for tensor in model.graph.initializer:
        if tensor.name in names:
            kernels = onnx.numpy_helper.to_array(tensor).reshape(*tensor.dims[:2], -1)
            scales = np.abs(kernels).max(axis=(1, 2), keepdims=True).clip(1e-30) / steps
            rounded = np.floor(exact := kernels / scales)
            # The largest remainders are rounded up.
            ranks = (rounded - exact).argsort().argsort()
            rounded += ranks < (exact - rounded).sum(axis=2, keepdims=True).round()
            tensor.CopyFrom(
                onnx.numpy_helper.from_array((rounded * scales).reshape(tensor.dims), tensor.name)
            )


def _is_head(node: onnx.NodeProto) -> bool:
    """A 1x1 convolution costs little, and the logits of illegal moves would stretch its range."""
    return node.op_type == "Conv" and any(
        a.name == "kernel_shape" and max(a.ints) == 1 for a in node.attribute
    )
