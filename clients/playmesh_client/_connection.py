"""Channels, credentials, and single calls that wait for the server."""

import asyncio
import functools
import math
import os
import time
from collections.abc import AsyncGenerator, Generator
from pathlib import Path
from typing import Any, Self, TypeVar

import grpc
from google.protobuf.message import Message

from playmesh_client._wire import CHANNEL_OPTIONS, RequestError

Metadata = tuple[tuple[str, str], ...]
Response = TypeVar("Response", bound=Message)

RETRY_SECONDS = 0.05
# What a server that stops or dies ends its calls with.
CONNECTION_LOST = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
CLOSED = "the client was closed"


class _Endpoint:
    _default_address: str
    _grpc: Any  # the module that makes channels

    def __init__(
        self,
        address: str | None = None,
        *,
        timeout: float = 30.0,
        token: str | None = None,
        tls: bool | str | os.PathLike[str] = False,
    ) -> None:
        """`timeout` is the default for each call, in seconds; `math.inf` means none.

        `tls` is True to trust the usual authorities, or the path of a PEM certificate to trust.
        """
        self._address, self._timeout = address or self._default_address, timeout
        self._metadata: Metadata = (("authorization", f"Bearer {token.strip()}"),) if token else ()
        self._closed = False
        self._credentials = None
        if tls is not False and tls is not None:
            self._credentials = grpc.ssl_channel_credentials(None if tls is True else Path(tls).read_bytes())

    @functools.cached_property
    def _channel(self) -> Any:
        """Made at first use: an asyncio channel belongs to the loop that is running then."""
        if self._credentials:
            return self._grpc.secure_channel(self._address, self._credentials, CHANNEL_OPTIONS)
        return self._grpc.insecure_channel(self._address, CHANNEL_OPTIONS)

    def _deadline(self, timeout: float | None) -> float:
        return time.monotonic() + (self._timeout if timeout is None else timeout)

    def _attempt(self, method: str, request: Message, response: type[Message], deadline: float) -> Any:
        if self._closed:
            raise RequestError(grpc.StatusCode.CANCELLED, CLOSED)
        call = self._channel.unary_unary(method, type(request).SerializeToString, response.FromString)
        left = None if math.isinf(deadline) else max(deadline - time.monotonic(), 0)
        return call(request, timeout=left, metadata=self._metadata, wait_for_ready=True)

    def _open_stream(self, method: str, request: Message, response: type[Message]) -> Any:
        if self._closed:
            raise RequestError(grpc.StatusCode.CANCELLED, CLOSED)
        call = self._channel.unary_stream(method, type(request).SerializeToString, response.FromString)
        return call(request, metadata=self._metadata)

    def _raise_unless_passing(self, error: Any, deadline: float) -> None:
        """No call has side effects, so one that meets a stopping or unready server is simply made again."""
        if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
            raise self._too_late(error.details()) from None
        if error.code() not in CONNECTION_LOST or time.monotonic() + RETRY_SECONDS >= deadline:
            raise RequestError(error.code(), error.details() or "") from None

    def _too_late(self, detail: str = "") -> RequestError:
        message = f"no answer from {self._address} in time; is it running, and do both ends agree on TLS?"
        return RequestError(grpc.StatusCode.DEADLINE_EXCEEDED, f"{message} ({detail})" if detail else message)


class Connection(_Endpoint):
    _grpc = grpc

    def _call(
        self, method: str, request: Message, response: type[Response], timeout: float | None
    ) -> Response:
        deadline = self._deadline(timeout)
        while True:
            try:
                answer: Response = self._attempt(method, request, response, deadline)
            except grpc.RpcError as error:
                self._raise_unless_passing(error, deadline)
                time.sleep(RETRY_SECONDS)
            else:
                return answer

    def _stream(
        self, method: str, request: Message, response: type[Response]
    ) -> Generator[Response, None, None]:
        """The timeout is for reaching the server. Once it has answered, a failure is final."""
        deadline = self._deadline(None)
        while True:
            call = self._open_stream(method, request, response)
            try:
                for answer in call:
                    deadline = 0
                    yield answer
                return
            except grpc.RpcError as error:
                self._raise_unless_passing(error, deadline)
                time.sleep(RETRY_SECONDS)
            finally:
                call.cancel()

    def close(self) -> None:
        self._closed = True
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


class AsyncConnection(_Endpoint):
    _grpc = grpc.aio

    async def _call(
        self, method: str, request: Message, response: type[Response], timeout: float | None
    ) -> Response:
        deadline = self._deadline(timeout)
        while True:
            try:
                answer: Response = await self._attempt(method, request, response, deadline)
            except grpc.RpcError as error:
                self._raise_unless_passing(error, deadline)
                await asyncio.sleep(RETRY_SECONDS)
            except asyncio.CancelledError:
                # gRPC ends a closed channel's calls as if their callers had been cancelled.
                if self._closed and not ((task := asyncio.current_task()) and task.cancelling()):
                    raise RequestError(grpc.StatusCode.CANCELLED, CLOSED) from None
                raise
            else:
                return answer

    async def _stream(
        self, method: str, request: Message, response: type[Response]
    ) -> AsyncGenerator[Response, None]:
        deadline = self._deadline(None)
        while True:
            call = self._open_stream(method, request, response)
            try:
                async for answer in call:
                    deadline = 0
                    yield answer
                return
            except grpc.RpcError as error:
                self._raise_unless_passing(error, deadline)
                await asyncio.sleep(RETRY_SECONDS)
            finally:
                call.cancel()

    async def close(self) -> None:
        self._closed = True
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()
