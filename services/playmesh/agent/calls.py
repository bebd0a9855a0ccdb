"""The agent service's calls: from their messages to the scheduler, and back."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from google.protobuf import struct_pb2
from grpc import StatusCode

from playmesh.agent.metrics import AgentMetrics
from playmesh.agent.scheduler import Scheduler
from playmesh.config.settings import AgentSettings
from playmesh.errors import InputError
from playmesh.player import levels
from playmesh.player.levels import Limits
from playmesh.records.notation import fill_unknown, read_position
from playmesh.rules.base import Game
from playmesh.rules.extensions import Answer
from playmesh.rules.legal_moves import LegalMoves
from playmesh.rules.lists import policy_columns, rows_for
from playmesh_client import RequestError
from playmesh_client.v1 import agent_pb2 as pb

MAX_REQUEST_BYTES, MAX_POSITION_BYTES = 2**20, 2**16
MAX_POSITIONS = MAX_WORLDS = 1024
SEARCH_SHARE = 0.8  # of the time to a call's deadline; the answer still has to travel
READING_SECONDS = 0.002  # at a stretch, between other callers' turns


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


def _position(position: pb.Position) -> dict[str, Any]:
    if (size := position.ByteSize()) > MAX_POSITION_BYTES:
        message = f"the position has {size} bytes, over the limit of {MAX_POSITION_BYTES}"
        raise RequestError(StatusCode.RESOURCE_EXHAUSTED, message)
    setup = {key: _plain(item) for key, item in position.setup.fields.items()} or None
    return {
        **({"game": position.game} if position.game else {}),
        "setup": setup,
        "actions": list(position.actions),
    }


def _given(request: pb.MoveRequest, field: Any) -> Any:
    return getattr(request, field) if request.HasField(field) else None


def _response(answer: Answer) -> pb.MoveResponse:
    return pb.MoveResponse(
        action=answer.action,
        policy=answer.policy,
        value=answer.value,
        simulations=answer.simulations,
        model_version=answer.version,
        reused=answer.reused,
        proven=answer.proven,
        candidates=[pb.Candidate(**vars(candidate)) for candidate in answer.candidates],
        lead=answer.lead,
        ownership=answer.ownership,
    )


class AgentCalls:
    def __init__(
        self, game: Game, settings: AgentSettings, scheduler: Scheduler, metrics: AgentMetrics
    ) -> None:
        self._game, self._settings, self._scheduler, self._metrics = game, settings, scheduler, metrics
        self._rng = np.random.default_rng()
        self.has_model = False

    def _question(self, request: pb.MoveRequest, deadline: float) -> Limits:
        settings = self._settings
        if request.HasField("seconds") and not 0 < request.seconds <= settings.max_seconds:
            raise InputError(
                f"seconds must be above 0, within the limit of {settings.max_seconds:g} (agent.max_seconds)"
            )
        if request.simulations > settings.max_simulations:
            raise InputError(
                f"{request.simulations} simulations is over the limit of {settings.max_simulations} "
                "(agent.max_simulations)"
            )
        fields = (
            _given(request, field) for field in ("simulations", "seconds", "level", "temperature", "seed")
        )
        limits = levels.checked(*fields, candidates=request.candidates, playouts=request.playouts)  # type: ignore[misc]
        if limits.seconds < math.inf:
            limits = limits._replace(
                seconds=min(limits.seconds, SEARCH_SHARE * (deadline - time.monotonic()))
            )
        return limits._replace(simulations=min(limits.simulations, settings.max_simulations))

    def _check_model(self) -> None:
        if not self.has_model:
            raise RequestError(
                StatusCode.UNAVAILABLE, "the inference service is not running, or has no model yet"
            )

    async def Move(self, request: pb.MoveRequest, deadline: float) -> pb.MoveResponse:
        read = self._scheduler.read(_position(request.position), self._question(request, deadline))
        self._check_model()
        (answer,) = await self._scheduler.ask([read], _given(request, "model_version"))
        self._metrics.move_seconds.observe(time.monotonic() - read[1].asked_at)
        return _response(answer)

    async def Moves(self, request: pb.MovesRequest, deadline: float) -> pb.MovesResponse:
        if len(request.positions) > MAX_POSITIONS:
            raise InputError(f"{len(request.positions)} positions is over the limit of {MAX_POSITIONS}")
        limits, read = self._question(request.request, deadline), []
        began = resumed = time.monotonic()
        for number, position in enumerate(request.positions):
            try:
                key, search_request = self._scheduler.read(_position(position), limits, number)
            except InputError as error:
                raise InputError(f"positions[{number}]: {error}") from None
            read.append((key, search_request._replace(asked_at=began)))
            if time.monotonic() > resumed + READING_SECONDS:
                await asyncio.sleep(0)
                resumed = time.monotonic()
        self._check_model()
        answers = await self._scheduler.ask(read, _given(request.request, "model_version"))
        return pb.MovesResponse(moves=map(_response, answers))

    async def Analyse(self, request: pb.AnalyseRequest, deadline: float) -> AsyncIterator[pb.AnalyseResponse]:
        asked, interval = (
            request.request,
            levels.check_interval(request.interval or levels.USUAL_INTERVAL),
        )
        limits = self._question(asked, deadline)
        if not asked.WhichOneof("budget"):
            limits = limits._replace(simulations=self._settings.max_simulations)
        read = self._scheduler.read(_position(asked.position), limits)
        self._check_model()
        async with contextlib.aclosing(
            self._scheduler.follow(read, _given(asked, "model_version"), interval)
        ) as answers:
            async for answer in answers:
                yield pb.AnalyseResponse(move=_response(answer))

    async def Encode(self, request: pb.EncodeRequest, _deadline: float) -> pb.EncodeResponse:
        if request.worlds > MAX_WORLDS:
            raise InputError(f"{request.worlds} worlds is over the limit of {MAX_WORLDS}")
        game, state = self._game, read_position(self._game, _position(request.position))
        worlds = fill_unknown(game, state, request.worlds or 1, self._rng)
        legal = LegalMoves.of(game.status(state))
        rows = rows_for(game, worlds, legal.moves.repeat(len(worlds), axis=0))
        (mover,), (actions,), (players,) = (column.tolist() for column in legal)
        (names,), (columns,) = game.action_names(state), policy_columns(game.shape, legal.moves).tolist()
        return pb.EncodeResponse(
            model_name=game.name,
            shape=rows.shape,
            rows=rows.tobytes(),
            legal_actions={names[action]: column for action, column in zip(actions, columns, strict=True)},
            seats=[(mover + place) % players for place in range(players)],
            encoding_version=game.encoding,
        )
