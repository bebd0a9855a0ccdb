"""ONNX Runtime's CPU provider."""

from typing import Any

import onnxruntime as ort
from numpy.typing import NDArray

from playmesh.backends.base import (
    CPU_PROVIDER,
    Backend,
    Buffer,
    Session,
    SessionOptions,
    Source,
    common_options,
)


class Cpu(Backend):
    is_gpu, has_streams = False, True

    def open(self, source: Source, options: SessionOptions) -> Session:
        return ort.InferenceSession(source, common_options(options), [CPU_PROVIDER], enable_fallback=0)

    def allocate(self, like: NDArray[Any]) -> Buffer:
        return ort.OrtValue.ortvalue_from_shape_and_type(like.shape, like.dtype.type)
