"""Opens a run, an export or a service as an evaluator, on any device."""
