"""What can go wrong with a model, told from ONNX Runtime's messages."""

import contextlib
import re
from collections.abc import Iterator

from playmesh.errors import PlaymeshError

_NO_MEMORY = re.compile(
    "Failed to allocate memory|Available memory of|out of memory|bad_alloc|ALLOC_FAILED|ALLOCATION_FAILED"
    "|resource allocation failed"
    # WebGPU reports a buffer that could not be made only when it is used.
    r"|OUT_OF_DEVICE_MEMORY|\[Invalid Buffer|exceeds the max buffer size|larger than the maximum"
)


class ModelError(PlaymeshError):
    """A model cannot be loaded, or failed on some input."""


class OutOfMemory(ModelError):
    pass


class Mismatch(ModelError):
    """Its answers differ from the CPU's in float32."""


class DeviceLost(ModelError):
    """The device no longer computes anything for this process."""


def classified(error: BaseException) -> ModelError:
    """A new error, with no traceback: the frames of the old one hold sessions, and so their memory."""
    if isinstance(error, ModelError):
        return type(error)(str(error))
    text = " ".join(str(error).split())
    # The cause often comes last, after C++ paths and signatures.
    brief = text if len(text) <= 400 else f"{text[:150]} ... {text[-250:]}"
    if isinstance(error, MemoryError) or _NO_MEMORY.search(text):
        return OutOfMemory(brief or "out of memory")
    return ModelError(brief)


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors have no narrower base
        raise classified(error) from None
