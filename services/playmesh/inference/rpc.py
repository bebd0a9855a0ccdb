"""The two inference calls: one request at a time, and a stream of them."""

import asyncio
import contextlib
import math
import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import grpc

from playmesh.inference import compact, shared, tensors
from playmesh.inference.batcher import JOB_OVERHEAD_BYTES, Batcher, Job
from playmesh.inference.catalog import Catalog
from playmesh.inference.metrics import InferenceMetrics
from playmesh.inference.served import ALONE, Overridden, PolicyOnly, Served
from playmesh.launch import lifetime
from playmesh.rpc import server
from playmesh_client import RequestError, _raw
from playmesh_client._wire import LOW_PRIORITY, MAX_MESSAGE_BYTES, MERGED, NOT_MERGEABLE, SHARED_MEMORY
from playmesh_client.v1.inference_pb2 import ModelInferRequest, ModelInferResponse, ModelStreamInferResponse

MAX_STREAMS, MAX_REGIONS = 256, 64  # a region of shared memory takes two descriptors
# Of requests read from one stream whose answers are not yet written. Beyond this the stream is not
# read, and gRPC's flow control holds the caller back.
STREAM_WINDOW_BYTES = 8 * 2**20
MAX_ANSWER_BYTES = 256 * 2**20
MAX_ID_LENGTH = 512


class _Admitted(NamedTuple):
    served: Served
    wanted: list[int]
    job: Job
    answer_bytes: int


class _Entry(NamedTuple):
    id: str
    outcome: _Admitted | RequestError
    bytes: int  # of memory, until it is answered


class _Window:
    """The requests of one stream, in order."""

    def __init__(self) -> None:
        self.entries: asyncio.Queue[_Entry | None] = asyncio.Queue()
        self.bytes = 0
        self.shrunk = asyncio.Event()
        self.region: shared.Region | None = None


class InferCalls:
    def __init__(self, catalog: Catalog, batcher: Batcher, metrics: InferenceMetrics) -> None:
        self._catalog, self._batcher, self._metrics = catalog, batcher, metrics
        self._streams = self._regions = 0

    async def ModelInfer(self, request: ModelInferRequest, deadline: float) -> ModelInferResponse:
        response = ModelInferResponse(id=request.id)
        await self._answer(await self._admit(request, deadline), response)
        return response

    async def ModelStreamInfer(self, _requests: Any, context: server.Context) -> None:
        if self._streams >= MAX_STREAMS:
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, f"{MAX_STREAMS} streams are already open")
        self._streams += 1
        window = _Window()
        try:
            await self._offer_memory(context, window)
            await lifetime.together(self._read(context, window), self._write(context, window))
        except grpc.aio.BaseError:
            pass  # the caller has gone
        finally:
            self._streams -= 1
            if window.region:
                self._regions -= 1
                window.region.close()
                window.region = None  # a traceback may keep the window until the next collection
            while not window.entries.empty():
                if (entry := window.entries.get_nowait()) and isinstance(entry.outcome, _Admitted):
                    entry.outcome.job.answer.cancel()

    async def _offer_memory(self, context: server.Context, window: _Window) -> None:
        is_asked = any(key == SHARED_MEMORY for key, _ in context.invocation_metadata() or ())
        if is_asked and hasattr(os, "memfd_create") and self._regions < MAX_REGIONS:
            with contextlib.suppress(OSError):  # then its inputs come in its messages
                window.region = shared.Region()
                self._regions += 1
        if window.region:
            await context.send_initial_metadata(((SHARED_MEMORY, window.region.offer),))

    async def _read(self, context: server.Context, window: _Window) -> None:
        deadline = server.deadline(context)
        while (data := await context.read()) is not grpc.aio.EOF:
            entry = await self._enter(data, deadline, window.region)
            window.entries.put_nowait(entry)
            window.bytes += entry.bytes
            del entry  # or an idle stream would keep an old version loaded
            while window.bytes > STREAM_WINDOW_BYTES:
                window.shrunk.clear()
                await window.shrunk.wait()
        window.entries.put_nowait(None)

    async def _enter(self, data: bytes, deadline: float, region: shared.Region | None) -> _Entry:
        request_id = ""
        try:
            # A message over the limit stays whole, to be refused.
            rest, contents = _raw.detach(data) if len(data) <= MAX_MESSAGE_BYTES else (data, [])
            request = server.parse(ModelInferRequest, rest)
            request_id = request.id[:MAX_ID_LENGTH]
            admitted = await self._admit(request, deadline, contents, region)
        except RequestError as error:
            # A fresh error, since this one's traceback holds the whole message.
            return _Entry(request_id, RequestError(error.code, error.message), JOB_OVERHEAD_BYTES)
        return _Entry(request_id, admitted, admitted.job.bytes + admitted.answer_bytes)

    async def _write(self, context: server.Context, window: _Window) -> None:
        while entry := await window.entries.get():
            response = ModelStreamInferResponse()
            response.infer_response.id = entry.id
            try:
                if isinstance(entry.outcome, RequestError):
                    raise entry.outcome
                await self._answer(entry.outcome, response.infer_response)
            except RequestError as error:
                # Until there is a model, self-play is only waiting; and a client mends a merge by itself.
                if self._catalog.current and error.message != NOT_MERGEABLE:
                    self._metrics.errors.labels(error.code.name).inc()
                # tritonclient drops the id of a failed request, so the text repeats it.
                response.error_message = f"{error} (request {entry.id})" if entry.id else str(error)
            await context.write(response)
            window.bytes -= entry.bytes
            window.shrunk.set()
            del entry

    async def _admit(
        self,
        request: ModelInferRequest,
        deadline: float,
        contents: Sequence[memoryview] = (),
        region: shared.Region | None = None,
    ) -> _Admitted:
        """`contents` stand for the request's own, if they were cut from it."""
        if len(request.id) > MAX_ID_LENGTH:
            raise tensors.invalid(f"the id is over the limit of {MAX_ID_LENGTH} characters")
        deadline = min(
            deadline, time.monotonic() + (tensors.read_parameter(request, "timeout") / 1e6 or math.inf)
        )
        served = await self._catalog.find(request.model_name, request.model_version)
        optional = served.model.optional_inputs
        overrides = any(tensor.name == spec.name for spec in optional for tensor in request.inputs)
        if (served.max_batch == ALONE or overrides) and MERGED in request.parameters:
            raise tensors.invalid(NOT_MERGEABLE)
        wanted = tensors.wanted_outputs(request, served)
        raw = contents or request.raw_input_contents
        if shared.is_used(request):
            raw = shared.contents(request, bool(raw), region)
        is_compact = compact.is_used(request, served)
        inputs, columns = (
            compact.read(request, raw, served)
            if is_compact
            else (tensors.read_inputs(request, raw, served), {})
        )
        actor = PolicyOnly(served) if served.actor and wanted == [0] and columns.keys() <= {0} else None
        job = Job(Overridden(served) if overrides else actor or served, inputs, deadline, columns)
        if (answer_bytes := job.rows * compact.answer_row_bytes(served, inputs, columns)) > MAX_ANSWER_BYTES:
            message = f"the answer to {job.rows} rows would be over the limit of {MAX_ANSWER_BYTES >> 20} MiB"
            raise RequestError(grpc.StatusCode.RESOURCE_EXHAUSTED, message)
        self._batcher.submit(job, tensors.read_parameter(request, "priority") >= LOW_PRIORITY)
        return _Admitted(served, wanted, job, answer_bytes)

    async def _answer(self, admitted: _Admitted, response: ModelInferResponse) -> None:
        served, wanted, job, _ = admitted
        try:
            tensors.write_outputs(response, served, wanted, await job.answer)
        except RequestError:
            served.fail.add(time.monotonic() - job.arrived)
            raise
        seconds = time.monotonic() - job.arrived
        served.success.add(seconds)
        served.queue.add(job.queued)
        self._metrics.request_seconds.observe(seconds)
