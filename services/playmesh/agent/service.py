"""`playmesh agent`: for a run, through its inference service; or for an export, on its own."""

import asyncio
import contextlib
import functools
import gc
import logging
from collections.abc import AsyncIterator, Callable

import numpy as np
from grpc import StatusCode

from playmesh.agent.calls import MAX_REQUEST_BYTES, AgentCalls
from playmesh.agent.metrics import AgentMetrics
from playmesh.agent.scheduler import MAX_VERSIONS, Scheduler
from playmesh.config.settings import Settings
from playmesh.errors import InputError
from playmesh.launch import disk, lifetime
from playmesh.launch.service_metrics import published
from playmesh.models import resources
from playmesh.models.local import LocalEvaluator
from playmesh.models.remote import RemoteEvaluator
from playmesh.models.source import Source
from playmesh.player.analysis import Analyst
from playmesh.player.warm_up import compile_analysis
from playmesh.rpc import server
from playmesh.rules.base import Array, Game
from playmesh.search.evaluator import Evaluator, Prediction
from playmesh.store.run_config import Config
from playmesh_client import RequestError
from playmesh_client.v1 import agent_pb2 as pb

log = logging.getLogger(__name__)

SERVICE = pb.DESCRIPTOR.services_by_name["AgentService"]
WATCH_SECONDS = 0.5


@contextlib.asynccontextmanager
async def _listening(
    game: Game,
    settings: Settings,
    evaluator_for: Callable[[int | None], Evaluator],
    is_stochastic: bool,
    metrics: AgentMetrics,
) -> AsyncIterator[tuple[AgentCalls, server.Listening]]:
    def analyst_for(version: int | None) -> Analyst:
        return Analyst(
            game, evaluator_for(version), np.random.default_rng(), settings.agent.leaves, is_stochastic
        )

    calls = AgentCalls(
        game, settings.agent, Scheduler(game, analyst_for, metrics.search_size.observe), metrics
    )
    api = server.Api(SERVICE, [calls], metrics.errors, MAX_REQUEST_BYTES)
    async with server.listen(api, "agent.address", settings.agent.address, settings.security) as listening:
        gc.freeze()  # a full collection would walk all that the libraries hold, and stall every caller
        log.info("listening on %s", listening.address)
        yield calls, listening


async def _serve(config: Config, game: Game, metrics: AgentMetrics) -> None:
    settings = config.settings
    async with (
        RemoteEvaluator(game, config).connected() as evaluator,
        _listening(
            game,
            settings,
            lambda version: functools.partial(evaluator, version=version),
            settings.method_for(game).is_stochastic,
            metrics,
        ) as (calls, listening),
    ):
        await disk.awaiting_room(lambda: config.run.record_address("agent", listening.address))
        await disk.awaiting_room(lambda: config.run.record_address("agent-local", listening.local_address))
        while True:
            calls.has_model = await evaluator.is_ready()
            await listening.set_ready(calls.has_model)
            await asyncio.sleep(WATCH_SECONDS)


def main(config: Config) -> None:
    resources.enter("agent", config.settings)
    game, metrics = config.game(), AgentMetrics()
    with config.run.replica("agent"), published(metrics, config.run.metrics):
        compile_analysis(game, config.settings.method_for(game).is_stochastic)
        lifetime.run_until_stopped(_serve(config, game, metrics))


def stand_alone(source: Source) -> None:
    """Writes no file."""
    settings, newest = source.config.settings, source.open("latest").on_all_cores()

    @functools.lru_cache(MAX_VERSIONS)
    def load(version: int) -> LocalEvaluator:
        try:
            return source.open(str(version)).on_all_cores()
        except InputError as error:
            raise RequestError(StatusCode.NOT_FOUND, str(error)) from None

    async def evaluate(version: int | None, rows: Array, moves: Array) -> Prediction:
        return await asyncio.to_thread(
            lambda: (newest if version is None else load(version)).predict(rows, moves)
        )

    async def serve() -> None:
        async with _listening(
            newest.game,
            settings,
            lambda version: functools.partial(evaluate, version),
            newest.is_stochastic,
            AgentMetrics(),
        ) as (calls, listening):
            calls.has_model = True
            await listening.set_ready(True)
            await asyncio.Future()

    compile_analysis(newest.game, newest.is_stochastic)
    lifetime.run_until_stopped(serve())
