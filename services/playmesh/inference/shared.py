"""Memory from which one stream's inputs are read in place. inference.proto describes the extension.

The service makes it, so a caller names no file. Only a process of the same user can open it, and its name,
which every request must give, is written nowhere but inside it.
"""

import fcntl
import mmap
import os
import secrets

from playmesh.inference.tensors import invalid, read_parameter
from playmesh_client._wire import (
    MAX_MESSAGE_BYTES,
    REGION_NAME_BYTES,
    SHARED_BYTES,
    SHARED_MEMORY,
    SHARED_OFFSET,
    SHARED_REGION,
)
from playmesh_client.v1.inference_pb2 import ModelInferRequest

REGION_BYTES = MAX_MESSAGE_BYTES  # only the pages that are written take memory
# Other types may be indexes, which must not change between their check and their use.
READ_IN_PLACE = ("UINT8", "INT8", "FP16", "FP32", "FP64")


class Region:
    def __init__(self) -> None:
        label, self._name = secrets.token_hex(8), secrets.token_hex(REGION_NAME_BYTES // 2).encode()
        flags = os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING
        self._file = open(os.memfd_create(f"{SHARED_MEMORY}-{label}", flags), "r+b", 0)  # noqa: SIM115
        self._file.truncate(REGION_BYTES)
        # Reading beyond the end of one that had been cut short would kill the service.
        fcntl.fcntl(self._file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
        self._file.write(self._name)
        self._memory = memoryview(mmap.mmap(self._file.fileno(), REGION_BYTES, access=mmap.ACCESS_READ))
        self.offer = f"{os.getpid()}/{self._file.fileno()}/{label}"

    def close(self) -> None:
        """The memory lasts until the last model call has done with it."""
        self._file.close()

    def view(self, tensor: ModelInferRequest.InferInputTensor) -> memoryview:
        given = tensor.parameters[SHARED_REGION].string_param.encode()
        if not secrets.compare_digest(given, self._name):
            raise invalid(f"input {tensor.name!r:.80} does not name this stream's shared memory")
        start, size = read_parameter(tensor, SHARED_OFFSET), read_parameter(tensor, SHARED_BYTES)
        if start + size > REGION_BYTES:
            raise invalid(f"input {tensor.name!r:.80} ends beyond the shared memory's {REGION_BYTES} bytes")
        return self._memory[start : start + size]


def is_used(request: ModelInferRequest) -> bool:
    return any(SHARED_REGION in tensor.parameters for tensor in request.inputs)


def contents(request: ModelInferRequest, has_raw: bool, region: Region | None) -> list[memoryview]:
    if not region:
        raise invalid(f"shared memory is only for a stream that was offered it; ask with {SHARED_MEMORY}")
    if has_raw:
        raise invalid("a request's inputs are all in shared memory, or none is")
    views = [region.view(tensor) for tensor in request.inputs]
    if sum(map(len, views)) > REGION_BYTES:
        raise invalid(f"the inputs are over the limit of {REGION_BYTES >> 20} MiB")
    return [
        view if tensor.datatype in READ_IN_PLACE else memoryview(bytes(view))
        for tensor, view in zip(request.inputs, views, strict=True)
    ]
