import itertools
import random

from hypothesis import given
from hypothesis import strategies as st
from support.simulated import Simulation, by_case, node, plan, trial

from orchestrator.planning.plan import replan
from orchestrator.planning.schedule import Schedule
from orchestrator.records.trial import MAX_ATTEMPTS
from orchestrator.spec.job import Only

MODELS = "benchmarks: [{model: [vgg11, vgg13, vgg16, vgg19]}]\n"
PAIR = [node("a", 1), node("b", 1)]


@given(
    shapes=st.lists(
        st.tuples(st.integers(0, 8), st.integers(1, 12), st.sampled_from("AB")),
        min_size=1,
        max_size=4,
    ),
    placement=st.sampled_from(["each_kind", "each_node", "each_device"]),
    isolation=st.sampled_from(["device", "node"]),
    faults=st.sampled_from([0, 0.1, 0.6]),
    seed=st.integers(0, 1000),
)
def test_nothing_is_double_booked_and_every_case_ends(shapes, placement, isolation, faults, seed):
    nodes = [node(f"n{i}", gpus, cores, gpu=kind) for i, (gpus, cores, kind) in enumerate(shapes)]
    draw = random.Random(seed)

    def behave(_):
        faulty = draw.random() < faults
        status = draw.choice(["lost", "failed", "timeout", "out_of_memory"]) if faulty else "ok"
        return status, draw.gauss(100, 2), draw.uniform(1, 20)

    text = f"""
    placement: {placement}
    isolation: {isolation}
    benchmarks:
      - {{model: vgg11, device: [gpu, cpu], device_count: [1, 2, all], nodes: [1, 2], batch_size: [1, 2]}}
    measure: {{max_repeats: 6}}
    """
    simulation = Simulation(text, nodes, behave, seed)

    uses = {}
    for start, end, assignment in simulation.spans:
        for allocation in assignment.target:
            machine = next(one for one in nodes if one.name == allocation.node)
            alone = isolation == "node" or not allocation.gpus
            parts = [*range(len(machine.cores)), *(gpu.uuid for gpu in machine.gpus)]
            for part in parts if alone else (*allocation.gpus, *allocation.cpus):
                uses.setdefault((allocation.node, part), []).append((start, end))
        if assignment.planned.node:
            assert (
                "+".join(allocation.node for allocation in assignment.target)
                == assignment.planned.node
            )
    assert all(a[1] <= b[0] for spans in uses.values() for a, b in itertools.pairwise(spans))

    attempts = [(one.id, one.attempt) for one in simulation.trials]
    assert len(attempts) == len(set(attempts))
    assert all(attempt <= MAX_ATTEMPTS for _, attempt in attempts)
    assert simulation.schedule.left() == 0
    results = simulation.report().results
    for planned, result in zip(simulation.plan.cases, results, strict=True):
        assert (result.status == "skipped") == (planned.status == "skipped")


def test_a_node_that_fails_where_others_succeed_is_set_aside_and_named():
    simulation = Simulation(
        MODELS, PAIR, lambda one: ("failed" if one.target[0].node == "b" else "ok", 100, 5)
    )
    report = simulation.report()
    assert list(report.set_aside) == ["b"]
    assert [(one.status, one.trials) for one in report.results] == [("ok", 5)] * 4
    assert any(
        "an attempt on b ended as failed" in note for one in report.results for note in one.notes
    )


def test_a_models_own_error_sets_no_node_aside():
    simulation = Simulation(MODELS, PAIR, lambda _: ("failed", 0, 1))
    assert simulation.schedule.quarantined == {}
    assert max(one.attempt for one in simulation.trials) == 2


def test_one_case_cannot_set_a_node_aside_but_three_can():
    schedule = Schedule(plan(MODELS, *PAIR), "device", None, 0)
    for case in ("one", "one", "one", "two"):
        schedule.record_failure("a", "it sees no GPU", case)
    assert not schedule.quarantined
    schedule.record_failure("a", "it sees no GPU", "three")
    assert list(schedule.quarantined) == ["a"]


def test_a_slow_node_delays_only_itself():
    def behave(one):
        return "ok", 100, 1000 if one.target[0].node == "b" else 1

    spans = Simulation("placement: each_node\n" + MODELS, PAIR, behave).spans
    assert max(end for _, end, one in spans if one.target[0].node == "a") == 20


def test_the_nodes_that_are_left_are_grouped_anew():
    nodes = [node(name, 1) for name in "abc"]
    schedule = Schedule(plan("benchmarks: [{model: vgg11, nodes: 2}]", *nodes), "device", None, 0)
    schedule.quarantine("a", "it left")
    (assignment,) = schedule.start(0)
    assert [allocation.node for allocation in assignment.target] == ["b", "c"]


@given(kept=st.integers(0, 60), seed=st.integers(0, 100))
def test_a_resumed_run_ends_with_the_trials_of_an_unbroken_one(kept, seed):
    def behave(one):
        return "ok", random.Random(one.id).gauss(100, 2), 1

    whole = Simulation(MODELS, PAIR, behave, seed)
    trials = whole.trials[:kept]
    schedule = Schedule(replan(whole.run, Only(), PAIR), "device", None, 1, by_case(trials))
    while started := schedule.start(0):
        for assignment in started:
            trials.append(trial(assignment, {one.name: one for one in PAIR}, *behave(assignment)))
            schedule.finish(assignment, trials[-1])
    assert sorted(one.id for one in trials) == sorted(one.id for one in whole.trials)
