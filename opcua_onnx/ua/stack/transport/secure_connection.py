"""asyncua's secure channel, with a fast path for the usual message: one chunk, on the current token.

asyncua builds a dozen header objects for each chunk, which costs more than a small model's inference. Here the same
headers are packed in one step. Keys, tokens, signing and encryption stay asyncua's, in every security mode, and
any other message takes asyncua's path.
"""

import struct

from asyncua.common.connection import SecureConnection
from asyncua.common.utils import Buffer
from asyncua.crypto.security_policies import Cryptography
from asyncua.crypto.uacrypto import InvalidSignature
from asyncua.ua import ua_binary

_HEADER = struct.Struct("<4sIII")  # message and chunk type, size, channel, token (Part 6, 6.7.2)
_SEQUENCE = struct.Struct("<II")  # sequence number, request id
_MAX_OVERHEAD = 128  # headers, padding and signature
_LAST_SEQUENCE_NUMBER = 2**32 - 1


class FastSecureConnection(SecureConnection):  # type: ignore[misc]
    """Signs and encrypts the messages of one secure channel, and verifies and decrypts its chunks."""

    _sequence_number: int
    _peer_sequence_number: int

    def encode_message(self, request_id: int, body: bytes) -> bytes:
        if len(body) + _MAX_OVERHEAD > self._limits.max_send_buffer or self._sequence_number >= _LAST_SEQUENCE_NUMBER:
            return bytes(self.message_to_binary(body, request_id=request_id))
        self._sequence_number += 1
        token, crypto = self.security_token, self.security_policy.symmetric_cryptography
        plain = _SEQUENCE.pack(self._sequence_number, request_id) + body
        if not isinstance(crypto, Cryptography):
            return _HEADER.pack(b"MSGF", _HEADER.size + len(plain), token.ChannelId, token.TokenId) + plain
        plain += crypto.padding(len(plain))
        header = _HEADER.pack(
            b"MSGF", _HEADER.size + len(plain) + crypto.signature_size(), token.ChannelId, token.TokenId
        )
        return header + bytes(crypto.encrypt(plain + crypto.signature(header + plain)))

    def decode_chunk(self, chunk: bytes) -> tuple[int, bytes] | None:
        """The request id and body, if this chunk completes a message. Its size has been checked already."""
        kind, _, channel_id, token_id = _HEADER.unpack_from(chunk)
        token = self.security_token
        if kind == b"MSGF" and token_id == token.TokenId and channel_id == token.ChannelId and not self._incoming_parts:
            plain = self._verified(chunk)
            if len(plain) >= _SEQUENCE.size:
                sequence, request_id = _SEQUENCE.unpack_from(plain)
                if sequence == self._peer_sequence_number + 1:
                    self._peer_sequence_number = sequence
                    return request_id, plain[_SEQUENCE.size :]
        buffer = Buffer(chunk)
        message = self.receive_from_header_and_body(ua_binary.header_from_binary(buffer), buffer)
        return None if message is None else (message.request_id(), bytes(message.body()))

    def _verified(self, chunk: bytes) -> bytes:
        """What follows the header, decrypted. Empty unless it is signed with the current key."""
        crypto = self.security_policy.symmetric_cryptography
        if not isinstance(crypto, Cryptography):
            return chunk[_HEADER.size :]
        crypto.use_prev_key = False
        signed, size = crypto.decrypt(chunk[_HEADER.size :]), crypto.vsignature_size()
        try:
            crypto.verify(chunk[: _HEADER.size] + signed[:-size], signed[-size:])
        except InvalidSignature:
            return b""
        return bytes(crypto.remove_padding(signed[:-size]))
