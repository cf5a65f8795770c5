"""The requests to one model's server. Whatever goes wrong becomes a RefusedError that never holds the token."""

import contextlib
import functools
import http.client
import json
import os
import re
import ssl
import uuid
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, urlsplit

from opcua_onnx.backends.backend import Attempt, TensorInfo, limited
from opcua_onnx.backends.remote import protocol
from opcua_onnx.backends.remote.connections import Answer, Connection, Pool
from opcua_onnx.backends.remote.protocol import MalformedError, ModelMetadata, ServerMetadata, TensorMetadata
from opcua_onnx.config import schema
from opcua_onnx.config.faults import FaultKind, Place, Report
from opcua_onnx.config.loader import Config
from opcua_onnx.config.rules import is_loopback
from opcua_onnx.core.quality import ErrorCode, RefusedError
from opcua_onnx.core.tensors.operand import Tensors
from opcua_onnx.core.text import printable

METADATA_SECONDS = 5  # or the model's timeout if longer: some servers answer nothing while they infer
METADATA_BYTES = 2**20

_ABSENT = {401, 403, 404, 429, 502, 503}  # the inference was not even tried
_LATE = {408, 504}


class UnreachableError(RefusedError):
    """The server gave no answer at all."""


class Client:
    """Makes the protocol's requests for one model, and turns each failure into a RefusedError."""

    def __init__(self, remote: schema.Remote, timeout: float, token: str, tls: ssl.SSLContext | None) -> None:
        parts = urlsplit(remote.url.url)
        self.timeout, self._patience = timeout, max(timeout, METADATA_SECONDS)
        self._remote, self._token, self.binary = remote, token, remote.binary
        self._configured = {
            side: [TensorMetadata.of(each.name, each.data_type, each.shape) for each in tensors]
            for side, tensors in (("inputs", remote.inputs), ("outputs", remote.outputs))
            if tensors
        }
        self._origin = f"{parts.scheme}://{parts.netloc}"
        self._root = quote(parts.path.rstrip("/"), safe="/%:@") + "/v2"
        self._path = f"{self._root}/models/{quote(remote.model)}"
        self.url = self._origin + self._path
        self._headers = {"User-Agent": "opcua-onnx"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self.pool = Pool(remote.url, tls)

    def server_metadata(self) -> ServerMetadata:
        """Empty behind a gateway that passes only the model's own paths."""
        with limited(self._patience) as attempt, self._talking(attempt, ErrorCode.NO_CONNECTION) as connection:
            answer = connection.get(self._root, self._headers, METADATA_BYTES)
        with contextlib.suppress(MalformedError):
            if answer.status == 200:
                return protocol.parse(ServerMetadata, answer.body)
        return ServerMetadata()

    def model_metadata(self) -> ModelMetadata:
        """Of a model that is ready."""
        with limited(self._patience) as attempt, self._talking(attempt, ErrorCode.NO_CONNECTION) as connection:
            metadata = self._metadata(connection)
            answer = connection.get(f"{self._path}/ready", self._headers, METADATA_BYTES)
        ready = answer.status == 200
        with contextlib.suppress(MalformedError):  # most servers say it by the status alone
            ready = ready and protocol.parse(protocol.Readiness, answer.body).ready
        if not ready:
            raise self._refusal(ErrorCode.NO_CONNECTION, f"{self.url} is not ready (HTTP {answer.status})")
        return metadata

    def contradicted(self, model: ModelMetadata) -> list[str]:
        """Those of `remote.inputs` and `remote.outputs` that are given, and differ from this metadata."""
        return [
            side
            for side, tensors in self._configured.items()
            if model.model_copy(update={side: tensors}).tensors != model.tensors
        ]

    def infer(
        self, known: ModelMetadata, feeds: Tensors, wanted: list[TensorInfo], binary: bool, limit: int, attempt: Attempt
    ) -> Tensors:
        request_id = uuid.uuid4().hex
        body, headers = protocol.encode_request(request_id, feeds, [tensor.name for tensor in wanted], binary)
        with self._talking(attempt, ErrorCode.RUN_FAILED) as connection:
            # A snapshot is sent once only. So on a new or idle connection, a request that can be repeated goes first.
            # It also tells whether a restarted server has the same tensors, which not every server checks itself.
            if not connection.is_trusted and self._metadata(connection).tensors != known.tensors:
                raise self._refusal(ErrorCode.NO_CONNECTION, f"{self.url} has other tensors than when it was loaded")
            answer = connection.post(f"{self._path}/infer", body, self._headers | headers, limit)
            if answer.status == 200:
                return protocol.decode_response(request_id, answer.body, answer.headers[protocol.HEADER_LENGTH], wanted)
        absent = answer.status in _ABSENT or 300 <= answer.status < 400
        late = ErrorCode.TIMEOUT if answer.status in _LATE else ErrorCode.RUN_FAILED
        reason = self._explain(answer)
        if answer.status == 400 and not binary and "FP16" in reason:
            reason = f"FP16 needs `remote.binary: true`: {reason}"
        raise self._refusal(ErrorCode.NO_CONNECTION if absent else late, reason)

    def _metadata(self, connection: Connection) -> ModelMetadata:
        answer = connection.get(self._path, self._headers, METADATA_BYTES)
        if answer.status != 200:
            raise self._refusal(ErrorCode.NO_CONNECTION, self._explain(answer))
        model = protocol.parse(ModelMetadata, answer.body)
        return model.model_copy(
            update={side: own for side, own in self._configured.items() if not getattr(model, side)}
        )

    @contextlib.contextmanager
    def _talking(self, attempt: Attempt, malformed: ErrorCode) -> Iterator[Connection]:
        try:
            with self.pool.lend(attempt) as connection:
                yield connection
        except (OSError, ValueError, http.client.HTTPException, MalformedError) as error:
            code, reason = ErrorCode.NO_CONNECTION, f"cannot reach {self._origin}: {_gist(error)}"
            if attempt.abandoned:
                code = ErrorCode.TIMEOUT if malformed is ErrorCode.RUN_FAILED else code
                reason = f"{self._origin} did not answer in time"
            elif isinstance(error, MalformedError):
                code, reason = malformed, f"{self.url} gave a wrong answer: {error}"
            refusal = self._refusal(code, reason)
            if attempt.abandoned or (isinstance(error, OSError) and not isinstance(error, ssl.SSLError)):
                refusal = UnreachableError(*refusal.status)
            raise refusal from None

    def _explain(self, answer: Answer) -> str:
        status_code = f"{self.url} answered HTTP {answer.status}"
        if answer.status in (401, 403):  # without its words, which may quote a part of the token
            variable = self._remote.token_env
            return f"{status_code}: " + (f"it refuses the token in {variable}" if variable else "set `tokenEnv`")
        if 300 <= answer.status < 400:
            return f"{status_code}, a redirect, which is not followed: set `url` to the server itself"
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            return f"{status_code}: {json.loads(answer.body)['error']}"
        return f"{status_code} {http.client.responses.get(answer.status, '')}"

    def _refusal(self, code: ErrorCode, reason: str) -> RefusedError:
        reason = reason.replace(self._token, "[token]") if self._token else reason
        return RefusedError(code, printable(reason, 400))


def _gist(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); see `caFile`"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason or 'the connection ended'})"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return "the answer broke off" if isinstance(error, http.client.IncompleteRead) else "its answer is not HTTP"


def make_client(config: Config, name: str, report: Report) -> Client | None:
    """Connects to nothing. None if a fault was reported."""
    settings, before = config.models[name], len(report.faults)
    remote = settings.remote
    assert remote
    parts = urlsplit(remote.url.url)
    if parts.query or parts.fragment or re.search(r"/v2(/models/.*|/)?$", parts.path) or " " in parts.netloc:
        remedy = "Give what comes before /v2, such as http://host:8000."
        report.fault(remote.place("url"), "`url` is more than the server's address", remedy)
    for tensors in (remote.inputs, remote.outputs):
        first = {tensor.name: tensor for tensor in reversed(tensors)}
        for tensor in (tensor for tensor in tensors if first[tensor.name] is not tensor):
            report.fault(tensor.place("name"), f"the tensor `{tensor.name}` is listed twice", "Keep one of them.")
    token = _read_token(remote, report)
    tls = None
    if parts.scheme == "https":
        tls = (
            _trust(config.resolve(remote.ca_file), remote.place("caFile"), report) if remote.ca_file else _system_tls()
        )
    elif remote.ca_file:
        report.fault(remote.place("caFile"), "`caFile` has no effect without TLS", "Write `url` with https.")
    elif token and not is_loopback(remote.url.host):
        report.warn(remote.place("tokenEnv"), "the token would cross the network in clear", "Write `url` with https.")
    return Client(remote, settings.timeout, token, tls) if len(report.faults) == before else None


def _read_token(remote: schema.Remote, report: Report) -> str:
    if not remote.token_env:
        return ""
    token, place = os.environ.get(remote.token_env, "").strip(), remote.place("tokenEnv")
    if not token:  # the name is left out, since it may be the token itself, pasted by mistake
        remedy = "Set it to the token, in the environment of this command or service."
        report.fault(place, "the environment variable that `tokenEnv` names is not set", remedy, FaultKind.ENVIRONMENT)
    elif not re.fullmatch(r"[!-~]+", token):
        cause = f"{remote.token_env} holds a space or a character that no token has"
        report.fault(place, cause, "Set it to the token alone, without `Bearer`.", FaultKind.ENVIRONMENT)
    return token


def _trust(ca_file: Path, place: Place, report: Report) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        why = "it holds no certificate in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
        report.fault(
            place, f"cannot use {ca_file}: {why}", "Give the PEM file of the authority that signed the server's."
        )
        return None


@functools.cache
def _system_tls() -> ssl.SSLContext:
    """Once, since reading the system's certificates is slow."""
    return ssl.create_default_context()
