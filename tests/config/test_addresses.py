"""The address of a PLC's variable, or of an element or a member of one."""

import pytest

from opcua_onnx.config.loader import load_config
from opcua_onnx.config.wiring import check_wiring
from tests.support.servers import write_config

ARRAY = "ns=2;s=Array"


def checked(tmp_path, model, **tables):
    plc = {"endpoint": "opc.tcp://plc:4840", "security": {"mode": "None"}, **tables}
    config = load_config(write_config(tmp_path, {"M": model}, plcs={"P": plc})[0])
    check_wiring(config)
    return config


def test_a_node_alone_equals_its_long_form(tmp_path, doubler):
    read = checked(tmp_path, doubler(), read={"M.Inputs.A": ARRAY, "M.Inputs.B": {"node": ARRAY}}).plcs["P"].read
    assert read["M.Inputs.A"] == read["M.Inputs.B"]
    assert str(read["M.Inputs.A"]) == ARRAY


@pytest.mark.parametrize(
    ("quality", "count", "cause"),
    [
        ({"node": ARRAY, "index": 0}, {"node": ARRAY, "index": 1}, None),
        ({"node": ARRAY, "index": 1}, {"node": ARRAY, "index": 1}, f"element 1 of {ARRAY} is already linked"),
        (ARRAY, {"node": ARRAY, "index": 1}, "is already linked to M.Quality"),
        ({"node": ARRAY, "index": 1}, ARRAY, "is already linked to M.Quality"),
        ("i=1", {"node": ARRAY, "member": "Count"}, f"member Count of {ARRAY} cannot be written"),
        ("i=1", {"node": ARRAY, "member": "Count", "index": 0}, "both `index` and `member`"),
        ("i=1", {"node": ARRAY, "index": -1}, "index"),
        ("i=1", {"node": ARRAY, "idnex": 1}, "unknown key `idnex`"),
        ("i=1", {"index": 1}, "node"),
        ("i=1", {"node": "Array", "index": 1}, "`Array` is not the address of a node"),
    ],
)
def test_each_fault_in_an_address_is_named(tmp_path, doubler, quality, count, cause):
    report = checked(tmp_path, doubler(), write={"M.Quality": quality, "M.RunCount": count}).report
    assert [cause in fault.cause for fault in report.faults] == [True] * bool(cause)
