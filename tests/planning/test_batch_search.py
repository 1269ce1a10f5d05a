"""`batch_size: auto`, through the real planner."""

import random

import pytest
from batch_search import SHAPES, outcome
from hypothesis import given
from hypothesis import strategies as st
from support.commands import submit
from support.simulated import Simulation, by_case, case_of, node, plan, trial

from orchestrator import InputError, compare, load_report
from orchestrator.analysis.results import summarise
from orchestrator.core.workload_spec import Search
from orchestrator.planning.batch_search import Probe, next_batch
from orchestrator.planning.plan import replan
from orchestrator.planning.schedule import Schedule
from orchestrator.spec.job import Only

AUTO = "benchmarks: [{model: vgg11, batch_size: auto%s}]"


def card(largest, fixed_ms=50, each_ms=1, fits=lambda one: True):
    def behave(one):
        batch = case_of(one)[0].batch_size
        if batch > largest or not fits(one):
            return "out_of_memory", 0, 1
        noise = random.Random(one.id).gauss(1, 0.001)
        return "ok", 1000 * noise * batch / (fixed_ms + each_ms * batch), 10

    return behave


@pytest.mark.parametrize("shape", SHAPES)
def test_it_comes_within_3_percent_in_half_the_trials_of_a_sweep(shape):
    for seed in range(12):
        found = outcome(shape, seed)
        assert found.share_of_best >= 0.97
        assert found.trials <= found.trials_swept / 2


def test_the_searchs_trials_have_no_part_in_the_figure():
    def behave(one):
        status, rate, seconds = card(100)(one)
        return status, rate * (2 if one.purpose == "search" else 1), seconds

    report = Simulation(AUTO % "", [node(gpus=1)], behave).report()
    (result,) = report.results
    assert 92 <= result.case.batch_size == result.size <= 100
    assert result.throughput.mean == pytest.approx(
        1000 * result.size / (50 + result.size), rel=0.01
    )
    assert (result.trials, result.notes, report.succeeded) == (5, [], True)
    assert "out_of_memory" in {one.status for one in result.searched}


def test_the_cards_of_a_kind_share_one_search():
    simulation = Simulation("placement: each_device\n" + AUTO % "", [node(gpus=4)], card(100))
    results = simulation.report().results
    assert len({result.size for result in results}) == 1
    assert [bool(result.searched) for result in results].count(True) == 1


@pytest.mark.parametrize("placement", ["each_kind", "each_device"])
@pytest.mark.parametrize("repeats", ["auto", 3])
def test_a_batch_that_fits_only_sometimes_is_made_smaller(placement, repeats):
    def fits(one):
        return one.purpose == "search" or one.number != 2 or one.batch < 90

    job = f"placement: {placement}\nmeasure: {{repeats: {repeats}}}\n" + AUTO % ""
    simulation = Simulation(job, [node(gpus=2)], card(100, fits=fits))
    report = simulation.report()
    assert report.succeeded
    assert {(result.status, result.missing_trials) for result in report.results} == {("ok", 0)}
    (size,) = {result.size for result in report.results}
    assert size < min(one.sizing.batch for one in simulation.trials if one.status != "ok")
    for result in report.results:
        assert result.throughput.mean == pytest.approx(1000 * size / (50 + size), rel=0.003)


def test_nothing_fits_or_nothing_is_in_time_or_the_model_is_broken():
    (result,) = Simulation(AUTO % "", [node(gpus=1)], card(0)).report().results
    assert (result.status, result.size) == ("out_of_memory", 1)
    (result,) = Simulation(AUTO % ", max_latency: 40ms", [node(gpus=1)], card(100)).report().results
    assert result.reason == "no batch size answers within 40 ms: batch 1 takes 51 ms"
    broken = Simulation(AUTO % "", [node(gpus=1)], lambda _: ("failed", 0, 1))
    assert (broken.report().results[0].status, len(broken.trials)) == ("failed", 5)


@pytest.mark.parametrize("number", [0, 1, 2])
@pytest.mark.parametrize("accident", ["failed", "timeout", "slow"])
@pytest.mark.parametrize("limit", ["", ", max_latency: 500ms"])
def test_one_bad_trial_does_not_mislead_the_search(number, accident, limit):
    def behave(one):
        status, rate, seconds = card(2000)(one)
        if (one.purpose, one.number) != ("search", number):
            return status, rate, seconds
        return (status, rate / 10, seconds) if accident == "slow" else (accident, 0, 1)

    clean, troubled = (
        Simulation(AUTO % limit, [node(gpus=1)], how).report().results[0]
        for how in (card(2000), behave)
    )
    assert troubled.throughput.mean == pytest.approx(clean.throughput.mean, rel=0.03)


def test_a_search_whose_node_is_lost_moves_to_another():
    nodes = [node("a", 1), node("b", 1)]
    schedule = Schedule(plan("placement: each_node\n" + AUTO % "", *nodes), "device", None, 0)
    schedule.quarantine("a", "it left")
    (assignment,) = schedule.start(0)
    assert (assignment.purpose, assignment.target[0].node) == ("search", "b")


@given(kept=st.integers(0, 25), flaky=st.booleans())
def test_a_resumed_search_ends_with_one_batch_and_all_its_trials(kept, flaky):
    behave = card(100, fits=lambda one: not (flaky and one.purpose == "timing" and one.batch > 90))
    nodes = [node(gpus=2)]
    whole = Simulation(AUTO % "", nodes, behave)
    trials = whole.trials[:kept]
    schedule = Schedule(replan(whole.run, Only(), nodes), "device", None, 1, by_case(trials))
    while started := schedule.start(0):
        for assignment in started:
            trials.append(trial(assignment, {"a": nodes[0]}, *behave(assignment)))
            schedule.finish(assignment, trials[-1])
    assert len({(one.id, one.attempt) for one in trials}) == len(trials)
    run = whole.run.model_copy(update={"trials_wanted": schedule.trials_wanted()})
    (result,), (unbroken,) = summarise(run, by_case(trials)).results, whole.report().results
    assert (result.status, result.missing_trials) == ("ok", 0)
    assert result.size == unbroken.size or (flaky and 80 < result.size <= 90)


def test_sides_with_different_batches_are_compared_and_each_batch_is_shown(tmp_path):
    runs = [
        Simulation(AUTO % "", [node(gpus=2, gpu=name)], card(largest)).store(tmp_path / name)
        for name, largest in (("Simulated A", 50), ("Simulated B", 200))
    ]
    (comparison,) = compare(load_report(*runs)).comparisons
    (case,) = comparison.cases
    assert case.baseline.batch_size <= 50 < 180 < case.candidate.batch_size
    assert comparison.speedup.mean == pytest.approx(0.8 / 0.5, rel=0.03)


def test_a_latency_limit_needs_auto():
    with pytest.raises(InputError, match="max_latency: is for batch_size: auto"):
        plan("benchmarks: [{model: vgg11, max_latency: 5ms}]", node())


@pytest.mark.slow
def test_real_trials(home, mxnet):
    job = """
    benchmarks: [{model: "delay.py:up_to", args: {largest: 10}, input: 8, batch_size: auto}]
    measure: {repeats: 1, warmup: 1, steps: 3}
    """
    run = submit(home, job, standing=True)
    (result,) = run.results
    assert (result["case"]["batch_size"], result["trials"]) == (10, 1)
    assert "inference, batch 10" in run.done.stdout
    assert "64: out of memory" in (run.folder / "report.html").read_text()


def test_a_batch_that_fails_between_two_that_work_is_not_tried_for_ever():
    probes = [Probe(8, 0.8), Probe(64, 6.3), Probe(65)]
    for _ in range(40):
        if (batch := next_batch(probes, Search())) is None:
            break
        probes.append(Probe(batch, went_wrong=True))
    assert (batch, [probe.batch for probe in probes[3:]]) == (None, [22, 22])
