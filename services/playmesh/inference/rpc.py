"""The two inference calls: one request at a time, and a stream of them."""

import asyncio
import math
import time
from typing import Any, NamedTuple

import grpc

from playmesh.inference import tensors
from playmesh.inference.batcher import Batcher, Job
from playmesh.inference.catalog import Catalog, Served
from playmesh.inference.meters import InferenceMeters
from playmesh_client import RequestError
from playmesh_client._wire import LOW_PRIORITY
from playmesh_client.v1.inference_pb2 import ModelInferRequest, ModelInferResponse, ModelStreamInferResponse

Context = grpc.aio.ServicerContext[Any, Any]

# Requests read from one stream and not yet answered. Beyond this, gRPC's flow control holds the caller back.
STREAM_WINDOW = 256


class _Admitted(NamedTuple):
    served: Served
    wanted: list[int]
    job: Job


class InferCalls:
    def __init__(self, catalog: Catalog, batcher: Batcher, meters: InferenceMeters) -> None:
        self._catalog, self._batcher, self._meters = catalog, batcher, meters

    async def ModelInfer(self, request: ModelInferRequest, context: Context) -> ModelInferResponse:
        response = ModelInferResponse(id=request.id)
        try:
            await self._answer(self._admit(request, context), response)
        except RequestError as error:
            self._meters.errors.labels(error.code.name).inc()
            await context.abort(error.code, error.message)
        return response

    async def ModelStreamInfer(self, _requests: Any, context: Context) -> None:
        pending: asyncio.Queue[tuple[str, _Admitted | RequestError] | None] = asyncio.Queue(STREAM_WINDOW)
        reader = asyncio.create_task(self._read(context, pending))
        try:
            while entry := await pending.get():
                await context.write(await self._stream_answer(*entry))
        finally:
            reader.cancel()
            while not pending.empty():
                if (entry := pending.get_nowait()) and isinstance(entry[1], _Admitted):
                    entry[1].job.answer.cancel()

    async def _read(self, context: Context, pending: asyncio.Queue[Any]) -> None:
        while (request := await context.read()) is not grpc.aio.EOF:  # type: ignore[attr-defined]
            try:
                await pending.put((request.id, self._admit(request, context)))
            except RequestError as error:
                await pending.put((request.id, error))
        await pending.put(None)

    async def _stream_answer(
        self, request_id: str, admitted: _Admitted | RequestError
    ) -> ModelStreamInferResponse:
        response = ModelStreamInferResponse()
        response.infer_response.id = request_id
        try:
            if isinstance(admitted, RequestError):
                raise admitted
            await self._answer(admitted, response.infer_response)
        except RequestError as error:
            self._meters.errors.labels(error.code.name).inc()
            # tritonclient drops the id of a failed request, so the text repeats it.
            response.error_message = f"{error} (request {request_id:.200})" if request_id else str(error)
        return response

    def _admit(self, request: ModelInferRequest, context: Context) -> _Admitted:
        served = self._catalog.find(request.model_name)
        left = context.time_remaining()
        seconds = min(
            tensors.read_parameter(request, "timeout") / 1e6 or math.inf, math.inf if left is None else left
        )
        wanted = tensors.wanted_outputs(request, served)
        job = Job(served.model, tensors.read_inputs(request, served), time.monotonic() + seconds)
        self._batcher.submit(job, tensors.read_parameter(request, "priority") >= LOW_PRIORITY)
        return _Admitted(served, wanted, job)

    async def _answer(self, admitted: _Admitted, response: ModelInferResponse) -> None:
        served, wanted, job = admitted
        tensors.write_outputs(response, served, wanted, await job.answer)
        self._meters.request_seconds.observe(time.monotonic() - job.arrived)
