"""What a report keeps of the parts that it pools."""

import pytest
from support.simulated import Simulation, case_of, node, steady

from orchestrator.analysis.merging import by_kind, merge

EACH = "placement: each_%s\nbenchmarks: [{model: vgg11, device_count: %s}]"


def test_a_straggler_of_any_run_is_named_in_their_joint_report():
    def report(slow):
        def behave(one):
            is_slow = one.target[0].gpus[0].endswith("-3")
            return steady(lambda *_: slow if is_slow else 100, seed=one.id)(one)

        return Simulation(EACH % ("device", 1), [node(gpus=8)], behave).report()

    for speeds in ((100, 90), (90, 100), (90, 90)):
        joint = merge({str(number): report(slow) for number, slow in enumerate(speeds)})
        (suspect,) = joint.suspects
        assert suspect.part.gpus == (3,)
        assert suspect.result in {result.id for result in joint.results}


def test_a_kinds_scaling_is_that_of_all_its_nodes():
    def behave(one):
        rate = {"a": 200, "b": 160}[one.target[0].node] if case_of(one)[0].devices == 2 else 100
        return "ok", rate, 10

    report = Simulation(EACH % ("node", [1, 2]), [node("a", 2), node("b", 2)], behave).report()
    _, wide = by_kind(report.results)
    assert wide.scaling[0].efficiency.mean == pytest.approx(wide.speed.mean / 200)
    assert wide.scaling[0].efficiency.mean < 0.91


def test_nodes_that_differ_only_in_niceness_are_said_to_differ():
    nodes = [node("a", 1), node("b", 1)]
    simulation = Simulation(EACH % ("node", 1), nodes)
    for trial in simulation.trials:
        if trial.contexts[0].node == "b":
            trial.contexts[0] = trial.contexts[0].model_copy(update={"niceness": 10})
    (whole,) = by_kind(simulation.report().results)
    assert whole.conditions["niceness"] == "0, 10"
