"""ONNX Runtime's CUDA provider, for NVIDIA cards."""

import contextlib
import ctypes
import functools
import io
import re
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from playmesh.backends import base
from playmesh.backends.base import Backend, Buffer, Session, SessionOptions, Source
from playmesh.backends.cuda_driver import Driver
from playmesh.backends.device import free_with
from playmesh.backends.errors import ModelError
from playmesh.hardware import gpus
from playmesh.hardware.gpus import Gpu

PROVIDER = "CUDAExecutionProvider"
_NO_KERNEL = re.compile("no kernel image|NoKernelImage|invalid device function|InvalidDeviceFunction")


def provider_options(options: SessionOptions) -> dict[str, str]:
    return {
        "gpu_mem_limit": str(options.memory_bytes),
        "arena_extend_strategy": "kSameAsRequested",  # doubling would waste up to half of the limit
        "cudnn_conv_algo_search": "HEURISTIC",  # the default times every algorithm at every load
        "enable_cuda_graph": str(int(options.graphs)),
        # TF32 has no more mantissa than float16. Turning it off takes any convolution off the tensor cores.
        "use_tf32": str(int(options.tensor_cores)),
        "prefer_nhwc": str(int(options.nhwc)),
        "fuse_conv_bias": str(int(options.nhwc)),  # in NCHW, it would first have to clear the output
    }


def load_libraries() -> None:
    """From pip's NVIDIA packages, if they are there."""
    with contextlib.redirect_stdout(io.StringIO()):  # it prints what it cannot find
        ort.preload_dlls()


class Cuda(Backend):
    has_graphs = has_tf32 = has_nhwc = has_streams = True

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        if PROVIDER in ort.get_available_providers():
            load_libraries()

    @functools.cached_property
    def _driver(self) -> Driver:
        return Driver(self._gpu.uuid)

    def open(self, source: Source, options: SessionOptions) -> Session:
        if PROVIDER not in ort.get_available_providers():
            raise ModelError("this ONNX Runtime has no CUDA support")
        chosen = provider_options(options) | {"device_id": str(self._driver.ordinal)}
        providers = [(PROVIDER, chosen), base.CPU_PROVIDER]
        session = base.gpu_session(source, base.common_options(options), providers)
        if session.get_providers()[0] != PROVIDER:
            raise ModelError("ONNX Runtime could not load CUDA 13 and cuDNN 9")
        return session

    def allocate(self, like: NDArray[Any]) -> Buffer:
        return ort.OrtValue.ortvalue_from_shape_and_type(
            like.shape, like.dtype.type, "cuda", self._driver.ordinal
        )

    def host_memory(self, size: int) -> NDArray[np.uint8]:
        address = self._driver.allocate_pinned(size)
        block = (ctypes.c_uint8 * size).from_address(address)
        free_with(block, functools.partial(self._driver.free_pinned, address))
        return np.ctypeslib.as_array(block)

    def remedy(self, fault: str) -> str:
        if PROVIDER not in ort.get_available_providers():
            return "uninstall onnxruntime, and run `pip install 'onnxruntime-gpu[cuda,cudnn]'`"
        if _NO_KERNEL.search(fault):
            return "this ONNX Runtime has no kernels for the card: upgrade it, or use inference.device=webgpu"
        return gpus.exclusive_remedy(self._gpu, fault) or (
            "`pip install 'onnxruntime-gpu[cuda,cudnn]'` brings the libraries"
        )
