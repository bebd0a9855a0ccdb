"""The interface to an execution provider."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

Inputs = Mapping[str, NDArray[Any]]
Tensors = list[NDArray[Any]]
Run = Callable[[Inputs], Tensors]
Source = bytes | Path  # an ONNX model
Session = Any  # onnxruntime.InferenceSession
Buffer = Any  # onnxruntime.OrtValue

CPU_PROVIDER = "CPUExecutionProvider"


class SessionOptions(NamedTuple):
    """A backend ignores those that its provider lacks."""

    memory_bytes: int = 0  # the most for activations
    graphs: bool = False  # capture each shape's kernels, and replay them
    tensor_cores: bool = False  # float32 may be rounded to TF32
    nhwc: bool = False  # channels last, with a convolution's bias fused into it
    threads: int = 1


class Backend(ABC):
    """One provider, on the one device that a process uses."""

    is_gpu = True
    has_graphs = has_tf32 = has_nhwc = False
    has_streams = False  # several threads may run a session at once; otherwise one makes every call

    @abstractmethod
    def open(self, source: Source, options: SessionOptions) -> Session:
        """Never on another provider than this one. A GPU's session must come from `gpu_session`."""

    @abstractmethod
    def allocate(self, like: NDArray[Any]) -> Buffer:
        """In the device's memory. It can be bound to any of this backend's sessions."""

    def host_memory(self, size: int) -> NDArray[np.uint8]:
        """Bytes that the device copies to and from quickly. They last as long as any view of them."""
        return np.empty(size, np.uint8)

    def remedy(self, fault: str) -> str:
        """What to do about a trial computation that failed so."""
        return "reinstall playmesh in a fresh environment"


def common_options(options: SessionOptions) -> Any:
    common = ort.SessionOptions()
    common.intra_op_num_threads = options.threads
    common.log_severity_level = 4  # errors arrive as exceptions
    common.enable_mem_pattern = False  # it keeps a plan for every shape ever seen
    return common


def gpu_session(source: Source, common: Any, providers: list[Any] | None = None) -> Session:
    common.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # With fallback, one error would move the model to the CPU for good.
    return ort.InferenceSession(source, common, providers, enable_fallback=0)
