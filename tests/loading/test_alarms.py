"""What `check` says about delays and alarms."""

import pytest

from tests.loading.test_formulas import assert_refused
from tests.loading.test_output_planning import check


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("index: 0, alarm: {}", ["config.yaml:8:", "`alarm` needs one Boolean, but `Y` is FLOAT", "Add `above:`"]),
        ("above: 1, onDelay: 1s", ["`onDelay` needs one Boolean, but `Y` is an array", "`index`"]),
        ("index: 0, above: 1, alarm: {severity: 1001}", ["config.yaml:8:", "1000"]),
        ("index: 0, above: 1, alarm: {after: 1s}", ["config.yaml:8:", "after"]),
        ("index: 0, above: 1, alarm: {}}\n      - {name: Y.Active, index: 0, above: 1, alarm: {}", [":9:", "Rename"]),
    ],
)
def test_a_wrong_delay_or_alarm_gets_its_line_and_a_remedy(tmp_path, output, words):
    assert_refused(check(tmp_path, output), *words)
