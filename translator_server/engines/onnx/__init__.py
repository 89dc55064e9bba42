"""The ONNX Runtime engine, and the writer of the files that it opens."""

import os

# ONNX Runtime's official builds report to Microsoft, and store a device id in the user's cache,
# unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
