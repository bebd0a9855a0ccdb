"""What ONNX Runtime's Python API lacks, from CUDA's driver: pinned memory, and waits that sleep."""

import ctypes
import uuid
from typing import Any

from playmesh.backends.errors import ModelError

LIBRARY = "libcuda.so.1"
BLOCKING_SYNC = 4  # CU_CTX_SCHED_BLOCKING_SYNC, from cuda.h


class Driver:
    """One card's primary context, which ONNX Runtime uses too. Only the device's thread may call it."""

    def __init__(self, card_uuid: str) -> None:
        try:
            self._library = ctypes.CDLL(LIBRARY)
        except OSError:
            raise ModelError(f"CUDA's driver, {LIBRARY}, cannot be loaded") from None
        self._call("cuInit", 0)
        self.ordinal, context = self._find(card_uuid), ctypes.c_void_p()
        device = self._device(self.ordinal)
        # By default, a thread that waits for the card spins, and takes a whole core from self-play.
        self._call("cuDevicePrimaryCtxSetFlags_v2", device, BLOCKING_SYNC)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self._call("cuCtxSetCurrent", context)

    def _device(self, ordinal: int) -> ctypes.c_int:
        self._call("cuDeviceGet", ctypes.byref(device := ctypes.c_int()), ordinal)
        return device

    def _find(self, card_uuid: str) -> int:
        """CUDA may number the cards otherwise than NVML does."""
        self._call("cuDeviceGetCount", ctypes.byref(count := ctypes.c_int()))
        for ordinal in range(count.value):
            self._call("cuDeviceGetUuid_v2", found := ctypes.create_string_buffer(16), self._device(ordinal))
            if count.value == 1 or card_uuid.endswith(str(uuid.UUID(bytes=found.raw))):
                return ordinal
        raise ModelError("CUDA does not list the card")

    def allocate_pinned(self, size: int) -> int:
        """Its address."""
        self._call("cuMemHostAlloc", ctypes.byref(address := ctypes.c_void_p()), ctypes.c_size_t(size), 0)
        return address.value or 0

    def free_pinned(self, address: int) -> None:
        self._library.cuMemFreeHost(ctypes.c_void_p(address))  # which fails only if the card is lost

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, function)(*arguments):
            self._library.cuGetErrorString(status, ctypes.byref(text := ctypes.c_char_p()))
            raise RuntimeError(f"CUDA's {function} failed: {(text.value or b'').decode() or status}")
