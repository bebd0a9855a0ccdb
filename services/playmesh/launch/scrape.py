"""The HTTP endpoint that Prometheus scrapes."""

import contextlib
import logging
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from playmesh.errors import PlaymeshError
from playmesh.rpc import ports
from playmesh.telemetry.snapshots import Totals

log = logging.getLogger(__name__)


class _Fresh(Collector):
    def __init__(self, totals: Callable[[], Totals]) -> None:
        self._totals = totals

    def collect(self) -> list[Metric]:
        return self._totals().families


@contextlib.contextmanager
def endpoint(address: str, totals: Callable[[], Totals]) -> Iterator[str]:
    """Serve /metrics from a thread. Yields the address, with the real port."""
    ports.check_free("exporter.address", address)
    host, port = ports.split(address)
    registry = CollectorRegistry()
    registry.register(_Fresh(totals))
    try:
        server, _thread = start_http_server(port, host, registry)
    except OSError as error:
        raise PlaymeshError(f"exporter.address: cannot listen on {address}: {error.strerror}") from None
    address = ports.with_port(address, server.server_port)
    log.info("metrics at http://%s/metrics", address)
    try:
        yield address
    finally:
        server.shutdown()
        server.server_close()
