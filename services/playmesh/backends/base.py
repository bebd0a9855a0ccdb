"""The interface to an execution provider."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import onnxruntime as ort
from numpy.typing import NDArray

Inputs = Mapping[str, NDArray[Any]]
Tensors = list[NDArray[Any]]
Source = bytes | Path  # an ONNX model
Session = Any  # onnxruntime.InferenceSession
Buffer = Any  # onnxruntime.OrtValue

CPU_PROVIDER = "CPUExecutionProvider"


class SessionOptions(NamedTuple):
    """A backend ignores those that its provider lacks."""

    memory_bytes: int = 0  # the most for activations
    graphs: bool = False  # capture each shape's kernels, and replay them
    half: bool = False  # the model computes in float16
    threads: int = 1


class Backend(ABC):
    """One provider, on the one device that a process uses. With a GPU, one thread makes every call."""

    is_gpu = True
    has_graphs = False
    plans_one_shape = False  # whether a convolution plans again whenever its input's shape changes

    @abstractmethod
    def open(self, source: Source, options: SessionOptions) -> Session:
        """Never on another provider than this one. A GPU's session must come from `gpu_session`."""

    @abstractmethod
    def allocate(self, like: NDArray[Any]) -> Buffer:
        """In the device's memory. It can be bound to any of this backend's sessions."""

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
