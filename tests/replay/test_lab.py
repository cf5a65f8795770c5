import pytest

from tests.support import graphs

DATA = "P,Lab\n10,14\n20,\n30,n/a\n40,1000\n,50\n60,\n70,\n"


@pytest.fixture
def model(tmp_path):
    outputs = [{"name": "Y", "correct": {"gain": 0.5, "limit": 30, "maxDelay": "1h"}}, "Plain"]
    return {"file": graphs.identity(tmp_path / "m.onnx", "1"), "inputs": [{"dataPoints": ["P"]}], "outputs": outputs}


@pytest.mark.parametrize(("delay", "expected"), [(0, [10, 22, 32, 42]), (2, [10, 20, 30, 42])])
def test_a_sample_arrives_after_that_many_further_rows(replay, model, tmp_path, delay, expected):
    result = replay(DATA, "--lab", "Y=Lab", "--lab-delay", delay, "--compare", tmp_path / "m.onnx", model=model)

    assert list(map(float, result.columns["Y"][:4])) == expected
    assert result.columns["compare.Y"] == result.columns["Y"]
    assert list(map(float, result.columns["Plain"][:4])) == [10, 20, 30, 40]
    assert result.report["lab"] == result.report["compare"]["lab"] == {"Y": {"accepted": 1, "refused": 3, "bias": 2}}
    assert "line 4: a lab sample of Y is refused, since it is `n/a`, which is not a number (3 such" in result.notes


def test_the_times_of_the_rows_count_for_max_delay_and_one_column_may_be_truth_too(replay, model):
    data = "time,P,Lab\n" + "".join(f"2024-01-01 {hour:02}:00,1,3\n" for hour in (0, 1, 3, 4))

    result = replay(data, "--lab", "Y=Lab", "--truth", "Y=Lab", "--lab-delay", 1, model=model)

    assert result.report["lab"]["Y"] == {"accepted": 2, "refused": 1, "bias": 1.5}
    assert result.report["truth"]["Y"]["mae"] == 1.5
    assert "it is 7,200 s old, and maxDelay is 3600 s" in result.notes


def test_misuse_is_explained(replay, model):
    assert "Plain has no `correct`" in replay(DATA, "--lab", "Plain=Lab", model=model, refused=True)
    assert "no lab samples to delay" in replay(DATA, "--lab-delay", 1, model=model, refused=True)
    assert "Labs" in replay(DATA, "--lab", "Y=Labs", model=model, refused=True)
    for keys, cause in (({"formula": "value > 1"}, "is a Boolean"), ({"formula": "[value, 1]"}, "is an array")):
        model["outputs"][0] |= keys
        assert f"`Y` {cause}" in replay(DATA, model=model, refused=True)
