"""An OPC UA server that puts ONNX models into a plant. Its interface is the command line, not Python."""

import os

# Official ONNX Runtime builds send telemetry unless this is set before their first import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.1.0"
__all__ = ["__version__"]
