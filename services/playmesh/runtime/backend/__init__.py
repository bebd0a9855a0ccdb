"""ONNX Runtime. Only `model` knows CUDA; the rest is decisions around it, which also run on a CPU."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import
