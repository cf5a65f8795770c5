"""What runs an inference: ONNX Runtime in this process, or a remote inference server."""
