"""What `check` says about formulas, scalers and files."""

import json
import pickle
import re
import zipfile

import numpy as np
import pytest

from tests.support.exports import command
from tests.support.graphs import identity

CONFIG = """\
models:
  M:
    file: m.onnx
    files: {fit: %s}
    dataPoints: [Speed]
    maxAge: 1s
    outputs: [Y]
    inputs:
      - type: array
        size: 8
        dataPoints: [Wave]
"""
TWO = "features: {A: mean(Wave), B: Speed}\n"


@pytest.fixture
def check(tmp_path):
    """The text goes on from line 12, column 9."""
    identity(tmp_path / "m.onnx")
    (tmp_path / "fit.json").write_text('{"mean": [1, 2], "three": [1, 2, 3]}')

    def run(text, *options, file="fit.json", model=""):
        lines = "".join(f"        {line}\n" for line in text.splitlines())
        (tmp_path / "config.yaml").write_text(CONFIG % file + lines + model, "utf-8")
        return command("check", "-c", tmp_path / "config.yaml", *options)

    return run


def assert_refused(result, *words):
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 2), result.output
    assert all(word in result.stderr for word in words), result.stderr


def test_check_prints_each_feature_with_its_shape(check):
    text = "let: {s: abs(rfft(Wave))}\nfeatures:\n  Low: s[1]\n  Oil Temp: Speed\nscaler: {mean: fit.mean, std: 2}"
    shown = check(text).stdout
    assert re.search(r"let +s +a series of 5 +abs\(rfft\(Wave\)\)\s+feature +Low +a number +s\[1\]", shown), shown
    (block,) = json.loads(check(text, "--json").stdout)["models"]["M"]["inputs"]
    assert [(each["name"], each["shape"]) for each in block["features"]] == [("Low", []), ("Oil Temp", [])]


def test_check_prints_an_outputs_formula_and_limit(check, tmp_path):
    check(TWO)
    config, output = tmp_path / "config.yaml", "{name: Y, formula: value * 2, below: Speed + 1}"
    config.write_text(config.read_text().replace("[Y]", f"[{output}]"))
    shown = command("check", "-c", config).stdout
    assert re.search(r"formula +a series of 2 +value \* 2\s+below +a number +Speed \+ 1", shown), shown


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("features:\n  A: 2 * mean(Wav)\n  B: A", ["config.yaml:13:23: in the feature A", "Did you mean Wave?"]),
        ("features: {A: Speed, B: '\"x\" == Sped'}", ["config.yaml:12:41:", "Did you mean Speed?"]),
        ("features:\n  A: >-\n    -Speed +\n      Sped\n  B: 1", ["config.yaml:15:15:"]),
        ("let: {d: Wave - diff(Wave)}\nfeatures: {A: sum(d), B: 1}", ["in the step d", "lengths 8 and 7 differ"]),
        ("features: {A: B, B: Speed}", ["no name `B`"]),
        ("features: {A: Speed}", ["config.yaml:12:", "takes 2 numbers, and here are 1 feature."]),
        ("features: {A: Speed, B: Wave}", ["B is a series of 8, and A is a number", "concat"]),
        ("features:\n  A: Wave[Wave > 0]", ["a series of up to 8", "fixed"]),
        ("features: {A: hour(), B: 1}", ["timeZone"]),
        ("features: {fit: Speed, B: 1}", ["`fit` is already the name of a file"]),
        ("let: {Speed: 1}\n" + TWO, ["`Speed` is already the name of a datapoint"]),
        ("let: {A: 1}\n" + TWO, ["`A` is already the name of a step"]),
        ("let: {z: Wave}", ["`let` has no effect"]),
        ("features: {A: Wave[0], B: 1}", ["not valid YAML", " quotes"]),
        ("features: {A: ${name}, B: 1}", ["not valid YAML", " quotes"]),
        ("features:\n  A: [1, 2][0] * Speed", ["not valid YAML", " quotes"]),
        ("features:\n  A: [Speed, Speed]", ["must be a formula", "single quotes"]),
        (TWO + "scaler: {mean: fit.three, std: 1}", ["`mean` has 3 numbers", "each of the 2 columns"]),
        (TWO + "scaler: {mean: fit.man, std: 1}", ["config.yaml:13:24:", "Did you mean mean?"]),
        ("features:\n  A: Wave[:2]\n  B: Wave[-2:]\nscaler: {mean: '[[1], [2]]', std: 1}", ["the rows of [2, 2] or"]),
        (TWO + "scaler: {mean: 0, std: [1, -1]}", ["negative"]),
        (TWO + "scaler: {mean: 0, std: [1, nan]}", ["is NaN"]),
        (TWO + "scaler: {min: 1, max: 0}", ["below its `min`"]),
        (TWO + "scaler: {mean: 0, max: 1}", ["has mean and max"]),
    ],
)
def test_a_wrong_formula_gets_its_place_and_a_remedy(check, text, words):
    assert_refused(check(text), *words)


def test_a_formula_that_yaml_cuts_at_a_comma_gets_the_advice_to_quote_it(check):
    assert "put a formula in quotes" in check("features: {A: percentile(Wave, 90), B: 1}").stderr


def test_a_time_zone_is_an_iana_name(check):
    assert_refused(check(TWO, model="    timeZone: Berlin\n"), "Did you mean Europe/Berlin?")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


def _bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.npy", bytes(32_000_001))


@pytest.mark.parametrize(
    ("name", "write", "words"),
    [
        ("none.json", lambda path: None, ["config.yaml:4:", "there is no file", "none.json"]),
        ("s.bin", lambda path: path.write_bytes(pickle.dumps(Trap())), ["is a pickle", "joblib.load('s.bin')"]),
        ("s.npz", lambda path: np.savez(path, mean=np.array([Trap()])), ["`mean` cannot be read", "astype(float)"]),
        ("s.npy", lambda path: np.save(path, [1.0]), ["numpy.savez"]),
        ("s.npz", _bomb, ["holds 32,000,001 bytes"]),
        ("s.npz", lambda path: path.write_bytes(b"PK\3\4"), ["not a usable .npz"]),
        ("s.json", lambda path: path.write_bytes(b" " * 8_000_001), ["holds 8,000,001 bytes"]),
        ("s.json", lambda path: path.write_text("{'mean': 1}"), ["line 1, column 2"]),
        ("s.json", lambda path: path.write_text('{"a": 1, "a": 2}'), ["given twice"]),
        ("s.json", lambda path: path.write_text("[" * 100_000), ["nested too deeply"]),
    ],
)
def test_a_file_that_cannot_be_used(check, tmp_path, name, write, words):
    write(tmp_path / name)
    assert_refused(check(TWO + "scaler: {mean: fit.mean, std: 1}", file=name), *words)
