"""A bare OPC UA client for timing servers: encode a request once, then replay its bytes.

A full Python client costs more per request than the servers under test, and would hide their differences.
"""

import os
import socket
import struct
import time
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.common.connection import SecureConnection, TransportLimits
from asyncua.common.utils import Buffer
from asyncua.crypto.security_policies import SecurityPolicyNone
from asyncua.ua.ua_binary import header_from_binary, struct_from_binary, struct_to_binary

from opcua_onnx.access.certificates import default_application_uri

FLOAT, VALUE = ua.VariantType.Float, ua.AttributeIds.Value


class Wire:
    """An anonymous session with a server on loopback. It waits for the server to come up."""

    def __init__(self, port: int, policy: Any = None) -> None:
        self.url, self.policy = f"opc.tcp://127.0.0.1:{port}", policy or SecurityPolicyNone()
        self._crypto = policy and policy.symmetric_cryptography
        self.socket = _connect(port)
        self.stream = self.socket.makefile("rb")
        self.sequence, self.token = 1, ua.NodeId()
        self._open_channel()
        self._log_in()
        self.namespace = self.values(self.send(self._read([ua.NodeId(2255)])))[0].index("urn:opcua-onnx:models")

    def node(self, path: str) -> ua.NodeId:
        return ua.NodeId(path, self.namespace)

    def read(self, paths: list[str]) -> bytes:
        return self._read([self.node(path) for path in paths])

    def write(self, variants: dict[str, ua.Variant]) -> bytes:
        writes = [ua.WriteValue(self.node(path), VALUE, Value=ua.DataValue(value)) for path, value in variants.items()]
        return self.encode(ua.WriteRequest(Parameters=ua.WriteParameters(writes)))

    def call(self, model: str, method: str, *arguments: ua.Variant) -> bytes:
        call = ua.CallMethodRequest(self.node(model), self.node(f"{model}.{method}"), list(arguments))
        return self.encode(ua.CallRequest(Parameters=ua.CallParameters([call])))

    def values(self, body: bytes) -> list:
        return [result.Value.Value for result in self.decode(body, ua.ReadResponse).Results]

    def subscribe(self, nodes: list[ua.NodeId], interval: float, event_filter: Any = None, sampling: float = 0) -> None:
        """To these variables or, with a filter, to the events of these objects."""
        create = ua.CreateSubscriptionRequest(Parameters=ua.CreateSubscriptionParameters(interval, 10_000, 10, 0, True))
        self.subscription = self.ask(create, ua.CreateSubscriptionResponse).Parameters.SubscriptionId
        attribute = ua.AttributeIds.EventNotifier if event_filter else VALUE
        items = [
            ua.MonitoredItemCreateRequest(
                ua.ReadValueId(node, attribute),
                ua.MonitoringMode.Reporting,
                ua.MonitoringParameters(n, sampling, event_filter, 10_000, True),
            )
            for n, node in enumerate(nodes)
        ]
        parameters = ua.CreateMonitoredItemsParameters(self.subscription, ua.TimestampsToReturn.Both, items)
        for result in self.ask(
            ua.CreateMonitoredItemsRequest(Parameters=parameters), ua.CreateMonitoredItemsResponse
        ).Results:
            result.StatusCode.check()
        self._acknowledgements: list[Any] = []

    def publish(self) -> tuple[int, bytes]:
        """Wait for a message. Gives the number of its notifications, without decoding them, and the response."""
        body = self.send(self.encode(ua.PublishRequest(Parameters=ua.PublishParameters(self._acknowledgements))))
        start = 37 + 4 * int(np.frombuffer(body, "<i4", 1, 32)[0])
        sequence, _, parts = struct.unpack_from("<Iqi", body, start)
        self._acknowledgements = [ua.SubscriptionAcknowledgement(self.subscription, sequence)] * bool(parts)
        return struct.unpack_from("<i", body, start + 25)[0] if parts else 0, body

    def encode(self, request: Any) -> bytes:
        request.RequestHeader.AuthenticationToken = self.token
        return struct_to_binary(request)

    def send(self, body: bytes) -> bytes:
        """Send one encoded request, of one chunk at most, and return the encoded response."""
        self.sequence += 1
        crypto, body = self._crypto, struct.pack("<II", self.sequence, self.sequence) + body
        if crypto:
            body += crypto.padding(len(body))
        head = b"MSGF" + struct.pack("<3I", 16 + len(body) + (32 if crypto else 0), self.channel, self.channel_token)
        self.socket.sendall(head + (crypto.encrypt(body + crypto.signature(head + body)) if crypto else body))
        response = b""
        while True:
            chunk = self._receive()
            response += (crypto.remove_padding(crypto.decrypt(chunk[16:])[:-32])[8:]) if crypto else chunk[24:]
            if chunk[3:4] != b"C":
                return response

    def decode(self, body: bytes, kind: type) -> Any:
        struct_from_binary(ua.ServiceFault, Buffer(body)).ResponseHeader.ServiceResult.check()
        return struct_from_binary(kind, Buffer(body))

    def ask(self, request: Any, kind: type) -> Any:
        return self.decode(self.send(self.encode(request)), kind)

    def _read(self, nodes: list[ua.NodeId]) -> bytes:
        parameters = ua.ReadParameters(0, ua.TimestampsToReturn.Both, [ua.ReadValueId(node, VALUE) for node in nodes])
        return self.encode(ua.ReadRequest(Parameters=parameters))

    def _receive(self) -> bytes:
        header = self.stream.read(8)
        if len(header) < 8 or header.startswith(b"ERR"):
            raise ConnectionError("the server closed the channel")
        return header + self.stream.read(struct.unpack("<I", header[4:])[0] - 8)

    def _open_channel(self) -> None:
        url = self.url.encode()
        self.socket.sendall(b"HELF" + struct.pack("<6Ii", 32 + len(url), 0, 65535, 65535, 0, 0, len(url)) + url)
        self._receive()
        secure, issue = SecureConnection(self.policy, TransportLimits()), ua.SecurityTokenRequestType.Issue
        nonce = os.urandom(self.policy.secure_channel_nonce_length)
        request = ua.OpenSecureChannelRequest(
            Parameters=ua.OpenSecureChannelParameters(0, issue, self.policy.Mode, nonce, 3_600_000)
        )
        self.socket.sendall(secure.message_to_binary(struct_to_binary(request), ua.MessageType.SecureOpen, 1))
        chunk = Buffer(self._receive())
        message = secure.receive_from_header_and_body(header_from_binary(chunk), chunk)
        opened = self.decode(bytes(message.body()), ua.OpenSecureChannelResponse).Parameters
        secure.set_channel(opened, issue, nonce)
        self.channel, self.channel_token = opened.SecurityToken.ChannelId, opened.SecurityToken.TokenId

    def _log_in(self) -> None:
        create = ua.CreateSessionParameters(
            ClientDescription=ua.ApplicationDescription(default_application_uri()),
            EndpointUrl=self.url,
            ClientNonce=os.urandom(32),
            ClientCertificate=self.policy.host_certificate,
            RequestedSessionTimeout=600_000,
        )
        created = self.ask(ua.CreateSessionRequest(Parameters=create), ua.CreateSessionResponse).Parameters
        self.token = created.AuthenticationToken
        tokens = (token for endpoint in created.ServerEndpoints for token in endpoint.UserIdentityTokens)
        anonymous = next(token.PolicyId for token in tokens if token.TokenType == ua.UserTokenType.Anonymous)
        activate = ua.ActivateSessionParameters(UserIdentityToken=ua.AnonymousIdentityToken(anonymous))
        if self._crypto:
            signature = self.policy.asymmetric_cryptography.signature(
                self.policy.peer_certificate + created.ServerNonce
            )
            activate.ClientSignature = ua.SignatureData(self.policy.AsymmetricSignatureURI, signature)
        self.ask(ua.ActivateSessionRequest(Parameters=activate), ua.ActivateSessionResponse)


def _connect(port: int) -> socket.socket:
    deadline = time.monotonic() + 120
    while True:
        try:
            connection = socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
        else:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connection
