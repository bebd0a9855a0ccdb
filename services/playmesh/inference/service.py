"""`playmesh inference`."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from playmesh.inference.batcher import Batcher, Limits
from playmesh.inference.catalog import POLL_SECONDS, Catalog
from playmesh.inference.meters import InferenceMeters
from playmesh.inference.rpc import InferCalls
from playmesh.runtime import backend, lifetime, machine, server
from playmesh.runtime.config import Config
from playmesh.runtime.settings import InferenceSettings
from playmesh.store import standings
from playmesh_client._wire import INFERENCE_SERVICE
from playmesh_client.v1 import inference_pb2

log = logging.getLogger(__name__)

SERVICE = inference_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]


def limits(settings: InferenceSettings, device: str) -> Limits:
    # On a CPU, single-threaded calls side by side beat one call on every core.
    # On a GPU, a second worker assembles the next batch while one runs.
    workers, max_batch = (machine.cores(), 256) if device == "cpu" else (2, 4096)
    return Limits(
        workers if settings.workers == "auto" else settings.workers,
        max_batch if settings.max_batch == "auto" else settings.max_batch,
        int(settings.queue_mb * 1e6),
        settings.max_wait_ms / 1000,
    )


@contextlib.asynccontextmanager
async def serving(
    settings: InferenceSettings, catalog: Catalog, device: str, meters: InferenceMeters
) -> AsyncIterator[server.Listening]:
    with Batcher(limits(settings, device), meters).running() as batcher:
        methods = server.handlers(SERVICE, InferCalls(catalog, batcher, meters))
        names = (INFERENCE_SERVICE, SERVICE.full_name)
        async with server.listen("inference.address", settings.address, names, methods) as listening:
            yield listening


async def follow(catalog: Catalog, listening: server.Listening) -> None:
    while not catalog.current:
        await asyncio.to_thread(catalog.refresh)
        await asyncio.sleep(0 if catalog.current else POLL_SECONDS / 4)
    await listening.set_ready(True)
    await catalog.follow()


def main(config: Config) -> None:
    settings, run, meters = config.settings, config.run, InferenceMeters()
    device = backend.choose_device(settings.inference.device)
    log.info("running on %s: %s", *device)
    meters.device.labels(device.name).set(1)
    catalog = Catalog(
        run.models,
        device.name,
        meters,
        own_model=settings.game.name,
        newest_allowed=lambda: standings.read(run).best or 0 if settings.arena.gate else None,
    )

    async def serve() -> None:
        async with serving(settings.inference, catalog, device.name, meters) as listening:
            run.record_address("inference", listening.address)
            log.info("listening on %s", listening.address)
            await follow(catalog, listening)

    with meters.published(run.metrics):
        lifetime.run_until_stopped(serve())
