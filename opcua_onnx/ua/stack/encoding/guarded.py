"""The former home of ServiceError. Import it from `stack.errors`."""

from opcua_onnx.ua.stack.errors import ServiceError

__all__ = ["ServiceError"]
