"""ONNX Runtime. All that differs between its providers is in a module for each: see `providers`."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import
