from benchmarks.operator_cases import FAILED, PASSED, load_cases, run_cases


async def test_a_sample_of_the_onnx_operator_cases_passes_through_the_server(tmp_path):
    outcomes = await run_cases(load_cases(sample=100, seed=1), tmp_path)
    assert outcomes.get(FAILED) is None
    assert len(outcomes[PASSED]) >= 40  # or too many were set aside
