"""A float32 model in a narrower type, converted by ONNX Runtime's own tools."""

import contextlib
import functools
import logging
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from types import SimpleNamespace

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

    # Seven bits cannot overflow on CPUs without VNNI.
    out, weights = folder / "int8.onnx", {"per_channel": True, "reduce_range": True}
    logging.getLogger().addFilter(without_advice)
    try:
        if typical:
            # Convolutions gain only if their results stay in int8 from one to the next, at fixed scales.
            quantize_static(
                model,
                out,
                SimpleNamespace(get_next=functools.partial(next, iter([typical]), None)),
                op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool", "GlobalAveragePool"],
                nodes_to_exclude=[node.name for node in model.graph.node if _is_head(node)],
                activation_type=QuantType.QUInt8,
                **weights,
            )
        else:
            quantize_dynamic(model, out, ["MatMul"], **weights)
        return out.read_bytes()
    finally:
        logging.getLogger().removeFilter(without_advice)


def _is_head(node: onnx.NodeProto) -> bool:
    """A 1x1 convolution costs little, and the logits of illegal moves would stretch its range."""
    return node.op_type == "Conv" and any(
        a.name == "kernel_shape" and max(a.ints) == 1 for a in node.attribute
    )
