"""A model as SQL or ONNX. Both are written from one description of the scoring steps."""
