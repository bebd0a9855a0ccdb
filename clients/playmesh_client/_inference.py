"""The clients of the inference service."""

import asyncio
import functools
import time
from collections.abc import Sequence
from typing import NamedTuple

import grpc

from playmesh_client import _tensors
from playmesh_client._connection import CLOSED, RETRY_SECONDS, AsyncConnection, Connection
from playmesh_client._stream import Stream
from playmesh_client._tensors import Content, Inputs, Layout, Result
from playmesh_client._wire import INFERENCE_SERVICE, MERGED, RequestError
from playmesh_client.v1.inference_pb2 import (
    ModelConfigRequest,
    ModelConfigResponse,
    ModelInferRequest,
    ModelInferResponse,
    ServerReadyRequest,
    ServerReadyResponse,
)

ADDRESS = "127.0.0.1:8001"
INFER, READY = f"/{INFERENCE_SERVICE}/ModelInfer", f"/{INFERENCE_SERVICE}/ServerReady"
CONFIG = f"/{INFERENCE_SERVICE}/ModelConfig"
CONFIG_SECONDS, MAX_CONFIGS = 10, 1024  # for which a model's is trusted; how many are kept
# Large enough to spread a message's cost thin, small enough that several are in flight at once.
BLOCK_ROWS = 128
BLOCK_BYTES = 2**20
MAX_CALLS = 65_536  # in flight
MAX_STREAMS = 64


class Client(Connection):
    """Blocking calls, from any number of threads. Each waits for the server until its timeout."""

    _default_address = ADDRESS

    def infer(
        self,
        model: str,
        inputs: Inputs,
        *,
        version: int | None = None,
        priority: int = 0,
        timeout: float | None = None,
        outputs: Sequence[str] = (),
    ) -> Result:
        """Run `model` on arrays whose first dimension is the row. Priority 2 gives way to other callers.

        `outputs` names those that are wanted; by default, all.
        """
        request = _tensors.request(model, version, priority, *_tensors.pack(inputs), outputs)
        return _tensors.unpack(self._call(INFER, request, ModelInferResponse, timeout))

    def is_ready(self, *, timeout: float | None = None) -> bool:
        """Whether the server is serving all of its models."""
        return self._call(READY, ServerReadyRequest(), ServerReadyResponse, timeout).ready


# Calls may share a block if all of these are equal: model, version, priority, timeout, layout and outputs.
_Kind = tuple[str, int | None, int, float | None, Layout, tuple[str, ...]]


class _Call(NamedTuple):
    rows: int
    contents: list[Content]
    answer: "asyncio.Future[Result]"


class _Block:
    __slots__ = ("bytes", "calls", "deadline", "rows")

    def __init__(self, deadline: float) -> None:
        self.calls: list[_Call] = []
        self.rows = self.bytes = 0
        self.deadline = deadline


class AsyncClient(AsyncConnection):
    """Calls made in the same turn of the event loop are merged into blocks, and sent on a stream."""

    _default_address = ADDRESS

    @functools.cached_property
    def _merger(self) -> "_Merger":
        return _Merger(self)

    async def infer(
        self,
        model: str,
        inputs: Inputs,
        *,
        version: int | None = None,
        priority: int = 0,
        timeout: float | None = None,
        outputs: Sequence[str] = (),
    ) -> Result:
        """As `Client.infer`. A bad call fails alone, whichever calls it was merged with."""
        layout, rows, contents = _tensors.pack(inputs)
        return await self._merger.add(
            (model, version, priority, timeout, layout, tuple(outputs)), rows, contents
        )

    async def is_ready(self, *, timeout: float | None = None) -> bool:
        return (await self._call(READY, ServerReadyRequest(), ServerReadyResponse, timeout)).ready

    async def close(self) -> None:
        self._closed = True
        await self._merger.close()
        await super().close()


class _Merger:
    def __init__(self, client: AsyncClient) -> None:
        self._client, self._loop = client, asyncio.get_running_loop()
        self._filling: dict[_Kind, _Block] = {}
        self._streams: dict[tuple[str, int], Stream] = {}
        self._sending: set[asyncio.Task[None]] = set()
        self._calls = 0
        # By model and version: until when the answer holds, and whether the server batches it.
        self._batched: dict[tuple[str, int | None], tuple[float, asyncio.Task[bool]]] = {}

    def add(self, kind: _Kind, rows: int, contents: list[Content]) -> "asyncio.Future[Result]":
        if self._calls >= MAX_CALLS:
            raise RequestError(grpc.StatusCode.RESOURCE_EXHAUSTED, f"over {MAX_CALLS} calls are in flight")
        block, size = self._filling.get(kind), sum(map(len, contents))
        if block is None or not rows or block.rows + rows > BLOCK_ROWS or block.bytes + size > BLOCK_BYTES:
            block = self._filling[kind] = _Block(self._client._deadline(kind[3]))
            # The task starts after every caller that is ready now has had its turn.
            task = self._loop.create_task(self._send_block(kind, block))
            self._sending.add(task)
            task.add_done_callback(self._sending.discard)
        answer: asyncio.Future[Result] = self._loop.create_future()
        block.calls.append(_Call(rows, contents, answer))
        block.rows += rows
        block.bytes += size
        self._calls += 1
        return answer

    async def _send_block(self, kind: _Kind, block: _Block) -> None:
        if self._filling.get(kind) is block:
            del self._filling[kind]
        try:
            async with asyncio.timeout(min(block.deadline - time.monotonic(), 1e9)):  # one timer for them all
                await self._send(kind, block.calls, block.deadline)
        except TimeoutError:
            _fail(block.calls, self._client._too_late())
        except Exception as error:  # whatever it is, the callers must hear of it
            _fail(block.calls, error)
        finally:
            self._calls -= len(block.calls)

    async def _send(self, kind: _Kind, calls: list[_Call], deadline: float) -> None:
        model, version, priority, _, layout, wanted = kind
        if not (calls := [call for call in calls if not call.answer.done()]):
            return
        if len(calls) > 1 and not await self._is_batched(model, version):
            await asyncio.gather(*(self._send(kind, [call], deadline) for call in calls))
            return
        contents = calls[0].contents
        if len(calls) > 1:
            contents = [b"".join(parts) for parts in zip(*[call.contents for call in calls], strict=True)]
        request = _tensors.request(
            model, version, priority, layout, sum([call.rows for call in calls]), (), wanted
        )
        if len(calls) > 1:
            request.parameters[MERGED].bool_param = True
        try:
            outputs, answered_by = _tensors.unpack(await self._ask(request, contents, priority, deadline))
        except RequestError as error:
            if error.code != grpc.StatusCode.INVALID_ARGUMENT or len(calls) == 1:
                _fail(calls, error)
            else:  # halve the block until the call at fault stands alone
                half = len(calls) // 2
                await asyncio.gather(
                    self._send(kind, calls[:half], deadline), self._send(kind, calls[half:], deadline)
                )
            return
        end, arrays = 0, outputs.items()
        for rows, _contents, answer in calls:
            start, end = end, end + rows
            if not answer.done():
                own = outputs if len(calls) == 1 else {name: array[start:end] for name, array in arrays}
                answer.set_result(Result(own, answered_by))

    async def _is_batched(self, model: str, version: int | None) -> bool:
        """A model that the server does not batch may mix its rows, and so the calls that share a request."""

        async def ask() -> bool:
            try:
                request = ModelConfigRequest(name=model, version="" if version is None else str(version))
                answer = await self._client._call(CONFIG, request, ModelConfigResponse, CONFIG_SECONDS)
            except (RequestError, TypeError, ValueError):  # the calls themselves will meet the cause
                self._batched.pop((model, version), None)
                return False
            return answer.config.max_batch_size > 0

        known = self._batched.get((model, version))
        if not known or known[0] < time.monotonic():
            if len(self._batched) >= MAX_CONFIGS:
                self._batched.clear()
            known = self._batched[model, version] = (
                time.monotonic() + CONFIG_SECONDS,
                asyncio.create_task(ask()),
            )
        return await asyncio.shield(known[1])

    async def _ask(
        self, request: ModelInferRequest, contents: list[Content], priority: int, deadline: float
    ) -> ModelInferResponse:
        while True:
            try:
                return await self._stream(request.model_name, priority).send(request, contents, deadline)
            except RequestError as error:
                # A run's server is up before its first model is.
                if (
                    error.code != grpc.StatusCode.UNAVAILABLE
                    or time.monotonic() + 2 * RETRY_SECONDS >= deadline
                ):
                    raise
            await asyncio.sleep(RETRY_SECONDS)

    def _stream(self, model: str, priority: int) -> Stream:
        """A stream answers in order, so a slow model or a low priority gets its own, while they last."""
        if self._client._closed:
            raise RequestError(grpc.StatusCode.CANCELLED, CLOSED)
        key = (model, priority)
        if key not in self._streams and len(self._streams) >= MAX_STREAMS:
            key = next(reversed(self._streams))
        if key not in self._streams:
            self._streams[key] = Stream(self._client._channel, self._client._metadata)
        return self._streams[key]

    async def close(self) -> None:
        for stream in self._streams.values():
            await stream.close()
        await asyncio.gather(*self._sending)


def _fail(calls: list[_Call], error: Exception) -> None:
    for call in calls:
        if not call.answer.done():
            call.answer.set_exception(error)
