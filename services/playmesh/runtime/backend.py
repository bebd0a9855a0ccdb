"""ONNX Runtime: the choice of device, and loaded models."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from playmesh.errors import PlaymeshError
from playmesh.runtime import machine

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import
import onnxruntime as ort

CUDA = "CUDAExecutionProvider"
VARIES = -1
_FLOATS = {"float": "float32", "double": "float64"}
_NUMERIC = re.compile(r"tensor\((bool|u?int(?:8|16|32|64)|float16|float|double)\)")


class ModelError(PlaymeshError):
    """A model cannot be loaded, or failed on some input."""


class Device(NamedTuple):
    name: str  # cpu or cuda:N
    reason: str


class TensorSpec(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # rows first; VARIES where any size will do

    def __str__(self) -> str:
        return f"{self.name} {self.dtype} {list(self.shape)}"


class Model:
    """Any number of threads may call `run` at once. With one thread, a call computes on its caller's."""

    def __init__(self, source: bytes | Path, device: str = "cpu", threads: int = 1) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # errors arrive as exceptions
        options.enable_mem_pattern = False  # it keeps a plan for every shape ever seen
        providers: list[Any] = ["CPUExecutionProvider"]
        if device != "cpu":
            cuda = {"device_id": device.removeprefix("cuda:"), "cudnn_conv_algo_search": "HEURISTIC"}
            providers.insert(0, (CUDA, cuda))
        try:
            # With fallback, one error would move the model to the CPU for good.
            self._session = ort.InferenceSession(source, options, providers, enable_fallback=0)
        except Exception as error:
            raise ModelError(_one_line(error)) from None
        if device != "cpu" and self._session.get_providers()[0] != CUDA:
            raise ModelError("ONNX Runtime could not load its CUDA libraries (CUDA 13 and cuDNN 9)")
        self.inputs = [_spec(tensor) for tensor in self._session.get_inputs()]
        self.outputs = [_spec(tensor) for tensor in self._session.get_outputs()]
        self.metadata: dict[str, str] = dict(self._session.get_modelmeta().custom_metadata_map)
        self._output_names = [spec.name for spec in self.outputs]

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """The outputs, in the order of `self.outputs`."""
        try:
            outputs: list[NDArray[Any]] = self._session.run(self._output_names, inputs)
        except Exception as error:
            raise ModelError(_one_line(error)) from None
        return outputs


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:400]


def _spec(tensor: Any) -> TensorSpec:
    match = _NUMERIC.fullmatch(tensor.type)
    if not match:
        raise ModelError(f"{tensor.name} is a {tensor.type}; only numeric and boolean tensors are served")
    shape = tuple(size if isinstance(size, int) else VARIES for size in tensor.shape)
    return TensorSpec(tensor.name, np.dtype(_FLOATS.get(match[1], match[1])), shape)


def choose_device(setting: str) -> Device:
    """`auto` takes the first GPU if a model really runs on it. A named GPU must work."""
    if setting == "cpu":
        return Device("cpu", "inference.device asks for it")
    name = "cuda:0" if setting == "auto" else setting
    fault = _cuda_fault(name)
    if fault is None:
        return Device(name, "a trial model ran on it")
    if setting == "auto":
        return Device("cpu", fault)
    raise PlaymeshError(
        f"inference.device={setting} cannot work: {fault}. Mend that, or set inference.device=auto"
    )


def _cuda_fault(device: str) -> str | None:
    if not machine.has_nvidia_driver():
        return "no NVIDIA driver was found (libcuda.so.1)"
    if CUDA not in ort.get_available_providers():
        return "this ONNX Runtime has no CUDA support; install onnxruntime-gpu in place of onnxruntime"
    try:
        ort.preload_dlls()
        Model(trial_model(), device).run({"x": np.ones((1, 1, 3, 3), np.float32)})
    except (ModelError, OSError) as error:
        return f"{error}; it needs driver 580 or later, and the libraries from playmesh's `cuda` extra"
    return None


def trial_model() -> bytes:
    """A convolution, since a missing cuDNN shows only at the first one."""
    import onnx.parser

    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 18]>
        trial (float[1, 1, 3, 3] x) => (float[1, 1, 1, 1] y) { y = Conv(x, x) }
    """)
    return bytes(model.SerializeToString())
