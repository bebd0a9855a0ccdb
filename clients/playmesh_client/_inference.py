"""The asyncio client of the inference service."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import grpc
import numpy as np
from numpy.typing import NDArray

from playmesh_client._stream import Stream
from playmesh_client._wire import CHANNEL_OPTIONS, DATATYPES, DTYPES, RequestError
from playmesh_client.v1.inference_pb2 import ModelInferRequest

MAX_CALLS = 16_384


class Result(NamedTuple):
    outputs: dict[str, NDArray[Any]]  # read-only arrays, rows first
    version: int  # of the model that computed them


class AsyncClient:
    """Waits for the server, and reconnects to it, for as long as each call's timeout allows."""

    def __init__(self, address: str = "127.0.0.1:8001", *, timeout: float = 30.0) -> None:
        self._address, self._timeout = address, timeout
        self._channel = grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        self._streams: dict[tuple[str, int], Stream] = {}
        self._calls = 0

    async def infer(
        self,
        model: str,
        inputs: Mapping[str, NDArray[Any]],
        *,
        version: int | None = None,
        priority: int = 0,
        timeout: float | None = None,
    ) -> Result:
        request = ModelInferRequest(model_name=model, model_version="" if version is None else str(version))
        if priority:
            request.parameters["priority"].uint64_param = priority
        for name, array in inputs.items():
            request.inputs.add(name=name, datatype=DATATYPES[array.dtype], shape=array.shape)
            request.raw_input_contents.append(array.tobytes())
        if self._calls >= MAX_CALLS:
            raise RequestError(grpc.StatusCode.RESOURCE_EXHAUSTED, f"over {MAX_CALLS} calls in flight")
        if (model, priority) not in self._streams:
            self._streams[model, priority] = Stream(self._channel)
        seconds = self._timeout if timeout is None else timeout
        deadline = asyncio.get_running_loop().time() + seconds
        self._calls += 1
        try:
            async with asyncio.timeout_at(deadline):
                response = await self._streams[model, priority].send(request, deadline)
        except TimeoutError:
            message = f"no answer from {self._address} in {seconds:g} s"
            raise RequestError(grpc.StatusCode.DEADLINE_EXCEEDED, message) from None
        finally:
            self._calls -= 1
        outputs = {
            tensor.name: np.frombuffer(raw, DTYPES[tensor.datatype]).reshape(tensor.shape)
            for tensor, raw in zip(response.outputs, response.raw_output_contents, strict=True)
        }
        return Result(outputs, int(response.model_version))

    async def close(self) -> None:
        for stream in self._streams.values():
            await stream.close()
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()
