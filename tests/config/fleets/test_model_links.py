import pytest

from tests.support import graphs
from tests.support.plcs import QuickPlc, link
from tests.support.waiting import until

MODELS = """\
models:
  P$id:
    forEach: [{id: 1}, {id: 2}]
    file: m.onnx
    inputs: [{dataPoints: [A]}]
    outputs: [X]
"""
LINK = """\
    link:
      plc: Plc
      read:
        Inputs.A: ns=2;s=$id.A
      write:
        Outputs.X: ns=2;s=$id.X
        Quality: ns=2;s=$id.Q
"""
PLC = """\
plcs:
  Plc:
    endpoint: opc.tcp://127.0.0.1:4841
    security: {mode: None}
    write:
      P1.RunCount: ns=2;s=Count
"""
LINES = """\
      P1.Outputs.X: ns=2;s=1.X
      P1.Quality: ns=2;s=1.Q
      P2.Outputs.X: ns=2;s=2.X
      P2.Quality: ns=2;s=2.Q
    read: {P1.Inputs.A: ns=2;s=1.A, P2.Inputs.A: ns=2;s=2.A}
"""


def test_a_link_is_the_same_as_lines_under_the_plc(load):
    config = load(MODELS + LINK + PLC)
    assert config.report.faults == []
    assert config == load(MODELS + PLC + LINES)


@pytest.mark.parametrize(
    ("old", "new", "line", "models", "message"),
    [
        ("plc: Plc", "plc: Plk", 8, "P1 P2", "there is no PLC `Plk`"),
        ("      plc: Plc\n", "\n", 7, "P1 P2", "`plc` is missing"),
        ("read:", "reed:", 9, "P1 P2", "Did you mean read?"),
        ("Inputs.A", "Inputs.B", 10, "P1 P2", "`P1.Inputs.B` is not a datapoint"),
        ("Inputs.A", "P$id.Inputs.A", 10, "P1 P2", "Write Inputs.A."),
        ("ns=2;s=$id.A", "DB$id.A", 10, "P1 P2", "`DB1.A` is not the address of a node"),
        ("ns=2;s=$id.A", "[a]", 10, "P1 P2", "`Inputs.A`"),
        ("$id.X", "X", 12, "P2", "already linked to P1.Outputs.X"),
        ("        Quality: ns=2;s=$id.Q\n", "", 12, "P1 P2", "Link P1.Quality too."),
        ("P1.RunCount", "P1.Quality", 13, "P1", "`P1.Quality` is linked twice"),
    ],
)
def test_a_fault_in_a_link_belongs_to_its_models_and_is_printed_once(load, old, new, line, models, message):
    report = load((MODELS + LINK + PLC).replace(old, new)).report
    assert [(fault.line, fault.model) for fault in report.faults] == [(line, name) for name in models.split()]
    assert (message in str(report.error()), str(report.error()).count("config.yaml:")) == (True, 1)


async def test_each_row_is_served_on_its_own_tags(serve, tmp_path):
    graphs.identity(tmp_path / "m.onnx", "1")
    plc = QuickPlc()
    for number in (1, 2):
        plc.add(f"A{number}", "Float", float(number))
        plc.add(f"X{number}", "Float", 0.0)
        plc.add(f"Q{number}", "UInt16")
    await plc.start()
    read, write = {"Inputs.A": plc.address("A$id")}, {"Outputs.X": plc.address("X$id"), "Quality": plc.address("Q$id")}
    model = {
        "forEach": [{"id": 1, "k": 10}, {"id": 2, "k": 100}],
        "file": "m.onnx",
        "collect": {"every": "50ms"},
        "run": {"everyCollects": 1},
        "inputs": [{"dataPoints": [{"name": "A", "scale": "$k"}]}],
        "outputs": ["X"],
        "link": {"plc": "Plc", "read": read, "write": write},
    }
    try:
        await serve({"P$id": model}, plcs={"Plc": link(plc)})
        await until(lambda: plc.get("X1", "X2", "Q1", "Q2") == [10, 200, 192, 192])
    finally:
        await plc.stop()
