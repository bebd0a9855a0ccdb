"""`playmesh inference`: for a run, or standing alone on any model repository."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from playmesh.errors import InputError
from playmesh.inference.batcher import Batcher, Limits
from playmesh.inference.catalog import POLL_SECONDS, Catalog
from playmesh.inference.describe import DescribeCalls
from playmesh.inference.meters import InferenceMeters
from playmesh.inference.rpc import InferCalls
from playmesh.runtime import backend, lifetime, machine, metrics, scrape, server
from playmesh.runtime.config import Config
from playmesh.runtime.settings import InferenceSettings, Settings
from playmesh.store import standings
from playmesh.store.models import ModelRepository
from playmesh_client._wire import INFERENCE_SERVICE
from playmesh_client.v1 import inference_pb2

log = logging.getLogger(__name__)

SERVICE = inference_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]


def _limits(settings: InferenceSettings, device: str) -> Limits:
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
    settings: Settings, catalog: Catalog, meters: InferenceMeters
) -> AsyncIterator[server.Listening]:
    limits = _limits(settings.inference, catalog.device)
    with Batcher(limits, meters).running() as batcher:
        servicers = [InferCalls(catalog, batcher, meters), DescribeCalls(catalog, limits)]
        api = server.Api(SERVICE, servicers, meters.errors, alias=INFERENCE_SERVICE)
        async with server.listen(
            api, "inference.address", settings.inference.address, settings.security
        ) as listening:
            yield listening


async def follow(catalog: Catalog, listening: server.Listening) -> None:
    while not catalog.current:
        await asyncio.to_thread(catalog.refresh)
        await asyncio.sleep(0 if catalog.current else POLL_SECONDS / 4)
    await listening.set_ready(True)
    await catalog.follow()


def _device(settings: Settings, meters: InferenceMeters) -> str:
    device = backend.choose_device(settings.inference.device)
    log.info("running on %s: %s", *device)
    meters.device.labels(device.name).set(1)
    return device.name


async def _serve(
    settings: Settings,
    catalog: Catalog,
    meters: InferenceMeters,
    announce: Callable[[server.Listening], None],
) -> None:
    async with serving(settings, catalog, meters) as listening:
        announce(listening)
        log.info("listening on %s", listening.address)
        await follow(catalog, listening)


def main(config: Config) -> None:
    settings, run, meters = config.settings, config.run, InferenceMeters()

    def newest_allowed() -> int | None:
        return (standings.read(run).best or 0) if settings.arena.gate else None

    def announce(listening: server.Listening) -> None:
        run.record_address("inference", listening.address)
        run.record_address("inference-local", listening.local_address)

    device = _device(settings, meters)
    catalog = Catalog(run.models, device, meters, own_model=settings.game.name, newest_allowed=newest_allowed)
    with meters.published(run.metrics):
        lifetime.run_until_stopped(_serve(settings, catalog, meters, announce))


def stand_alone(settings: Settings, folder: Path) -> None:
    """Writes no file, and serves its own metrics."""
    repository, meters = ModelRepository(folder), InferenceMeters()
    if not repository.names():
        raise InputError(f"there is no model in {folder}; each goes in {folder}/<name>/<version>/model.onnx")
    catalog = Catalog(repository, _device(settings, meters), meters)
    catalog.refresh()
    if not catalog.current:
        raise InputError(f"none of the models in {folder} can be served")
    with scrape.endpoint(settings.exporter.address, lambda: metrics.add_up([meters.snapshot()])):
        lifetime.run_until_stopped(_serve(settings, catalog, meters, lambda _listening: None))
