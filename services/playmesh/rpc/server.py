"""A gRPC server with health checks, reflection and security, for the services that have one."""

import asyncio
import contextlib
import logging
import math
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, NamedTuple

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FileDescriptor, MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2
from prometheus_client import Counter

from playmesh import plugins
from playmesh.config.settings import SecuritySettings
from playmesh.errors import InputError, PlaymeshError
from playmesh.rpc import ports, security
from playmesh_client import RequestError
from playmesh_client._wire import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]

MAX_CALLS = 4096
GRACE_SECONDS = 0.2  # an open stream uses all of it


def _is_not_of_a_stop(record: logging.LogRecord) -> bool:
    """gRPC logs a traceback for a call that arrives during a stop, and warns of one that outlives it."""
    cancelled = record.exc_info and record.exc_info[0] is asyncio.CancelledError
    return not (cancelled or "due to server stop" in str(record.msg))


logging.getLogger("grpc._cython.cygrpc").addFilter(_is_not_of_a_stop)


class Api(NamedTuple):
    """A service, and the objects that have a method for each of its calls.
    is_serving: Callable[[], bool] = lambda: True  # until it is, a caller that is refused is only waiting

    A unary method takes the request and its deadline, and raises RequestError or InputError.
    One that streams its answers takes the same, and yields them.
    One that streams both ways is a plain gRPC handler, which reads bytes and passes them to `parse`.
    """

    service: ServiceDescriptor
    servicers: Sequence[object]
    errors: Counter  # by status
    max_bytes: int = MAX_MESSAGE_BYTES
    alias: str | None = None  # a second name to answer under
    is_serving: Callable[[], bool] = lambda: True  # until then, a caller that is refused is only waiting

    @property
    def names(self) -> list[str]:
        return [self.service.full_name, *([self.alias] if self.alias else [])]


class Listening(NamedTuple):
    address: str  # with the real port
    local_address: str  # for the mesh's own services, without TLS
    health: Any
    services: list[str]

    async def set_ready(self, ready: bool) -> None:
        status = (
            health_pb2.HealthCheckResponse.SERVING if ready else health_pb2.HealthCheckResponse.NOT_SERVING
        )
        for service in ("", *self.services):
            await self.health.set(service, status)


def parse(kind: type[Message], data: bytes, max_bytes: int = MAX_MESSAGE_BYTES) -> Any:
    if len(data) > max_bytes:
        message = f"the message has {len(data)} bytes, over the limit of {max_bytes}"
        raise RequestError(grpc.StatusCode.RESOURCE_EXHAUSTED, message)
    try:
        return kind.FromString(data)
    except DecodeError:
        raise RequestError(
            grpc.StatusCode.INVALID_ARGUMENT, f"the message is not a {kind.__name__}"
        ) from None


def deadline(context: Context) -> float:
    """The caller's, on the monotonic clock; infinite if it set none."""
    left = context.time_remaining()
    return math.inf if left is None else time.monotonic() + left


def _handler(api: Api, method: MethodDescriptor) -> Any:
    function: Callable[..., Any] = next(
        getattr(servicer, method.name) for servicer in api.servicers if hasattr(servicer, method.name)
    )
    request_kind = message_factory.GetMessageClass(method.input_type)
    serialise = message_factory.GetMessageClass(method.output_type).SerializeToString
    if method.client_streaming:
        return grpc.stream_stream_rpc_method_handler(function, response_serializer=serialise)

    async def fail(error: Exception, context: Context) -> None:
        code, message = grpc.StatusCode.INTERNAL, str(error)
        if isinstance(error, RequestError):
            code, message = error.code, error.message
        elif isinstance(error, InputError):
            code = grpc.StatusCode.INVALID_ARGUMENT
        elif not isinstance(error, PlaymeshError):  # such as a mistake in a user's game
            log.error("%s failed", method.name, exc_info=error)
            message = plugins.describe(error)
        if api.is_serving():
            api.errors.labels(code.name).inc()
        await context.abort(code, message[:600])  # a status must fit in a header

    async def unary(data: bytes, context: Context) -> Any:
        try:
            return await function(parse(request_kind, data, api.max_bytes), deadline(context))
        except Exception as error:
            await fail(error, context)

    async def streaming(data: bytes, context: Context) -> None:
        try:
            request = parse(request_kind, data, api.max_bytes)
            async with contextlib.aclosing(function(request, deadline(context))) as answers:
                async for answer in answers:
                    await context.write(answer)
        except Exception as error:
            if not context.done():  # or the caller has gone
                await fail(error, context)

    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(streaming, response_serializer=serialise)
    return grpc.unary_unary_rpc_method_handler(unary, response_serializer=serialise)


def _reflection_pool(api: Api) -> descriptor_pool.DescriptorPool:
    """A pool of its own, where the alias cannot clash with another library's definition of that name."""
    pool = descriptor_pool.DescriptorPool()

    def add(file: FileDescriptor) -> None:
        for dependency in file.dependencies:
            add(dependency)
        pool.AddSerializedFile(file.serialized_pb)

    for file in (api.service.file, health_pb2.DESCRIPTOR, reflection_pb2.DESCRIPTOR):
        add(file)
    if api.alias:
        package, _, name = api.alias.rpartition(".")
        alias = descriptor_pb2.FileDescriptorProto(
            name=f"{package}.proto", package=package, dependency=[api.service.file.name], syntax="proto3"
        )
        api.service.CopyToProto(alias.service.add())
        alias.service[0].name = name
        pool.Add(alias)
    return pool


@contextlib.asynccontextmanager
async def listen(
    api: Api, setting: str, address: str, settings: SecuritySettings
) -> AsyncIterator[Listening]:
    """Health says NOT_SERVING until `set_ready`."""
    security.check_exposure(setting, address, settings)
    ports.check_free(setting, address)
    token, credentials = security.token(settings), security.credentials(settings)
    server = grpc.aio.server(
        interceptors=[security.RequireToken(token)] if token else None,
        maximum_concurrent_rpcs=MAX_CALLS,
        options=[
            # gRPC ends a whole stream for a message over its limit. Below that, `parse` fails it alone.
            ("grpc.max_receive_message_length", 4 * api.max_bytes),
            ("grpc.so_reuseport", 0),  # or a second server would share the port in silence
            ("grpc.http2.min_ping_interval_without_data_ms", 1000),
            ("grpc.keepalive_permit_without_calls", 1),
        ],
    )
    methods = {method.name: _handler(api, method) for method in api.service.methods}
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(name, methods) for name in api.names]
    )
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    listed = [*api.names, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(listed, server, _reflection_pool(api))

    with contextlib.ExitStack() as stack:
        try:
            port = (
                server.add_secure_port(address, credentials)
                if credentials
                else server.add_insecure_port(address)
            )
            local = address = ports.with_port(address, port)
            if credentials:
                # In a folder that only this user can enter, with a path short enough for a socket.
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="playmesh-", dir="/tmp"))
                server.add_insecure_port(local := f"unix:{folder}/socket")
        except RuntimeError:
            raise PlaymeshError(f"{setting}: cannot listen on {address}") from None
        listening = Listening(address, local, checks, api.names)
        await listening.set_ready(False)
        await server.start()
        try:
            yield listening
        finally:
            await server.stop(GRACE_SECONDS)
            # Its tasks for the calls that it cut off end a little later, and print a traceback if cancelled.
            await asyncio.sleep(0.05)
