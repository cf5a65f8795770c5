"""What `check` says about the outputs' formulas, limits and labels, and about parameters."""

import pytest

from tests.loading.test_formulas import assert_refused
from tests.support.exports import command
from tests.support.graphs import identity

CONFIG = """\
models:
  M:
    file: m.onnx
    maxAge: 1s
    parameters: %s
    inputs: [{dataPoints: [Temp, Flow]}]
    outputs:
      - {name: Y, %s}
"""


def check(folder, output, parameters="{Gain: 2}"):
    identity(folder / "m.onnx")
    (folder / "config.yaml").write_text(CONFIG % (parameters, output))
    return command("check", "-c", folder / "config.yaml")


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("formula: value - Tmp", ["config.yaml:8:36: in the `formula` of Y", "Did you mean Temp?"]),
        ("index: 0, below: 2 * Gian", ["config.yaml:8:40: in the `below` of Y", "Did you mean Gain?"]),
        ("index: 0, above: value", ["config.yaml:8:36:", "value"]),
        ("formula: 'value - [1, 2, 3]'", ["config.yaml:8:", "2", "3"]),
        ("index: 0, above: '[1, 2]'", ["is a series of 2", "give one number."]),
        ("above: '[1, 2, 3]'", ["is a series of 3", "or one for each element"]),
        ("index: 0, above: Temp > 1", ["is true or false", "goes under `formula`"]),
        ("index: 0, above: inf", ["config.yaml:8:", "finite"]),
        ("above: 1, below: 2", ["`above` and `below` exclude each other"]),
        ("hysteresis: 1", ["Add `above:` or `below:`"]),
        ("labels: [a, b]", ["gives fractions", "transform: argmax"]),
        ("transform: worstInput, labels: [a]", ["has 2 columns, but there are 1 labels"]),
        ("formula: sum(value), dataType: STRING", ["text and numbers do not convert"]),
        ("formula: sum(sin(hanning(3000000) * sum(value)))", ["the limit is 10 ms"]),
    ],
)
def test_a_wrong_output_gets_its_place_and_a_remedy(tmp_path, output, words):
    assert_refused(check(tmp_path, output), *words)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ("{Gain: {value: 4, range: [0, 3]}}", ["the `value` of `Gain` is outside its `range`"]),
        ("{Gain: {value: 4, range: [4, 3]}}", ["the range of `Gain` is empty"]),
        ("{Gain: {range: [0, 3]}}", ["`value` is missing"]),
        ("{Gain: nan}", ["finite"]),
        ("{Gain: high}", ["number"]),
        ("{Temp: 1}", ["already the name of a datapoint"]),
        ("{Max Gain: 1}", ["a formula could not name"]),
    ],
)
def test_a_wrong_parameter_gets_its_line(tmp_path, parameters, words):
    assert_refused(check(tmp_path, "index: 0", parameters), "config.yaml:5:", *words)
