import json
import re

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from opcua_onnx.cli import main
from opcua_onnx.config.faults import FaultError
from tests.support import graphs
from tests.support.needs import ROOT

FLEET = """\
models:
  Pump$id:
    forEach: pumps.csv
    file: m.onnx
    timeout: ${wait}s
    inputs:
      - dataPoints: [{name: A, scale: $k, offset: '$k', description: '${place}: 5 $$'}]
    outputs: [X]
"""
TABLE = 'id,k,wait,place\n1,0.5,2,Süd\n007,-2,3,"a, b; c"\n'
WRITTEN_OUT = """\
models:
  Pump1:
    {file: m.onnx, timeout: 2s, outputs: [X],
     inputs: [{dataPoints: [{name: A, scale: 0.5, offset: 0.5, description: 'Süd: 5 $'}]}]}
  Pump007:
    {file: m.onnx, timeout: 3s, outputs: [X],
     inputs: [{dataPoints: [{name: A, scale: -2, offset: -2, description: 'a, b; c: 5 $'}]}]}
"""
SEMICOLONS = 'id;k;wait;place\r\n1;0,5;2;Süd\r\n007;-2;3;"a, b; c"\r\n'


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.encode("utf-8-sig"),
        TABLE.replace("id,k,wait", "ID,K,Wait"),
        TABLE.replace("\n", "\r"),
        SEMICOLONS.encode("cp1252"),
        "sep=;\r\n" + SEMICOLONS + ";;;\r\n\x1a",
        "id\tk\twait\tplace\n1\t0,5\t2\tSüd\n007\t-2\t3\ta, b; c".encode("utf-16"),
        'Pumps, 2024,,,,,\n\n,id , note, place, wait, k,\n,1,"two\nlines",Süd ,2,0.5,\n\n,007,, "a, b; c",3,-2,\n',
        TABLE.replace("007", "id,k,wait,place\n007"),
    ],
)
def test_a_table_however_it_was_saved_gives_the_models_as_if_written_out(load, table):
    config = load(FLEET, table)
    assert config.report.faults == []
    assert list(config.models.items()) == list(load(WRITTEN_OUT).models.items())


def test_a_list_of_mappings_is_a_table_too(load):
    rows = "[{id: 1, k: 0.5, wait: 2, place: Süd}, {id: 007, k: -2, wait: 3, place: 'a, b; c', unused: [1]}]"
    assert load(FLEET.replace("pumps.csv", rows)).models == load(WRITTEN_OUT).models


@pytest.mark.parametrize("cell", ["x}, {name: B", "[1, 2]", "*a", "# no", "~", "a\nb: c", "$id", "'", ""])
def test_a_cell_stays_text(load, cell):
    config = load(FLEET.replace("'${place}: 5 $$'", "$place"), f'id,k,wait,place\n1,1,1,"{cell}"\n')
    assert [point.description for point in config.models["Pump1"].inputs[0].data_points] == [cell]


def test_an_anchor_is_filled_in_only_where_an_entry_has_for_each(load):
    plain = "models:\n  Plain: &base {file: $id.onnx, inputs: [{dataPoints: [A]}], outputs: [X]}\n"
    config = load(plain + "  P$id: {<<: *base, forEach: [{id: 1}]}\n")
    assert {name: model.file.name for name, model in config.models.items()} == {"Plain": "$id.onnx", "P1": "1.onnx"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-2", "n/a", ":7: `scale` cannot be `n/a` (row 3 of pumps.csv)"),
        ("2,Süd", "x,Süd", ":5: `timeout` is `xs`, which is not a duration (row 2 of pumps.csv)"),
        ("timeout", "timout", ":5: unknown key `timout` (row 2 of pumps.csv; also row 3)"),
        ("${wait}s", "$waits", ":5: pumps.csv has no column `waits`\n    If wait is meant, write ${wait}s."),
        ("id,k,", "ids,k,", ":2: pumps.csv has no column `id`\n    Did you mean ids?"),
        ("007", "", ":2: this row has no `id` to be named by (row 3 of pumps.csv)"),
        ("5 $$", "5 $", ":7: a $ in `${place}: 5 $` is not followed by a name\n    Write $$"),
        ("Pump$id", "Pump", ":2: every row of pumps.csv would make an entry named `Pump`"),
        ("007", "1", ":2: `Pump1` is also the name that row 2 of pumps.csv gives (row 3 of pumps.csv)"),
        ("007", "0.7", ":2: `Pump0.7` cannot be a name here (row 3 of pumps.csv)"),
        ("0.5", "0,5", ":2: this row has 5 cells, and the header has 4 (row 2 of pumps.csv)"),
        (",2,Süd", "", ":2: this row has 2 cells, and the header has 4 (row 2 of pumps.csv)"),
        ('; c"', "", ":3: row 3 of pumps.csv cannot be read"),
        ("Süd", '"DB1"."Run"', ":3: row 2 of pumps.csv cannot be read"),
        ("place\n", "place,k\n", ":3: pumps.csv has two columns named `k`"),
        (TABLE, "id,k,wait,place\n", ":3: pumps.csv has no rows"),
        (TABLE, "", ":3: pumps.csv has no rows"),
        (TABLE, "\0" * 50, ":3: pumps.csv is not text"),
        (TABLE, SEMICOLONS.replace("-2", "1.250"), ":3: `1.250` in row 3 of pumps.csv may have decimals or"),
        (TABLE, "id\tk\twait\tplace\n1\t1,250\t1\ta", ":3: `1,250` in row 2 of pumps.csv may have decimals or"),
        ("pumps.csv", "absent.csv", ":3: cannot read absent.csv"),
        ("pumps.csv", "pumps.xlsx", ":3: pumps.xlsx is a workbook"),
        ("pumps.csv", "[1, 2]", ":3: `forEach` is neither a file nor a list of mappings"),
        ("pumps.csv", "[{id: 1, k: 1, wait: 1, place: a}, {id: 2}]", "no single value for `k` (row 2 of `forEach`)"),
        ("    forEach: pumps.csv\n", "", ":2: `Pump$id` cannot be a name here\n    A name with $ needs `forEach`."),
    ],
)
def test_a_fault_names_its_line_and_its_row_once(load, old, new, message):
    report = load(FLEET.replace(", offset: '$k'", "").replace(old, new), TABLE.replace(old, new)).report
    printed = str(report.error())
    assert message in printed
    assert printed.count("config.yaml:") == (3 if "forEach" in old else 1), printed


def test_a_fault_belongs_to_the_model_of_its_row_alone(load):
    report = load(FLEET, TABLE.replace("-2", "n/a") + "9,1\n").report
    assert [len(report.of_model(name).faults) for name in ("Pump1", "Pump007", "Pump9")] == [0, 2, 1]


@pytest.mark.parametrize(
    ("typed", "quoted", "advice"),
    [
        ("{name: X${id}}", "{name: 'X${id}'}", "put a value with ${id} in quotes"),
        ("${id}X", "'${id}X'", "put a value with ${id} in quotes"),
        ("{name: X, description: a[0] * 2}", "{name: X, description: 'a[0] * 2'}", "put a formula in quotes"),
        ("{name: X, description: clip(a, 0, 1)}", "{name: X, description: 'clip(a, 0, 1)'}", "put a formula in quotes"),
    ],
)
def test_what_breaks_the_short_form_gets_advice_that_works(load, typed, quoted, advice):
    with pytest.raises(FaultError) as refusal:
        load(FLEET.replace("[X]", f"[{typed}]"), TABLE).report.raise_faults()
    assert [(fault.line, advice in fault.remedy) for fault in refusal.value.faults] == [(8, True)]
    assert load(FLEET.replace("[X]", f"[{quoted}]"), TABLE).report.faults == []


def test_the_manuals_example_is_valid_for_loader_and_editor_and_expands_to_an_equal_one(load):
    text, table = re.findall(r"```(?:yaml|csv)\n(.*?)```", (ROOT / "docs/fleets.md").read_text("utf-8"), re.DOTALL)[:2]
    config = load(text, table)
    assert (config.report.faults, list(config.models)) == ([], ["Pump1", "Pump2", "Pump3"])
    jsonschema.validate(yaml.safe_load(text), json.loads((ROOT / "config.schema.json").read_text("utf-8")))

    printed = CliRunner().invoke(main, ["check", "--expanded", "-c", str(config.path)])
    assert (printed.exit_code, "small.onnx" in printed.stderr) == (2, True)
    assert not re.search(r"forEach|link|\$", printed.stdout)
    assert load(printed.stdout) == config


def test_check_prints_only_the_configuration_on_standard_output(load, tmp_path):
    graphs.identity(tmp_path / "m.onnx", "1")
    config = load(FLEET, TABLE)
    arguments = ["check", "--expanded", "-c", str(config.path)]
    as_json = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    assert as_json["expanded"]["models"]["Pump007"]["timeout"] == "3s"
    printed = CliRunner().invoke(main, arguments)
    assert (printed.exit_code, printed.stderr.count("stays Good"), "is valid" in printed.stderr) == (0, 1, True)
    assert load(printed.stdout) == config


async def test_reload_reads_the_models_own_row_again(serve, tmp_path):
    graphs.identity(tmp_path / "m.onnx", "1")
    table = tmp_path / "pumps.csv"
    table.write_text("id,k\n1,2\n2,3\n")
    inputs = [{"dataPoints": [{"name": "A", "scale": "$k"}]}]
    served = await serve({"P$id": {"forEach": "pumps.csv", "file": "m.onnx", "inputs": inputs, "outputs": ["X"]}})
    table.write_text("id,k\n1,10\n2,wrong\n")
    assert [(await served.call(f"{name}.Reload"))[0] for name in ("P1", "P2")] == ["Good", "BadConfigurationError"]
    for name, scale in (("P1", 10), ("P2", 3)):
        await served.write({f"{name}.Inputs.A": 1.0})
        await served.call(f"{name}.Collect")
        await served.call(f"{name}.Run")
        assert await served.value(f"{name}.Outputs.X") == scale


def test_a_list_that_cannot_be_read_is_a_fault_of_each_model_that_it_could_have_made(load):
    report = load(FLEET, "").report
    assert [len(report.of_model(name).faults) for name in ("Pump1", "Fan1")] == [1, 0]


def test_replay_names_a_list_that_cannot_be_read(load, tmp_path):
    config = load(FLEET + "  Fan: {file: m.onnx, inputs: [{dataPoints: [A]}], outputs: [X]}\n", "")
    (tmp_path / "data.csv").write_text("A\n1\n")
    arguments = [tmp_path / "data.csv", "-c", config.path, "--model", "Pump1", "--out", tmp_path / "out.csv"]
    result = CliRunner().invoke(main, ["replay", *map(str, arguments)])
    assert (result.exit_code, "pumps.csv has no rows" in result.stderr) == (2, True)
