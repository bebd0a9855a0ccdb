"""`playmesh inference`: for a run, or standing alone on any model repository."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from playmesh.config.settings import Settings
from playmesh.errors import InputError
from playmesh.hardware import gpus
from playmesh.hardware.placement import Allocation
from playmesh.inference.batcher import Batcher, QueueLimits
from playmesh.inference.catalog import POLL_SECONDS, Catalog
from playmesh.inference.describe import DescribeCalls
from playmesh.inference.metrics import InferenceMetrics
from playmesh.inference.rpc import InferCalls
from playmesh.inference.served import Served
from playmesh.launch import disk, lifetime, scrape
from playmesh.launch.service_metrics import published
from playmesh.models import resources
from playmesh.models.loader import Loader
from playmesh.rpc import server
from playmesh.store import standings
from playmesh.store.models import ModelRepository
from playmesh.store.run_config import Config
from playmesh.telemetry import snapshots
from playmesh.telemetry.gpu_metrics import GpuCollector
from playmesh_client._wire import INFERENCE_SERVICE
from playmesh_client.v1 import inference_pb2

log = logging.getLogger(__name__)

SERVICE = inference_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
LONG_CALL_SECONDS = 10


@contextlib.asynccontextmanager
async def serving(
    settings: Settings, catalog: Catalog, metrics: InferenceMetrics
) -> AsyncIterator[tuple[server.Listening, Batcher]]:
    limits = QueueLimits(int(settings.inference.queue_mb * 1e6), settings.inference.max_wait_ms / 1000)
    with Batcher(limits, metrics).running() as batcher:
        servicers = [InferCalls(catalog, batcher, metrics), DescribeCalls(catalog, limits)]
        api = server.Api(
            SERVICE,
            servicers,
            metrics.errors,
            alias=INFERENCE_SERVICE,
            is_serving=lambda: bool(catalog.current),
        )
        async with server.listen(
            api, "inference.address", settings.inference.address, settings.security
        ) as listening:
            yield listening, batcher


async def follow(catalog: Catalog, listening: server.Listening, batcher: Batcher) -> None:
    while not catalog.current:
        await catalog.poll()
        await asyncio.sleep(0 if catalog.current else POLL_SECONDS / 4)
    await listening.set_ready(catalog.is_ready)
    working = batcher.work(catalog.loader.workers, shares_out=not catalog.loader.choice.on_gpu)
    await lifetime.together(working, _keep_polling(catalog, listening))


async def _keep_polling(catalog: Catalog, listening: server.Listening) -> None:
    was_ready = catalog.is_ready
    while True:
        await asyncio.sleep(POLL_SECONDS)
        await catalog.poll()
        if catalog.is_ready != was_ready:
            await listening.set_ready(was_ready := not was_ready)


async def _serve(
    settings: Settings,
    catalog: Catalog,
    metrics: InferenceMetrics,
    announce: Callable[[server.Listening], None],
) -> None:
    async with serving(settings, catalog, metrics) as (listening, batcher):
        await disk.awaiting_room(lambda: announce(listening))
        log.info("listening on %s", listening.address)
        await follow(catalog, listening, batcher)


def _loader(settings: Settings, allocation: Allocation, metrics: InferenceMetrics) -> Loader:
    gpus.narrow_to(allocation.gpu)
    return Loader(settings.inference, allocation, metrics)


def _is_stuck() -> bool:
    """The event loop goes on turning while a model call hangs."""
    return time.monotonic() > min(Served.under_way.copy().values(), default=math.inf) + LONG_CALL_SECONDS


def main(config: Config) -> None:
    """Of a host's inference processes, the first to start takes the first GPU and the public address."""
    settings, run = config.settings, config.run
    plan, metrics = resources.enter("inference", settings), InferenceMetrics()

    def newest_allowed() -> int | None:
        return (standings.read(run).best or 0) if settings.arena.gate else None

    def announce(listening: server.Listening) -> None:
        if not number:
            run.record_address("inference", listening.address)
        run.record_address(f"inference-{number}", listening.local_address)

    with run.replica("inference") as number, published(metrics, run.metrics):
        if number:
            private = settings.inference.model_copy(update={"address": "127.0.0.1:0"})
            settings = settings.model_copy(update={"inference": private})
        allocation = plan.inference[number % len(plan.inference)]
        loader = _loader(settings, allocation, metrics)
        catalog = Catalog(
            run.models, loader, metrics, own_model=settings.game.short_name, newest_allowed=newest_allowed
        )
        lifetime.run_until_stopped(_serve(settings, catalog, metrics, announce), _is_stuck)


def stand_alone(settings: Settings, folder: Path) -> None:
    """One process on one device. Writes no file, and serves its own metrics."""
    repository, metrics = ModelRepository(folder), InferenceMetrics()
    if not repository.names():
        raise InputError(f"there is no model in {folder}; each goes in {folder}/<name>/<version>/model.onnx")
    loader = _loader(settings, resources.alone(settings.inference), metrics)
    catalog = Catalog(repository, loader, metrics)
    catalog.refresh()
    if not catalog.current:
        raise InputError(f"none of the models in {folder} can be served")
    metrics.registry.register(GpuCollector(lambda: [loader.choice.device]))
    with scrape.endpoint(
        settings.exporter.address,
        lambda: snapshots.add_up([metrics.snapshot()]).labelled(run="model repository"),
    ):
        lifetime.run_until_stopped(_serve(settings, catalog, metrics, lambda _listening: None))
