"""The client's end of the memory that a local server offers to a stream. inference.proto describes it."""

import bisect
import contextlib
import mmap
import os
import re
from collections.abc import Sequence
from typing import Self

import numpy as np

from playmesh_client._tensors import Content
from playmesh_client._wire import (
    REGION_NAME_BYTES,
    SHARED_BYTES,
    SHARED_MEMORY,
    SHARED_OFFSET,
    SHARED_REGION,
)
from playmesh_client.v1.inference_pb2 import ModelInferRequest

Span = tuple[int, int]

ALIGNMENT = 64
LEAST_BYTES = 2**14  # a smaller request travels as quickly in its message


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class Region:
    def __init__(self, memory: mmap.mmap) -> None:
        self._memory, self._name = np.frombuffer(memory, np.uint8), memory[:REGION_NAME_BYTES].decode()
        self._taken: list[Span] = [(0, _aligned(REGION_NAME_BYTES)), (len(memory), len(memory))]

    @classmethod
    def offered(cls, offer: object) -> Self | None:
        """None if it is out of reach: on another host, or another user's."""
        if not (match := re.fullmatch(r"([0-9]+)/([0-9]+)/([0-9a-f]+)", str(offer))):
            return None
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as stack:
            # A server must not get this process to open, let alone write, anything else.
            stack.callback(os.close, handle := os.open(f"/proc/{match[1]}/fd/{match[2]}", os.O_PATH))
            if (
                os.readlink(path := f"/proc/self/fd/{handle}")
                == f"/memfd:{SHARED_MEMORY}-{match[3]} (deleted)"
            ):
                with open(path, "r+b", 0) as file:
                    return cls(mmap.mmap(file.fileno(), 0))
        return None

    def put(self, request: ModelInferRequest, contents: Sequence[Content]) -> tuple[bytes, Span] | None:
        """The message that points to its contents, and the span to `free` once it is answered.

        None if they had better go in the message.
        """
        size = sum([_aligned(len(content)) for content in contents])
        if size < LEAST_BYTES or not (span := self._take(size)):
            return None
        message, at = ModelInferRequest(), span[0]
        message.CopyFrom(request)  # which may have to be sent again, on another stream
        for tensor, content in zip(message.inputs, contents, strict=True):
            self._memory[at : at + len(content)] = np.frombuffer(content, np.uint8)  # without the GIL
            tensor.parameters[SHARED_REGION].string_param = self._name
            tensor.parameters[SHARED_OFFSET].int64_param = at
            tensor.parameters[SHARED_BYTES].int64_param = len(content)
            at += _aligned(len(content))
        return message.SerializeToString(), span

    def _take(self, size: int) -> Span | None:
        """The first gap, so that few pages are ever touched."""
        for index in range(1, len(self._taken)):
            if (start := self._taken[index - 1][1]) + size <= self._taken[index][0]:
                self._taken.insert(index, span := (start, start + size))
                return span
        return None

    def free(self, span: Span) -> None:
        del self._taken[bisect.bisect_left(self._taken, span)]
