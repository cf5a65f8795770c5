"""Holds the fast codec to asyncua's, in both directions."""

import struct
from datetime import UTC, datetime, timedelta

import numpy as np
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua import ua_binary
from hypothesis import given, settings
from hypothesis import strategies as st

from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.services import attributes, methods
from opcua_onnx.ua.stack.services.request import Request

Type, Form, EPOCH = ua.VariantType, ua.NodeIdType, datetime(1970, 1, 1, tzinfo=UTC)
quick = settings(max_examples=60)


def unsigned(bits):
    return st.integers(0, 2**bits - 1)


texts, blobs = st.text(max_size=6), st.binary(max_size=6)
times = st.datetimes(datetime(1602, 1, 1), datetime(9998, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001
statuses = st.builds(ua.StatusCode, unsigned(32))
node_ids = st.one_of(  # in every form, the longer-than-needed ones too
    st.builds(ua.NodeId, unsigned(8), st.just(0), st.just(Form.TwoByte)),
    st.builds(ua.NodeId, unsigned(8) | unsigned(16), st.just(0) | unsigned(8), st.just(Form.FourByte)),
    st.builds(ua.NodeId, unsigned(8) | unsigned(32), st.just(0) | unsigned(16), st.just(Form.Numeric)),
    st.builds(ua.NodeId, texts | blobs | st.uuids(), unsigned(16)),
)
NUMBERS = {Type.Boolean: st.booleans(), Type.Float: st.floats(width=32), Type.Double: st.floats()} | {
    Type(kind): st.integers(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    for kind, dtype in binary.DTYPES.items()
    if dtype.kind in "iu"
}
PLAIN = NUMBERS | {Type.String: texts}
OTHERS = {
    Type.ByteString: blobs,
    Type.DateTime: times,
    Type.NodeId: node_ids,
    Type.LocalizedText: st.builds(ua.LocalizedText, st.text(min_size=1, max_size=6)),
}


@st.composite
def variants(draw, kinds=PLAIN | OTHERS, ranks=(0, 1, 2)):
    kind, rank = draw(st.sampled_from(list(kinds))), draw(st.sampled_from(ranks))
    if not rank:
        return ua.Variant(draw(kinds[kind]), kind)
    row = draw(st.lists(kinds[kind], min_size=rank - 1, max_size=4))
    return ua.Variant(row, kind) if rank == 1 else ua.Variant(row + row[::-1], kind, [2, len(row)])


picoseconds = st.none() | unsigned(13)
data_values = st.builds(
    ua.DataValue, variants(), st.none() | statuses, st.none() | times, st.none() | times, picoseconds, picoseconds
)


def nanoseconds(time):
    return (time - EPOCH) // timedelta(microseconds=1) * 1000


def parse(encoded, read):
    """What `read` gives. It must take exactly these bytes."""
    reader = binary.Reader(bytes(encoded) + b"rest", Limits())
    result = read(reader)
    assert reader.position == len(encoded)
    return result


def assert_same_id(ours, theirs):
    assert ours == ua_binary.nodeid_to_binary(ua.NodeId(theirs.Identifier, theirs.NamespaceIndex))


def assert_same_variant(ours, theirs):
    kind, value, dimensions = ours
    elements = (ua.flatten(theirs.Value) or []) if theirs.is_array else theirs.Value
    assert kind == theirs.VariantType.value
    assert dimensions == (tuple(theirs.Dimensions or [len(elements)]) if theirs.is_array else None)
    if kind == binary.STRING:  # a null string is an empty one
        elements = [text or "" for text in elements] if theirs.is_array else elements or ""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    assert value == elements or repr(value) == repr(elements)  # NaN is not equal to itself


def assert_same_data_value(ours, theirs):
    variant, status, source_time = ours
    assert_same_variant(variant, theirs.Value)
    assert status == (theirs.StatusCode.value if theirs.StatusCode else 0)
    assert source_time == (theirs.SourceTimestamp and nanoseconds(theirs.SourceTimestamp))


@quick
@given(node_ids, node_ids, unsigned(32), unsigned(32), st.none() | texts, unsigned(32), st.none() | st.just(ua.Range()))
def test_request_headers(service, token, handle, diagnostics, audit_entry, hint, additional):
    header = ua.RequestHeader(token, EPOCH, handle, diagnostics, audit_entry, hint, additional)

    def read(reader):
        (request := Request(None, None, 1, reader)).read_header()
        return request

    request = parse(ua_binary.nodeid_to_binary(service) + ua_binary.struct_to_binary(header), read)
    assert_same_id(request.service, service)
    assert_same_id(request.token, token)
    assert (request.handle, request.timeout_hint) == (handle, hint)


@quick
@given(node_ids, st.just(13) | unsigned(32), st.none() | texts, st.builds(ua.QualifiedName, st.none() | texts))
def test_read_operations(identifier, attribute, index_range, encoding):
    encoded = ua_binary.struct_to_binary(ua.ReadValueId(identifier, attribute, index_range, encoding))
    ours, *rest = parse(encoded, attributes.read_value_id)
    assert_same_id(ours, identifier)
    assert rest == [attribute, index_range or "", encoding.Name or ""]


@settings(max_examples=150)
@given(node_ids, st.just(13) | unsigned(32), st.none() | texts, data_values)
def test_write_operations(identifier, attribute, index_range, value):
    encoded = ua_binary.struct_to_binary(ua.WriteValue(identifier, attribute, index_range, value))
    ours = parse(encoded, attributes._write_value)
    assert_same_id(ours[0], identifier)
    assert ours[1:3] == (attribute, index_range or "")
    assert_same_data_value(ours[3:], value)


@quick
@given(
    st.lists(
        st.builds(ua.CallMethodRequest, node_ids, node_ids, st.lists(variants(), max_size=3)), min_size=1, max_size=2
    )
)
def test_call_operations(calls):
    for ours, theirs in zip(parse(binary.encode_structures(calls), methods._operations), calls, strict=True):
        assert_same_id(ours[0], theirs.ObjectId)
        assert_same_id(ours[1], theirs.MethodId)
        for pair in zip(ours[2], theirs.InputArguments, strict=True):
            assert_same_variant(*pair)


@settings(max_examples=150)
@given(variants(), unsigned(8), unsigned(8), st.none() | unsigned(6))
def test_a_damaged_variant_is_refused_or_read_as_asyncua_reads_it(variant, place, byte, length):
    damaged = bytearray(ua_binary.variant_to_binary(variant))
    damaged[place % len(damaged)] = byte
    data = bytes(damaged[:length])
    reader = binary.Reader(data, Limits())
    try:
        ours = reader.variant()
    except (ServiceError, struct.error, IndexError):
        return
    try:
        theirs = ua_binary.variant_from_binary(buffer := Buffer(data))
    except (ServiceError, ua.UaError, struct.error):
        # A negative length is null here, and `conform` refuses dimensions that do not fit the elements.
        assert ours[2] is not None and (len(ours[1]) == 0 or data[0] & 0x40)
        return
    assert_same_variant(ours, theirs)
    assert reader.position == len(data) - len(buffer)


@settings(max_examples=150)
@given(variants(PLAIN, (0, 1)) | variants(OTHERS, (0,)), st.just(ua.StatusCode()) | statuses, times, times, unsigned(2))
def test_encoded_values(variant, status, source, server, stamps):
    kind, value = variant.VariantType.value, variant.Value
    if variant.is_array:
        value = np.array(value, binary.DTYPES.get(kind, object))
    elif kind == binary.NODE_ID:
        variant = ua.Variant(ua.NodeId(value.Identifier, value.NamespaceIndex))
        value = binary.from_asyncua(value)
    elif kind in (binary.DATE_TIME, binary.LOCALIZED_TEXT):
        value = value.Text if kind == binary.LOCALIZED_TEXT else nanoseconds(value) or 1  # 0 stands for no time

    encoded = binary.encode_data_value(kind, value, status.value, nanoseconds(source), nanoseconds(server), stamps)

    theirs = ua.DataValue(
        variant,
        None if stamps == binary.BOTH and not status.value else status,
        source if stamps in (binary.SOURCE, binary.BOTH) else None,
        server if stamps in (binary.SERVER, binary.BOTH) else None,
    )
    assert encoded == ua_binary.struct_to_binary(theirs)


def test_a_null_string_node_id_is_the_null_node_id():
    assert parse(b"\3\0\0" + binary.NULL_LENGTH, binary.Reader.node_id) == binary.NULL_ID
