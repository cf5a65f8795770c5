import json
import re

import jsonschema
import pytest
import yaml

from opcua_onnx.config.json_schema import json_schema
from opcua_onnx.config.loader import load_config
from tests.support import exports
from tests.support.needs import ROOT

SHIPPED = (ROOT / "config.schema.json").read_text("utf-8")
VALIDATOR = jsonschema.Draft202012Validator(json.loads(SHIPPED))
SPELLINGS = """
server: {security: {modes: [None, signandencrypt], anonymous: observer}, web: {listen: "127.0.0.1:8080"}}
models:
  Pump:
    file: pump.onnx
    providers: [CUDA, {name: TensorRT, options: {trt_fp16_enable: 1}}]
    timeout: 1.5s
    inputs:
      - {name: a, type: timesSeries, size: 4, layout: NCHW, dataType: Float32, datapoints: [Pressure, 301]}
      - {name: b, dataPoints: [{name: T, dataType: int16, range: [0, 120], maxAge: 2s, initial: 20}]}
      - {name: c, type: constant, value: [[1, 2], [3, 4]]}
      - {name: d, type: state, from: e}
    outputs: [Wear, {name: Fault, transform: argmax, labels: [none, 1]}]
"""


def faults(text):
    return [error.message for error in VALIDATOR.iter_errors(yaml.safe_load(text))]


def test_the_shipped_schema_is_current():
    assert json_schema() == SHIPPED, "run: python -m opcua_onnx.config.json_schema > config.schema.json"
    VALIDATOR.check_schema(VALIDATOR.schema)


def test_bare_names_and_other_spellings_are_valid_for_both_schema_and_loader(tmp_path):
    (tmp_path / "config.yaml").write_text(SPELLINGS)
    assert load_config(tmp_path / "config.yaml").report.faults == []
    assert faults(SPELLINGS) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("timeout", "timeOut"), ("1.5s", "1.5"), ("NCHW", "nwch"), ("size: 4", "size: 0"), ("name: Fault, ", "")],
)
def test_a_mistake_is_invalid(right, wrong):
    assert faults(SPELLINGS.replace(right, wrong))


def test_real_configurations_are_valid(tmp_path):
    texts = {path: path.read_text("utf-8") for path in (ROOT / "config.yaml", *ROOT.glob("examples/**/*.yaml"))}
    recipes = re.findall(r"```yaml\n(models:.*?)```", (ROOT / "docs" / "models.md").read_text("utf-8"), re.DOTALL)
    assert recipes
    texts |= dict(enumerate([*recipes, exports.proposed(exports.lstm(tmp_path / "m.onnx"), tmp_path)[1]]))
    assert {name: found for name, text in texts.items() if "models:" in text and (found := faults(text))} == {}
