"""The inference service: ONNX models behind the Open Inference Protocol. It knows tensors, not games."""
