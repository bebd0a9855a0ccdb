"""The clients of the agent service. A position is a dictionary in the position notation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import grpc
import numpy as np
from google.protobuf import json_format
from numpy.typing import NDArray

from playmesh_client._connection import AsyncConnection, Connection
from playmesh_client._wire import AGENT_SERVICE, RequestError
from playmesh_client.v1.agent_pb2 import EncodeRequest, EncodeResponse, MoveRequest, MoveResponse

ADDRESS = "127.0.0.1:8003"
MOVE, ENCODE = f"/{AGENT_SERVICE}/Move", f"/{AGENT_SERVICE}/Encode"

Position = Mapping[str, Any]
Request = TypeVar("Request", MoveRequest, EncodeRequest)


@dataclass(frozen=True)
class Move:
    action: str
    policy: dict[str, float]  # over the legal actions, likeliest first
    value: list[float]  # by seat, from seat 0
    simulations: int
    version: int  # of the model


@dataclass(frozen=True)
class Encoding:
    model: str
    rows: NDArray[np.uint8]  # [worlds, features]: the model's input "rows"
    legal_actions: dict[str, int]  # each one's column in the output "policy"
    seats: list[int]  # the seat of each column in the output "value"; the mover is first
    encoding_version: int  # of the row's layout


class AgentClient(Connection):
    """Blocking calls, from any number of threads. Each waits for the server until its timeout."""

    _default_address = ADDRESS

    def move(
        self,
        position: Position,
        *,
        simulations: int | None = None,
        seconds: float | None = None,
        timeout: float | None = None,
    ) -> Move:
        """Search for `simulations` or for `seconds`; with neither, for the server's default."""
        request = _request(MoveRequest(), position, simulations=simulations, seconds=seconds)
        return _move(self._call(MOVE, request, MoveResponse, timeout))

    def encode(self, position: Position, *, worlds: int = 1, timeout: float | None = None) -> Encoding:
        """One row for each of `worlds` draws of the unknown hands."""
        return _encoding(
            self._call(ENCODE, _request(EncodeRequest(), position, worlds=worlds), EncodeResponse, timeout)
        )


class AsyncAgentClient(AsyncConnection):
    """As `AgentClient`, for asyncio."""

    _default_address = ADDRESS

    async def move(
        self,
        position: Position,
        *,
        simulations: int | None = None,
        seconds: float | None = None,
        timeout: float | None = None,
    ) -> Move:
        request = _request(MoveRequest(), position, simulations=simulations, seconds=seconds)
        return _move(await self._call(MOVE, request, MoveResponse, timeout))

    async def encode(self, position: Position, *, worlds: int = 1, timeout: float | None = None) -> Encoding:
        request = _request(EncodeRequest(), position, worlds=worlds)
        return _encoding(await self._call(ENCODE, request, EncodeResponse, timeout))


def _request(request: Request, position: Position, **budget: float | None) -> Request:
    given = {name: value for name, value in budget.items() if value is not None}
    try:
        # A stored game, cut short, is a position too.
        fields = {key: value for key, value in position.items() if key not in ("id", "scores")}
        return json_format.ParseDict({"position": fields, **given}, request)
    except (json_format.ParseError, AttributeError, TypeError) as error:
        raise RequestError(grpc.StatusCode.INVALID_ARGUMENT, " ".join(str(error).split())) from None


def _move(response: MoveResponse) -> Move:
    policy = dict(sorted(response.policy.items(), key=lambda item: -item[1]))
    return Move(response.action, policy, list(response.value), response.simulations, response.model_version)


def _encoding(response: EncodeResponse) -> Encoding:
    rows = np.frombuffer(response.rows, np.uint8).reshape(response.shape[:])
    legal = dict(sorted(response.legal_actions.items(), key=lambda item: item[1]))
    return Encoding(response.model_name, rows, legal, list(response.seats), response.encoding_version)
