"""One ONNX Runtime session, and buffers bound to it."""

import contextlib
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from playmesh.errors import PlaymeshError

Inputs = Mapping[str, NDArray[Any]]
Tensors = list[NDArray[Any]]

CUDA = "CUDAExecutionProvider"
VARIES = -1
RUNS_TO_CAPTURE = 3  # ONNX Runtime captures a graph on its third run
_FLOATS = {"float": "float32", "double": "float64"}
_NUMERIC = re.compile(r"tensor\((bool|u?int(?:8|16|32|64)|float16|float|double)\)")
_NO_MEMORY = re.compile(
    "Failed to allocate memory|Available memory of|out of memory|bad_alloc|ALLOC_FAILED|ALLOCATION_FAILED"
    "|resource allocation failed"
)
_CUDA_FAILED = re.compile(r"CUDA error|(CUDA|CUBLAS|CUDNN\w*) failure")


class ModelError(PlaymeshError):
    """A model cannot be loaded, or failed on some input."""


class OutOfMemory(ModelError):
    pass


class CudaError(ModelError):
    """Such errors can leave the process's CUDA context unusable for good."""


class Cuda(NamedTuple):
    """Options for the process's one GPU: see `gpus.narrow_to`."""

    memory_bytes: int
    graphs: bool = False

    def provider_options(self) -> dict[str, str]:
        return {
            "gpu_mem_limit": str(self.memory_bytes),
            "arena_extend_strategy": "kSameAsRequested",  # doubling would waste up to half of the limit
            "cudnn_conv_algo_search": "HEURISTIC",  # the default times every algorithm at every load
            "enable_cuda_graph": str(int(self.graphs)),
        }


class TensorSpec(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # rows first; VARIES where any size will do

    def __str__(self) -> str:
        return f"{self.name} {self.dtype} {list(self.shape)}"


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no narrower base
        raise classified(error) from None


def classified(error: Exception) -> ModelError:
    text = " ".join(str(error).split())
    if isinstance(error, MemoryError) or _NO_MEMORY.search(text):
        return OutOfMemory(text[:400] or "out of memory")
    return (CudaError if _CUDA_FAILED.search(text) else ModelError)(text[:400])


def open_session(source: bytes | Path, cuda: Cuda | None, threads: int) -> tuple[Any, str]:
    """The session, and ONNX Runtime's name for the memory that it computes in."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors arrive as exceptions
    options.enable_mem_pattern = False  # it keeps a plan for every shape ever seen
    providers = [*([(CUDA, cuda.provider_options())] if cuda else []), "CPUExecutionProvider"]
    # With fallback, one error would move the model to the CPU for good.
    session = ort.InferenceSession(source, options, providers, enable_fallback=0)
    if cuda and session.get_providers()[0] != CUDA:
        raise ModelError("ONNX Runtime could not load CUDA 13 and cuDNN 9")
    return session, "cuda" if cuda else "cpu"


class Model:
    """Any number of threads may call `run` at once. With one thread, a call computes on its caller's."""

    def __init__(self, source: bytes | Path, cuda: Cuda | None = None, threads: int = 1) -> None:
        with _explained():
            self.session, self.memory = open_session(source, cuda, threads)
        self.graphs = bool(cuda and cuda.graphs)
        self.inputs = [_spec(tensor) for tensor in self.session.get_inputs()]
        self.outputs = [_spec(tensor) for tensor in self.session.get_outputs()]
        self.metadata: dict[str, str] = dict(self.session.get_modelmeta().custom_metadata_map)
        self._output_names = [spec.name for spec in self.outputs]

    def run(self, inputs: Inputs) -> Tensors:
        """The outputs, in the order of `self.outputs`."""
        try:
            outputs: Tensors = self.session.run(self._output_names, inputs)
        except Exception as error:
            raise classified(error) from None
        return outputs


class Binding:
    """Buffers of one size on the model's device, used for every call. One thread must make and call it."""

    def __init__(self, model: Model, inputs: Inputs, outputs: Sequence[NDArray[Any]], number: int) -> None:
        """The arrays give the shapes. `number` counts the model's bindings from 1."""
        self._session, self._options = model.session, ort.RunOptions()
        if model.graphs:
            self._options.add_run_config_entry("gpu_graph_id", str(number))

        def buffer(like: NDArray[Any]) -> Any:
            return ort.OrtValue.ortvalue_from_shape_and_type(like.shape, like.dtype.type, model.memory, 0)

        with _explained():
            # A graph replays fixed addresses, so inputs too must live on the device.
            self._inputs = {name: buffer(array) for name, array in inputs.items()}
            self._outputs = [buffer(array) for array in outputs]
            self._binding = self._session.io_binding()
            for name, value in self._inputs.items():
                self._binding.bind_ortvalue_input(name, value)
            for spec, value in zip(model.outputs, self._outputs, strict=True):
                self._binding.bind_ortvalue_output(spec.name, value)
        for _ in range(RUNS_TO_CAPTURE if model.graphs else 0):
            self.run(inputs, 0)

    def run(self, inputs: Inputs, rows: int) -> Tensors:
        """Copies of the outputs' first `rows`. Each step waits for the device before it returns."""
        with _explained():
            for name, value in self._inputs.items():
                value.update_inplace(inputs[name])
            self._session.run_with_iobinding(self._binding, self._options)
            return [value.numpy()[:rows].copy() for value in self._outputs]


def _spec(tensor: Any) -> TensorSpec:
    match = _NUMERIC.fullmatch(tensor.type)
    if not match:
        raise ModelError(f"{tensor.name} is a {tensor.type}; only numeric and boolean tensors are served")
    shape = tuple(size if isinstance(size, int) else VARIES for size in tensor.shape)
    return TensorSpec(tensor.name, np.dtype(_FLOATS.get(match[1], match[1])), shape)


def load_cuda_libraries() -> None:
    """From pip's NVIDIA packages, if they are there."""
    with contextlib.redirect_stdout(io.StringIO()):  # it prints what it cannot find
        ort.preload_dlls()


def cuda_fault() -> str | None:
    """Why ONNX Runtime cannot use this process's GPU, with the remedy."""
    if CUDA not in ort.get_available_providers():
        return "this ONNX Runtime has no CUDA support; uninstall onnxruntime and reinstall onnxruntime-gpu"
    load_cuda_libraries()
    try:
        trial(Cuda(2**28))
    except OutOfMemory:
        return "its memory is full; nvidia-smi shows what is using it"
    except ModelError as error:
        return f"{error}; `pip install 'onnxruntime-gpu[cuda,cudnn]'` brings the libraries"
    return None


def trial(cuda: Cuda | None) -> None:
    """Run a convolution, since a missing cuDNN shows only at the first one."""
    import onnx.parser

    graph = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 18]>
        trial (float[1, 1, 3, 3] x) => (float[1, 1, 1, 1] y) { y = Conv(x, x) }
    """)
    (answer,) = Model(graph.SerializeToString(), cuda).run({"x": np.full((1, 1, 3, 3), 2, np.float32)})
    if not abs(answer.item() - 36) < 0.1:
        raise ModelError(f"a trial convolution gave {answer.item()} in place of 36")
