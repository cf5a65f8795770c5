"""The direct way through the secure channel is held to asyncua's own, in every policy and mode."""

import types

import pytest
from asyncua import ua
from asyncua.common.connection import SecureConnection, TransportLimits
from asyncua.common.utils import Buffer
from asyncua.crypto.security_policies import SecurityPolicyNone
from asyncua.ua.ua_binary import header_from_binary
from hypothesis import given, settings
from hypothesis import strategies as st

from opcua_onnx.ua.stack.transport.secure_connection import FastSecureConnection
from opcua_onnx.ua.stack.transport.security import POLICIES
from tests.support.secured import the_server

SECURED = [(policy, ua.MessageSecurityMode(mode)) for policy in POLICIES.values() for mode in (2, 3)]
SIZES = st.integers(1, 80) | st.integers(8000, 8300)


def opened(kind, security, sequence):
    """One end of a channel whose two directions have the same keys, so that any two ends can talk."""
    own, nonce = the_server(), b"n" * 32
    policy = security[0](own.certificate, own.certificate, own.key, security[1]) if security else SecurityPolicyNone()
    end = kind(policy, TransportLimits(8192, 8192))
    token = ua.ChannelSecurityToken(ChannelId=5, TokenId=9, RevisedLifetime=3_600_000)
    end.set_channel(
        types.SimpleNamespace(SecurityToken=token, ServerNonce=nonce), ua.SecurityTokenRequestType.Issue, nonce
    )
    end._sequence_number = end._peer_sequence_number = sequence
    return end


def chunks(data):
    while data:
        size = int.from_bytes(data[4:8], "little")
        yield data[:size]
        data = data[size:]


@pytest.mark.parametrize("security", [None, *SECURED])
@settings(max_examples=25)
@given(sizes=st.lists(SIZES, min_size=1, max_size=5), sequence=st.sampled_from([1, 2**32 - 3]))
def test_messages_are_encoded_byte_for_byte_as_asyncua_does_and_come_back(security, sizes, sequence):
    ours, theirs = opened(FastSecureConnection, security, sequence), opened(SecureConnection, security, sequence)
    for request_id, size in enumerate(sizes):
        body = bytes(index % 251 for index in range(size))
        encoded = theirs.message_to_binary(body, request_id=request_id)
        assert ours.encode_message(request_id, body) == encoded
        assert [ours.decode_chunk(chunk) for chunk in chunks(encoded)][-1] == (request_id, body)


def outcome(decode):
    try:
        return decode()
    except Exception as error:
        return type(error)


@pytest.mark.parametrize("security", [None, *SECURED])
def test_a_changed_or_repeated_chunk_fares_as_with_asyncua(security):
    valid = opened(FastSecureConnection, security, 1).encode_message(7, b"body")
    for position in range(8, len(valid)):
        chunk = valid[:position] + bytes([valid[position] ^ 1]) + valid[position + 1 :]
        theirs, buffer = opened(SecureConnection, security, 1), Buffer(chunk)

        def by_asyncua(theirs=theirs, buffer=buffer):
            message = theirs.receive_from_header_and_body(header_from_binary(buffer), buffer)
            return message.request_id(), bytes(message.body())

        found = outcome(lambda chunk=chunk: opened(FastSecureConnection, security, 1).decode_chunk(chunk))
        assert found == outcome(by_asyncua)
        assert not (security and isinstance(found, tuple))
    ours = opened(FastSecureConnection, security, 1)
    assert ours.decode_chunk(valid) == (7, b"body")
    with pytest.raises(ua.UaError, match="wrong sequence"):
        ours.decode_chunk(valid)
