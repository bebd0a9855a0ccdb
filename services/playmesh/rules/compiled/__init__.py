"""Makes batched kernels from a `CompiledGame`."""
