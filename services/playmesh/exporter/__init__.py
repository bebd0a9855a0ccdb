"""The exporter: one /metrics for the whole mesh, and the run's summary."""
