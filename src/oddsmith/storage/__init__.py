"""Models as files: JSON, SQL and ONNX."""
