"""The one rule, on the first few hundred seeds; and that the simulation would notice if it were broken."""

import collections

import pytest

from opcua_onnx.core.candidates import shadow
from opcua_onnx.core.collect.datapoint import Datapoint
from opcua_onnx.core.collect.state import State
from opcua_onnx.core.formulas import operators
from opcua_onnx.core.outputs import delays
from opcua_onnx.engine import chain, swapping
from opcua_onnx.loading import stored
from opcua_onnx.ua.links import outbound
from tests.simulation.features import FEATURES
from tests.simulation.world import simulator

SEEDS = 300


@pytest.fixture
def draw():
    with simulator() as draw:
        yield draw


def test_no_wrong_or_stale_value_is_good_and_good_returns(draw):
    counts, kinds = collections.Counter(), {feature.__name__ for feature in FEATURES}
    for seed in range(SEEDS):
        world = draw(seed).play()
        assert not world.failure, world.report()
        counts += world.counts
        kinds.update(*(model.offered for model in world.models.values()))
    wanted = [f"Good under {kind}" for kind in kinds] + [f"fault {name}" for each in FEATURES for name in each.faults()]
    assert not [what for what in (*wanted, "Good values in the PLC", "answers judged") if not counts[what]]
    assert counts["Good results"] > 5 * SEEDS


def test_a_seed_always_plays_alike(draw):
    for seed in range(10):
        assert draw(seed).play().report(10_000) == draw(seed).play().report(10_000)


def a_result_outlasts_its_sender(patch):
    expire = Datapoint.expire
    patch(Datapoint, "expire", lambda point, *times: expire(point, *times) * point.lapses_when_bad)


def a_follower_outlasts_its_source(patch):
    expire = Datapoint.expire
    patch(Datapoint, "expire", lambda point, *times: expire(point, *times) * (not point.plan.source))
    patch(chain._Follower, "_withdraw", lambda *_: None)


def a_state_hides_what_it_skips(patch):
    patch(State, "_note_gap", lambda state, length: None)


def a_follower_hides_its_sources_skipped_runs(patch):
    hear = chain._Follower.hear
    patch(chain._Follower, "hear", lambda self, source, run: hear(self, source, run and run._replace(skipped_runs=0)))


def the_heartbeat_counts_beside_a_refused_quality(patch):
    patch(outbound, "_LAST", tuple(member for member in outbound._LAST if member != "Commands.Heartbeat"))


def a_reload_keeps_the_old_scale(patch):
    patch(swapping, "with_version_of", lambda served, configured: served)


def a_rollback_keeps_the_new_scale(patch):
    patch(stored, "restored", lambda current, settings, paths: current)


def a_candidate_takes_the_live_scaling(patch):
    patch(shadow, "scaling_of", lambda block: None)


def a_comparison_hides_nan(patch):
    patch(operators, "all_finite", lambda values: True)


def a_restart_forgets_the_boolean_of_an_alarm(patch):
    patch(delays.Delays, "resume", lambda *_: None)


@pytest.mark.parametrize(
    ("defect", "kinds", "complaint"),
    [
        (a_result_outlasts_its_sender, {"DatapointAge", "dead_client"}, "has had no usable write"),
        (a_follower_outlasts_its_source, {"Follower"}, "is not Good"),
        (a_state_hides_what_it_skips, {"State"}, "its state has skipped"),
        (a_follower_hides_its_sources_skipped_runs, {"afterRun", "slow_server"}, "of its window were missed"),
        (the_heartbeat_counts_beside_a_refused_quality, {"Commands.Heartbeat", "refused_write"}, "the PLC would use"),
        (a_restart_forgets_the_boolean_of_an_alarm, {"delays", "restart_server"}, "shows High as False"),
        (a_comparison_hides_nan, {"features"}, "the true samples give"),
        (a_candidate_takes_the_live_scaling, {"deploy"}, "the candidate of"),
        (a_reload_keeps_the_old_scale, {"reload"}, "the true samples give"),
        (a_rollback_keeps_the_new_scale, {"rollback"}, "the true samples give"),
    ],
)
def test_it_finds_a_defect_that_is_put_in(draw, monkeypatch, defect, kinds, complaint):
    """To save time, only the seeds that have drawn these kinds are played."""
    defect(monkeypatch.setattr)
    assert any(complaint in world.play().failure for world in map(draw, range(10_000)) if kinds <= world.kinds)
