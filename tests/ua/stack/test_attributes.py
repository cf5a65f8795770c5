import dataclasses
from datetime import UTC, datetime

import numpy as np
from asyncua import ua

from opcua_onnx.ua.stack.encoding import binary
from tests.support.wire import floats, item, method, value_id, write_value

A, B, WAVE = "M.Inputs.A", "M.Inputs.B", "W.Inputs.Wave"
RAMP = [float(number) for number in range(2048)]


async def test_a_value_that_cannot_be_encoded_is_bad_and_its_subscription_lives_on(site):
    client = await site.connect()
    await client.subscribe(item(A, 1), item(B, 2))
    await client.drain()

    await site.set_value(A, 1e39)
    await client.write(B, 5.0)

    seen = {handle: (value.Value.Value, value.StatusCode.name) for handle, value in await client.drain()}
    assert seen == {1: (None, "BadEncodingError"), 2: (5.0, "Good")}
    assert [result.StatusCode.name for result in await client.read(A, B)] == ["BadEncodingError", "Good"]


def test_an_array_of_a_wider_type_is_not_wrapped_into_a_good_one():
    encoded = binary.encode_data_value(binary.BYTE, np.array([300]), 0, 0, 0, binary.NEITHER)
    assert encoded == b"\x03\x00" + binary.uint32(ua.StatusCodes.BadEncodingError)


async def test_a_matrix_whose_dimensions_disagree_with_its_length_is_refused(site):
    client = await site.connect()
    await client.write(WAVE, RAMP)

    for dimensions in ([64, 64], [4096], [-1, -2048], [32, 64]):
        assert await client.write(WAVE, ua.Variant([1.0] * 2048, ua.VariantType.Float, dimensions)) == "BadTypeMismatch"
    assert await client.values(WAVE) == [RAMP]


async def test_each_write_is_held_to_its_variables_type_rank_and_length(site):
    client = await site.connect()
    await client.write(A, 1.0)
    await client.write(WAVE, RAMP)
    cases = [
        (write_value(A, [1.0, 2.0]), "BadTypeMismatch"),
        (write_value(A, ua.Variant(2.0, ua.VariantType.Double)), "BadTypeMismatch"),
        (write_value(A, ua.Variant()), "BadTypeMismatch"),
        (write_value(WAVE, 1.0), "BadTypeMismatch"),
        (write_value(WAVE, RAMP[1:]), "BadTypeMismatch"),
        (write_value(B, 7.0), "Good"),
        (write_value("M.Outputs.X", 1.0), "BadNotWritable"),
        (write_value("M.Inputs.Missing", 1.0), "BadNodeIdUnknown"),
        (dataclasses.replace(write_value(A, 1.0), AttributeId=ua.AttributeIds.DisplayName), "BadNotWritable"),
        (dataclasses.replace(write_value(A, 1.0), AttributeId=99), "BadAttributeIdInvalid"),
    ]

    results = await client.ask("Write", NodesToWrite=[write for write, _ in cases])

    assert [result.name for result in results] == [status for _, status in cases]
    assert await client.values(A, B, WAVE) == [1.0, 7.0, RAMP]


async def test_a_write_that_fails_inside_the_server_hides_no_other_result(own):
    client = await own.connect()
    variable = own.server.space.nodes[binary.node_id(B, 3)]
    variable.writable = dataclasses.replace(variable.writable, write=lambda *_: [][0])

    results = await client.ask("Write", NodesToWrite=[write_value(A, 1.0), write_value(B, 2.0)])

    assert [result.name for result in results] == ["Good", "BadInternalError"]


async def test_index_ranges_on_write_read_and_monitored_items(site):
    client = await site.connect()
    await client.write(WAVE, RAMP)

    assert await client.write(WAVE, [-2.0], "2") == "Good"
    assert await client.values(WAVE) == [[0.0, 1.0, -2.0, *RAMP[3:]]]
    parts = [value_id(WAVE, index_range=text) for text in ("1:3", "2047", "2046:5000")]
    assert await client.values(*parts) == [[1.0, -2.0, 3.0], [2047.0], [2046.0, 2047.0]]

    wrong = dict.fromkeys(("3:3", "3:1", "-1", "a", "1:", " 1"), "BadIndexRangeInvalid")
    wrong |= dict.fromkeys(("2048", "0,0"), "BadIndexRangeNoData")
    for text, status in wrong.items():
        assert (await client.read(value_id(WAVE, index_range=text)))[0].StatusCode.name == status
        assert await client.write(WAVE, [9.0], text) == status
    assert await client.write(WAVE, [9.0], "0:1") == "BadIndexRangeDataMismatch"
    assert await client.write(WAVE, [9.0, 9.0], "2047:2048") == "BadIndexRangeNoData"
    assert await client.write(A, [9.0], "0") == "BadIndexRangeNoData"

    await client.subscribe(item(value_id(WAVE, index_range="1:2")))
    await client.write(WAVE, [9.0], "100")
    await client.write(WAVE, [8.0], "1")
    assert [value.Value.Value for _, value in await client.drain()] == [[1.0, -2.0], [8.0, -2.0]]


async def test_every_value_has_both_timestamps_and_a_written_one_is_kept(site):
    client = await site.connect()
    before, then = datetime.now(UTC), datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC)
    uncertain = ua.StatusCode(ua.StatusCodes.UncertainSensorNotAccurate)
    await client.write(A, 1.0)
    await client.write(B, ua.DataValue(floats(2.0), uncertain, then, then))
    await client.call(method("M.Collect"), method("M.Run"))

    plain, stamped, output = await client.read(A, B, "M.Outputs.X")

    assert plain.SourceTimestamp and output.SourceTimestamp
    assert before <= plain.SourceTimestamp == plain.ServerTimestamp <= output.SourceTimestamp <= output.ServerTimestamp
    assert (stamped.SourceTimestamp, stamped.StatusCode) == (then, uncertain)
    assert stamped.ServerTimestamp >= before


async def test_only_the_timestamps_that_were_asked_for_are_returned(site):
    client = await site.connect()
    await client.write(A, 1.0)
    wanted = {"Source": (True, False), "Server": (False, True), "Both": (True, True), "Neither": (False, False)}

    for name, (source, server) in wanted.items():
        value, other = await client.read(A, value_id(A, ua.AttributeIds.DataType), stamps=ua.TimestampsToReturn[name])
        assert (bool(value.SourceTimestamp), bool(value.ServerTimestamp)) == (source, server)
        assert (bool(other.SourceTimestamp), bool(other.ServerTimestamp)) == (False, server)
    assert await client.outcome("Read", TimestampsToReturn=4, NodesToRead=[value_id(A)]) == (
        "BadTimestampsToReturnInvalid"
    )
    assert await client.outcome("Read", MaxAge=-1, NodesToRead=[value_id(A)]) == "BadMaxAgeInvalid"
