"""What the services share: settings, metrics, start and stop, and ONNX Runtime."""
