from benchmarks.operator_cases import FAILED, PASSED, PASSED_WITH_INITIAL, load_cases, run_cases


async def test_a_sample_of_the_onnx_operator_cases_passes_through_the_server(tmp_path):
    outcomes = await run_cases(load_cases(sample=100, seed=1), tmp_path)
    assert outcomes.get(FAILED) is None
    # What passes with onnx 1.24 and ONNX Runtime 1.32, so that no case is set aside unnoticed. Another version of onnx
    # draws another sample: see what `python -m benchmarks.operator_cases --sample 100 --seed 1 --verbose` leaves out.
    assert len(outcomes[PASSED]) >= 69
    assert len(outcomes[PASSED]) + len(outcomes[PASSED_WITH_INITIAL]) >= 72
