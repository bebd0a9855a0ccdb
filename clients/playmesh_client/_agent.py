"""The clients of the agent service. A position is a dictionary in the position notation."""

import contextlib
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict, TypeVar, Unpack

import grpc
import numpy as np
from google.protobuf import json_format
from google.protobuf.message import Message
from numpy.typing import NDArray

from playmesh_client._connection import AsyncConnection, Connection
from playmesh_client._wire import AGENT_SERVICE, RequestError
from playmesh_client.v1 import agent_pb2 as pb

ADDRESS = "127.0.0.1:8003"
MOVE, MOVES, ANALYSE, ENCODE = (f"/{AGENT_SERVICE}/{name}" for name in ("Move", "Moves", "Analyse", "Encode"))
USUAL_CANDIDATES = 5

Position = Mapping[str, Any]
Request = TypeVar("Request", bound=Message)


class Options(TypedDict, total=False):
    """As in the message MoveRequest, where `version` is model_version."""

    level: int | None
    version: int | None
    temperature: float | None
    seed: int | None
    candidates: int
    playouts: int


class Question(Options, total=False):
    simulations: int | None
    seconds: float | None


@dataclass(frozen=True)
class Candidate:
    action: str
    visits: int
    prior: float
    value: list[float]  # by seat, after it; empty if it was not visited
    proven: bool
    line: list[str]  # starting with this action


@dataclass(frozen=True)
class Move:
    action: str
    policy: dict[str, float]  # over the legal actions, likeliest first
    value: list[float]  # by seat, from seat 0
    simulations: int
    version: int  # of the model
    reused: int = 0  # of the simulations, those that the search of an earlier move had made
    proven: bool = False  # whether the value is exact
    candidates: list[Candidate] = field(default_factory=list)  # best first
    # At the game's end, if playouts were asked for.
    lead: list[float] = field(default_factory=list)  # by seat
    ownership: dict[str, float] = field(default_factory=dict)  # by cell: from 1 for seat 0 to -1 for seat 1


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
        **options: Unpack[Options],
    ) -> Move:
        """Search for `simulations`, for `seconds`, or at a `level`; with none, for the server's default."""
        return _move(
            self._call(
                MOVE,
                _move_request(position, {"simulations": simulations, "seconds": seconds, **options}),
                pb.MoveResponse,
                timeout,
            )
        )

    def moves(
        self, positions: Iterable[Position], *, timeout: float | None = None, **question: Unpack[Question]
    ) -> list[Move]:
        """The positions are searched together."""
        request = _moves_request(positions, question)
        return [_move(move) for move in (self._call(MOVES, request, pb.MovesResponse, timeout)).moves]

    def analyse(
        self, position: Position, *, interval: float | None = None, **question: Unpack[Question]
    ) -> Generator[Move, None, None]:
        """Better and better answers, until the budget is spent. Closing the iterator stops the search."""
        request = _analyse_request(position, interval, question)
        with contextlib.closing(self._stream(ANALYSE, request, pb.AnalyseResponse)) as responses:
            for response in responses:
                yield _move(response.move)

    def encode(self, position: Position, *, worlds: int = 1, timeout: float | None = None) -> Encoding:
        """One row for each of `worlds` draws of the unknown hands."""
        return _encoding(
            self._call(
                ENCODE,
                _filled(pb.EncodeRequest(), position=_position(position), worlds=worlds),
                pb.EncodeResponse,
                timeout,
            )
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
        **options: Unpack[Options],
    ) -> Move:
        return _move(
            await self._call(
                MOVE,
                _move_request(position, {"simulations": simulations, "seconds": seconds, **options}),
                pb.MoveResponse,
                timeout,
            )
        )

    async def moves(
        self, positions: Iterable[Position], *, timeout: float | None = None, **question: Unpack[Question]
    ) -> list[Move]:
        request = _moves_request(positions, question)
        return [_move(move) for move in (await self._call(MOVES, request, pb.MovesResponse, timeout)).moves]

    async def analyse(
        self, position: Position, *, interval: float | None = None, **question: Unpack[Question]
    ) -> AsyncGenerator[Move, None]:
        request = _analyse_request(position, interval, question)
        async with contextlib.aclosing(self._stream(ANALYSE, request, pb.AnalyseResponse)) as responses:
            async for response in responses:
                yield _move(response.move)

    async def encode(self, position: Position, *, worlds: int = 1, timeout: float | None = None) -> Encoding:
        request = _filled(pb.EncodeRequest(), position=_position(position), worlds=worlds)
        return _encoding(await self._call(ENCODE, request, pb.EncodeResponse, timeout))


def _filled(request: Request, /, **fields: Any) -> Request:
    try:
        return json_format.ParseDict(_given(fields), request)
    except (json_format.ParseError, AttributeError, TypeError) as error:
        raise RequestError(grpc.StatusCode.INVALID_ARGUMENT, " ".join(str(error).split())) from None


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {"model_version" if key == "version" else key: v for key, v in fields.items() if v is not None}


def _position(position: Position) -> dict[str, Any]:
    """A stored game, cut short, is a position too."""
    if not isinstance(position, Mapping):
        raise RequestError(
            grpc.StatusCode.INVALID_ARGUMENT, f"a position is a dictionary, not {position!r:.40}"
        )
    return {
        key: value
        for key, value in position.items()
        if key not in ("id", "scores", "resigned", "names", "dead", "versions")
    }


def _move_request(position: Position, question: Question) -> pb.MoveRequest:
    return _filled(pb.MoveRequest(), position=_position(position), **question)


def _moves_request(positions: Iterable[Position], question: Question) -> pb.MovesRequest:
    return _filled(pb.MovesRequest(), positions=[*map(_position, positions)], request=_given(question))


def _analyse_request(position: Position, interval: float | None, question: Question) -> pb.AnalyseRequest:
    request = _given({"position": _position(position), "candidates": USUAL_CANDIDATES, **question})
    return _filled(pb.AnalyseRequest(), request=request, interval=interval)


def _move(response: pb.MoveResponse) -> Move:
    return Move(
        response.action,
        dict(sorted(response.policy.items(), key=lambda item: -item[1])),
        list(response.value),
        response.simulations,
        response.model_version,
        response.reused,
        response.proven,
        [
            Candidate(c.action, c.visits, c.prior, list(c.value), c.proven, list(c.line))
            for c in response.candidates
        ],
        list(response.lead),
        dict(response.ownership),
    )


def _encoding(response: pb.EncodeResponse) -> Encoding:
    rows = np.frombuffer(response.rows, np.uint8).reshape(response.shape[:])
    legal = dict(sorted(response.legal_actions.items(), key=lambda item: item[1]))
    return Encoding(response.model_name, rows, legal, list(response.seats), response.encoding_version)
