"""Keeps libraries from reporting to their makers."""

import os

OFF = {
    "DO_NOT_TRACK": "1",  # Prefect's client, and huggingface_hub
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime
}


def switch_off() -> None:
    """Call it before they are imported, which is when they look."""
    os.environ.update(OFF)
