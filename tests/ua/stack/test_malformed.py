import dataclasses
import random
import struct

from asyncua import ua
from asyncua.ua import ua_binary

from opcua_onnx.ua.stack.encoding import binary
from tests.support.sample_requests import A, sample_requests
from tests.support.wire import item, request, write_value


async def test_a_request_cut_short_at_any_byte_is_a_fault_and_changes_nothing(own):
    client = await own.connect()
    await client.write(A, 1.0)
    subscription = await client.subscribe(item(A))
    await client.drain()
    requests = sample_requests(subscription)

    for service, message in (requests | {name: request(name) for name in ("CreateSession", "ActivateSession")}).items():
        body = client.encode(message)
        outcomes = {await client.outcome(service, body[:length]) for length in range(len(body))}
        assert (service, outcomes) == (service, {"BadDecodingError"})

    (session,) = own.server.sessions.values()
    assert (len(own.server.subscriptions), own.server.item_count, session.continuations) == (1, 1, {})
    assert await client.values(A, "M.ErrorCount", "M.Commands.Request") == [1.0, 0, 0]
    for service, message in requests.items():
        assert (service, await client.outcome(service, client.encode(message))) == (service, "Good")


async def test_damaged_requests_are_answered_and_never_with_an_internal_error(own, caplog):
    client, other = await own.connect(), await own.connect()
    generator = random.Random(3)
    requests = sample_requests(await client.subscribe(item(A)))
    del requests["CloseSession"]
    patches = [b"\0", b"\1", b"\x80", b"\xff", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\0"]

    for service, message in requests.items():
        body = client.encode(message)
        start = len(ua_binary.struct_to_binary(message.RequestHeader)) + 4
        for _ in range(20 if service == "Publish" else 150):
            at, patch = generator.randrange(start, len(body)), generator.choice([*patches, generator.randbytes(1)])
            damaged = body[:at] + patch + body[at + len(patch) :]
            assert await client.outcome(service, damaged) != "BadInternalError", damaged.hex()

    assert [record.getMessage() for record in caplog.records if record.exc_info] == []
    assert await other.write(A, 1.0) == "Good"


def nullable_fields(structure):
    """Each array and string at any depth, as its structure and its name."""
    for name in (field.name for field in dataclasses.fields(structure)):
        value = getattr(structure, name)
        if isinstance(value, list | str | bytes):
            yield structure, name
        for part in value if isinstance(value, list) else [value]:
            if dataclasses.is_dataclass(part):
                yield from nullable_fields(part)


async def test_any_array_or_string_in_a_request_may_be_null(own):
    client = await own.connect()
    requests, tried = sample_requests(await client.subscribe(item(A))), set()

    for service, message in requests.items():
        for structure, name in list(nullable_fields(message)):
            value = getattr(structure, name)
            object.__setattr__(structure, name, None)
            assert await client.outcome(service, client.encode(message)) != "BadInternalError", (service, name)
            object.__setattr__(structure, name, value)
            tried.add(name)

    assert {"BrowsePath", "FilterOperands", "InputArguments", "Identifier", "Name", "Value"} <= tried


async def test_nesting_and_counts_that_no_message_could_fill_are_refused(own):
    client = await own.connect()
    head = client.encode(request("Write", NodesToWrite=[write_value(A, ua.DataValue(StatusCode=None))]))[:-1]
    most, one = struct.pack("<i", 2**31 - 1), binary.uint32(1)
    empty_elements = binary.node_id(ua.ObjectIds.DatagramDataSetReaderTransportDataType_Encoding_DefaultBinary)
    variants = {
        (b"\x98" + one) * 33 + b"\0": "BadEncodingLimitsExceeded",
        b"\x17\x01" * 5000 + b"\0": "BadEncodingLimitsExceeded",
        b"\x98" + binary.uint32(50_000) + bytes(50_000): "BadEncodingLimitsExceeded",
        b"\x80" + most: "BadDecodingError",
        b"\x8a" + most: "BadDecodingError",
        b"\x8c" + most: "BadDecodingError",
        b"\xcc" + one + binary.EMPTY + binary.uint32(2) + most * 2: "BadDecodingError",
        b"\x16" + empty_elements + b"\1" + binary.encode_bytes(bytes(7) + most): "BadDecodingError",
        (b"\x98" + one) * 31 + b"\0": "Good",
    }
    assert [await client.outcome("Write", head + variant) for variant in variants] == list(variants.values())
