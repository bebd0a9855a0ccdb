"""`playmesh agent`."""

import asyncio
import functools
import logging
import time
from typing import Any

import numpy as np
from google.protobuf import struct_pb2
from grpc import StatusCode
from prometheus_client import Histogram

from playmesh.agent.request_queue import RequestQueue
from playmesh.config.settings import AgentSettings
from playmesh.errors import InputError
from playmesh.games.base import Game, States
from playmesh.games.notation import fill_unknown, read_position
from playmesh.mesh import disk, lifetime, resources, server
from playmesh.mesh.remote import RemoteEvaluator
from playmesh.mesh.service_metrics import published
from playmesh.search.plan import USUAL_SIMULATIONS
from playmesh.search.warm_up import compile_kernels
from playmesh.store.run_config import Config
from playmesh.telemetry.metrics import SECONDS_BUCKETS, Metrics
from playmesh_client import RequestError
from playmesh_client.v1 import agent_pb2 as pb

log = logging.getLogger(__name__)

SERVICE = pb.DESCRIPTOR.services_by_name["AgentService"]
MAX_REQUEST_BYTES = 2**16
MAX_WORLDS = 1024
WATCH_SECONDS = 0.5


class AgentMetrics(Metrics):
    def __init__(self) -> None:
        super().__init__("agent")
        registry = self.registry
        self.errors = self.errors_by_code()
        self.move_seconds = Histogram(
            "playmesh_agent_move_seconds", "Time to answer.", buckets=SECONDS_BUCKETS, registry=registry
        )
        self.search_size = Histogram(
            "playmesh_agent_search_size",
            "Positions searched together.",
            buckets=[2**n for n in range(12)],
            registry=registry,
        )


def _plain(value: struct_pb2.Value) -> Any:
    """A Struct holds every number as a float; whole ones become integers again."""
    match value.WhichOneof("kind"):
        case "struct_value":
            return {key: _plain(item) for key, item in value.struct_value.fields.items()}
        case "list_value":
            return [_plain(item) for item in value.list_value.values]
        case "number_value":
            return int(value.number_value) if value.number_value.is_integer() else value.number_value
        case "string_value" | "bool_value" as kind:
            return getattr(value, kind)
    return None


class AgentCalls:
    def __init__(
        self, game: Game, settings: AgentSettings, queue: RequestQueue, metrics: AgentMetrics
    ) -> None:
        self._game, self._settings, self._queue, self._metrics = game, settings, queue, metrics
        self._rng = np.random.default_rng()
        self.has_model = False

    def _state(self, position: pb.Position) -> States:
        setup = {key: _plain(item) for key, item in position.setup.fields.items()} or None
        game = position.game or self._game.name
        return read_position(self._game, {"game": game, "setup": setup, "actions": list(position.actions)})

    async def Move(self, request: pb.MoveRequest, deadline: float) -> pb.MoveResponse:
        began, limits, state = time.monotonic(), self._settings, self._state(request.position)
        if not self.has_model:
            raise RequestError(
                StatusCode.UNAVAILABLE, "the inference service is not running, or has no model yet"
            )
        if request.HasField("seconds"):
            if not 0 < request.seconds <= limits.max_seconds:
                raise InputError(
                    f"seconds must be above 0, within the limit of {limits.max_seconds:g} (agent.max_seconds)"
                )
            answer, simulations = await self._queue.ask_for_time(
                state, request.seconds, 0 if self._queue.is_mixed else limits.max_simulations, deadline
            )
        else:
            default = min(USUAL_SIMULATIONS, limits.max_simulations)
            simulations = request.simulations if request.HasField("simulations") else default
            if simulations > limits.max_simulations:
                raise InputError(
                    f"{simulations} simulations is over the limit of {limits.max_simulations} "
                    "(agent.max_simulations)"
                )
            simulations = 0 if self._queue.is_mixed else simulations
            answer = await self._queue.ask(state, simulations, deadline)
        self._metrics.move_seconds.observe(time.monotonic() - began)
        return pb.MoveResponse(
            action=answer.action,
            policy=answer.policy,
            value=answer.value,
            simulations=simulations,
            model_version=answer.version,
        )

    async def Encode(self, request: pb.EncodeRequest, _deadline: float) -> pb.EncodeResponse:
        if request.worlds > MAX_WORLDS:
            raise InputError(f"{request.worlds} worlds is over the limit of {MAX_WORLDS}")
        game, state = self._game, self._state(request.position)
        rows = game.encode(fill_unknown(game, state, request.worlds or 1, self._rng))
        (mover,), (legal,), (players,) = (column.tolist() for column in game.status(state))
        (names,) = game.action_names(state)
        return pb.EncodeResponse(
            model_name=game.name,
            shape=rows.shape,
            rows=rows.tobytes(),
            legal_actions={names[action]: action for action, allowed in enumerate(legal) if allowed},
            seats=[(mover + place) % players for place in range(players)],
            encoding_version=game.encoding,
        )


async def _serve(config: Config, game: Game, metrics: AgentMetrics) -> None:
    settings = config.settings
    async with RemoteEvaluator(game, config).connected() as evaluator:
        queue = RequestQueue(
            game,
            lambda deadline: functools.partial(evaluator, deadline=deadline),
            metrics.search_size.observe,
            settings.agent.leaves,
            settings.method_for(game).is_mixed,
        )
        calls = AgentCalls(game, settings.agent, queue, metrics)
        api = server.Api(SERVICE, [calls], metrics.errors, MAX_REQUEST_BYTES)
        async with server.listen(
            api, "agent.address", settings.agent.address, settings.security
        ) as listening:
            await disk.awaiting_room(lambda: config.run.record_address("agent", listening.address))
            log.info("listening on %s", listening.address)
            while True:
                calls.has_model = await evaluator.is_ready()
                await listening.set_ready(calls.has_model)
                await asyncio.sleep(WATCH_SECONDS)


def main(config: Config) -> None:
    resources.enter("agent", config.settings)
    game, metrics = config.game(), AgentMetrics()
    with published(metrics, config.run.metrics):
        asyncio.run(compile_kernels(game))
        lifetime.run_until_stopped(_serve(config, game, metrics))
