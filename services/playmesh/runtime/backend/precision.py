"""A float32 model in a narrower type, converted by ONNX Runtime's own tools. Its tensors keep their types."""

import logging
import tempfile
from pathlib import Path

import onnx
import onnxruntime as ort

from playmesh.runtime.backend.model import ModelError


def converted(file: Path, precision: str) -> bytes | Path:
    if precision == "fp32":
        return file
    try:
        return {"fp16": _fp16, "int8": _int8}[precision](_folded(file))
    except Exception as error:  # the tools raise many kinds
        raise ModelError(f"it cannot be converted to {precision}: {error!r:.300}") from None


def _folded(file: Path) -> onnx.ModelProto:
    """With whatever depends on weights alone worked out first, while it is still in float32."""
    with tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = f"{folder}/folded.onnx"
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        ort.InferenceSession(file, options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


def _fp16(graph: onnx.ModelProto) -> bytes:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    return bytes(convert_float_to_float16(graph, keep_io_types=True).SerializeToString())


def _int8(graph: onnx.ModelProto) -> bytes:
    from onnxruntime.quantization import quantize_dynamic

    def without_advice(record: logging.LogRecord) -> bool:
        return "onnxruntime" not in record.pathname

    logging.getLogger().addFilter(without_advice)
    try:
        with tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
            # Convolutions gain nothing from it. Seven bits cannot overflow on CPUs without VNNI.
            quantize_dynamic(
                graph, out := Path(folder) / "int8.onnx", ["MatMul"], per_channel=True, reduce_range=True
            )
            return out.read_bytes()
    finally:
        logging.getLogger().removeFilter(without_advice)


def has_convolution(file: Path) -> bool:
    return any("Conv" in node.op_type for node in onnx.load(file, load_external_data=False).graph.node)
