"""The calls that describe the server and its models."""

import asyncio
from collections.abc import Sequence
from typing import Any

from playmesh import __version__
from playmesh.backends import typical
from playmesh.backends.model import TensorSpec
from playmesh.inference.batcher import QueueLimits
from playmesh.inference.catalog import Catalog
from playmesh.inference.served import ALONE, Served
from playmesh_client import RequestError
from playmesh_client._wire import DATATYPES, LOW_PRIORITY
from playmesh_client.v1 import inference_pb2 as pb

PLATFORM = "onnxruntime_onnx"
EXTENSIONS = (
    "compact_tensors",
    "model_configuration",
    "schedule_policy",
    "statistics",
    "stream_shared_memory",
)


def _properties(served: Served) -> dict[str, str]:
    bulky = (typical.CALIBRATION, typical.POSITIONS, typical.WIDTHS)
    return {key: value for key, value in served.model.metadata.items() if key not in bulky}


class DescribeCalls:
    def __init__(self, catalog: Catalog, limits: QueueLimits) -> None:
        self._catalog, self._limits = catalog, limits

    async def ServerLive(self, *_: object) -> pb.ServerLiveResponse:
        return pb.ServerLiveResponse(live=True)

    async def ServerReady(self, *_: object) -> pb.ServerReadyResponse:
        return pb.ServerReadyResponse(ready=self._catalog.is_ready)

    async def ServerMetadata(self, *_: object) -> pb.ServerMetadataResponse:
        return pb.ServerMetadataResponse(name="playmesh", version=__version__, extensions=EXTENSIONS)

    async def ModelReady(self, request: pb.ModelReadyRequest, _deadline: float) -> pb.ModelReadyResponse:
        try:
            await self._catalog.find(request.name, request.version)
        except RequestError:
            return pb.ModelReadyResponse(ready=False)
        return pb.ModelReadyResponse(ready=True)

    async def ModelMetadata(
        self, request: pb.ModelMetadataRequest, _deadline: float
    ) -> pb.ModelMetadataResponse:
        def tensors(specs: Sequence[TensorSpec]) -> list[dict[str, Any]]:
            return [{"name": s.name, "datatype": DATATYPES[s.dtype], "shape": s.shape} for s in specs]

        served = await self._catalog.find(request.name, request.version)
        versions = [served.version]
        if not request.version:
            listed = await asyncio.to_thread(self._catalog.index)
            versions = [version for name, version, refusal in listed if name == served.name and not refusal]
        return pb.ModelMetadataResponse(
            name=served.name,
            versions=map(str, versions),
            platform=PLATFORM,
            inputs=tensors(served.model.inputs),
            outputs=tensors(served.model.outputs),
            properties=_properties(served),
        )

    async def ModelConfig(self, request: pb.ModelConfigRequest, _deadline: float) -> pb.ModelConfigResponse:
        def tensors(specs: Sequence[TensorSpec]) -> list[dict[str, Any]]:
            return [
                {
                    "name": s.name,
                    "data_type": f"TYPE_{DATATYPES[s.dtype]}",
                    "dims": s.shape[served.max_batch != ALONE :],
                }
                for s in specs
            ]

        served = await self._catalog.find(request.name, request.version)
        config = pb.ModelConfig(
            name=served.name,
            platform=PLATFORM,
            max_batch_size=served.max_batch,
            input=tensors(served.model.inputs),
            output=tensors(served.model.outputs),
            dynamic_batching={
                "max_queue_delay_microseconds": round(1e6 * self._limits.max_wait),
                "priority_levels": LOW_PRIORITY,
                "default_priority_level": 1,
            },
        )
        if served.max_batch == ALONE:
            config.ClearField("dynamic_batching")
        for key, value in _properties(served).items():
            config.parameters[key].string_value = value
        return pb.ModelConfigResponse(config=config)

    async def ModelStatistics(
        self, request: pb.ModelStatisticsRequest, _deadline: float
    ) -> pb.ModelStatisticsResponse:
        models = self._catalog.loaded()
        if request.name:
            asked = await self._catalog.find(request.name, request.version)
            models = (
                [asked] if request.version else [served for served in models if served.name == asked.name]
            )
        return pb.ModelStatisticsResponse(model_stats=map(_statistics, models))

    async def RepositoryIndex(
        self, request: pb.RepositoryIndexRequest, _deadline: float
    ) -> pb.RepositoryIndexResponse:
        return pb.RepositoryIndexResponse(
            models=[
                {
                    "name": name,
                    "version": str(version),
                    "state": "UNAVAILABLE" if refusal else "READY",
                    "reason": refusal,
                }
                for name, version, refusal in await asyncio.to_thread(self._catalog.index)
                if not (refusal and request.ready)
            ]
        )


def _statistics(served: Served) -> pb.ModelStatistics:
    def duration(count: int, seconds: float) -> pb.StatisticDuration:
        return pb.StatisticDuration(count=count, ns=max(round(1e9 * seconds), 0))

    return pb.ModelStatistics(
        name=served.name,
        version=str(served.version),
        last_inference=round(1000 * served.last_call),
        inference_count=served.rows,
        execution_count=served.calls,
        inference_stats=pb.InferStatistics(
            success=duration(served.success.count, served.success.seconds),
            fail=duration(served.fail.count, served.fail.seconds),
            queue=duration(served.queue.count, served.queue.seconds),
            compute_infer=duration(served.success.count, served.success.seconds - served.queue.seconds),
        ),
    )
