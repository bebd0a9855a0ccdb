"""Self-play's metrics."""

from prometheus_client import Counter, Gauge

from playmesh.telemetry.metrics import Metrics


class SelfplayMetrics(Metrics):
    def __init__(self) -> None:
        super().__init__("selfplay")
        registry = self.registry
        self.games = Counter("playmesh_selfplay_games", "Finished and saved.", registry=registry)
        self.rate = Gauge("playmesh_selfplay_games_per_minute", "Over the last 20 s.", registry=registry)
        self.in_play = Gauge("playmesh_selfplay_games_in_play", "Begun and not ended.", registry=registry)
        self.moves = Counter("playmesh_selfplay_moves", "Moves searched and played.", registry=registry)
        self.stalled = Counter(
            "playmesh_selfplay_stalled_games", "Games ended as draws at `longest`.", registry=registry
        )
        self.resignations = Counter(
            "playmesh_selfplay_resignations",
            "Games `resigned`; `checked` by playing on; and of those, `wrong`.",
            ["kind"],
            registry=registry,
        )
        self.first_games = Gauge(
            "playmesh_selfplay_first_games_seconds", "About how long until games end.", registry=registry
        )
        self.simulations = Counter("playmesh_selfplay_simulations", "Walks down a tree.", registry=registry)
        self.cached = Counter(
            "playmesh_selfplay_cache_hits", "Rows that the model was spared.", registry=registry
        )
        self.stored = Counter(
            "playmesh_selfplay_stored_bytes", "Size of the games written.", registry=registry
        )
        self.held = Counter(
            "playmesh_selfplay_wait_seconds", "Time spent waiting for the trainer.", registry=registry
        )
