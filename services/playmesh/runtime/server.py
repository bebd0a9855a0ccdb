"""A gRPC server with health checks, for the services that have one."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, NamedTuple

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from playmesh.errors import PlaymeshError
from playmesh.runtime import ports
from playmesh_client._wire import MAX_MESSAGE_BYTES

SERVER_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.so_reuseport", 0),  # or a second server would share the port in silence
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.keepalive_permit_without_calls", 1),
]
MAX_CALLS = 4096
GRACE_SECONDS = 0.2  # an open stream uses all of it


class Listening(NamedTuple):
    address: str  # with the real port
    health: Any
    services: list[str]

    async def set_ready(self, ready: bool) -> None:
        status = (
            health_pb2.HealthCheckResponse.SERVING if ready else health_pb2.HealthCheckResponse.NOT_SERVING
        )
        for service in ("", *self.services):
            await self.health.set(service, status)


def handlers(service: ServiceDescriptor, *servicers: object) -> dict[str, Any]:
    """For each method of `service`, the method of the same name from one of `servicers`."""
    found = {}
    for method in service.methods:
        wrap: Callable[..., Any] = grpc.unary_unary_rpc_method_handler
        if method.client_streaming:
            wrap = grpc.stream_stream_rpc_method_handler
        found[method.name] = wrap(
            next(getattr(servicer, method.name) for servicer in servicers if hasattr(servicer, method.name)),
            request_deserializer=message_factory.GetMessageClass(method.input_type).FromString,
            response_serializer=message_factory.GetMessageClass(method.output_type).SerializeToString,
        )
    return found


@contextlib.asynccontextmanager
async def listen(
    setting: str, address: str, names: Iterable[str], methods: Mapping[str, Any]
) -> AsyncIterator[Listening]:
    """Serve `methods` under each service name. Health says NOT_SERVING until `set_ready`."""
    ports.check_free(setting, address)
    server = grpc.aio.server(options=SERVER_OPTIONS, maximum_concurrent_rpcs=MAX_CALLS)
    try:
        port = server.add_insecure_port(address)
    except RuntimeError:
        raise PlaymeshError(f"{setting}: cannot listen on {address}") from None
    listening = Listening(ports.with_port(address, port), health.aio.HealthServicer(), list(names))
    for name in listening.services:
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, dict(methods))])
    health_pb2_grpc.add_HealthServicer_to_server(listening.health, server)
    await listening.set_ready(False)
    await server.start()
    try:
        yield listening
    finally:
        await server.stop(GRACE_SECONDS)
