"""The ONNX Runtime engine, and the writer of the files that it opens."""
