"""A model on an inference server, as its metadata described it at one time."""

import math
from collections.abc import Callable

from opcua_onnx.backends.backend import REMOTE, Attempt, ModelInfo, TensorInfo, limited
from opcua_onnx.backends.remote.client import METADATA_BYTES, Client
from opcua_onnx.backends.remote.protocol import BINARY_EXTENSION, ModelMetadata, ServerMetadata
from opcua_onnx.core.quality import ErrorCode, RefusedError
from opcua_onnx.core.tensors.operand import DataType, Tensors
from opcua_onnx.core.text import printable

_JSON_BYTES_PER_ELEMENT = 64  # the longest number, with room for indentation


class RemoteBackend:
    """Runs a model on an inference server. It serves until an outage, after which a new one is loaded."""

    steady = False

    def __init__(self, client: Client, server: ServerMetadata, model: ModelMetadata, max_bytes: int) -> None:
        self.client, self.server, self.model, self._max_bytes = client, server, model, max_bytes
        self._disabled = ""  # the reason, once there is one
        self._lost_listeners: list[Callable[[], None]] = []
        self._binary = BINARY_EXTENSION in (server.extensions or ()) if client.binary is None else client.binary
        facts = (f"{server.name} {server.version}".strip(), model.platform, "binary" if self._binary else "JSON")
        provider = f"{REMOTE} ({', '.join(printable(fact, 60) for fact in facts if fact)})"
        self.info = ModelInfo(client.url, model.digest, provider, *model.tensors)

    def run(self, feeds: Tensors, fetched: list[str], attempt: Attempt | None = None) -> Tensors:
        if attempt is None:
            with limited(self.client.timeout) as attempt:
                return self.run(feeds, fetched, attempt)
        if self._disabled:
            raise RefusedError(ErrorCode.NO_CONNECTION, self._disabled)
        wanted = [self.info.outputs[name] for name in fetched]
        try:
            return self.client.infer(self.model, feeds, wanted, self._binary, self._longest_answer(wanted), attempt)
        except RefusedError as refusal:
            if refusal.status.code is ErrorCode.NO_CONNECTION:
                for listener in self._lost_listeners.copy():  # the event loop may change the list meanwhile
                    listener()
            raise

    def subscribe_to_lost(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Have `listener` called, on the run's thread, when a run ends with NoConnection. Returns the undo."""
        self._lost_listeners.append(listener)
        return lambda: self._lost_listeners.remove(listener)

    def disable(self, reason: str) -> None:
        """Refuse every further run as NoConnection, with this reason, and send nothing."""
        self._disabled = reason

    def _longest_answer(self, wanted: list[TensorInfo]) -> int:
        if any(tensor.is_dynamic or tensor.data_type is DataType.STRING for tensor in wanted):
            return METADATA_BYTES + self._max_bytes
        # All of them, since a server may send more outputs than it was asked for.
        outputs = self.info.outputs.values()
        elements = sum(math.prod(axis for axis in each.shape or () if isinstance(axis, int)) for each in outputs)
        return METADATA_BYTES + min(self._max_bytes, _JSON_BYTES_PER_ELEMENT * elements)
