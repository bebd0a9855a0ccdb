"""The agent service's metrics."""

from prometheus_client import Histogram

from playmesh.telemetry.metrics import SECONDS_BUCKETS, Metrics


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
            "Positions that shared a batch.",
            buckets=[2**n for n in range(12)],
            registry=registry,
        )
