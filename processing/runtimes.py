"""What the models that run outside torch share."""

import os
from typing import Any


def onnx_runtime() -> Any:
    """Import it through here before a library does."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it would otherwise report to its makers
    import onnxruntime

    return onnxruntime
