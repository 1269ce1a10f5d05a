import random
import re

import pytest
from fleet_errors import rates
from support import simulated
from support.simulated import NEIGHBOUR, Simulation, by_case, node, steady

from orchestrator import InputError, load_job, render
from orchestrator.analysis.merging import merge
from orchestrator.analysis.results import summarise
from orchestrator.api.reference import Reference
from orchestrator.planning.plan import make_plan
from orchestrator.planning.schedule import Schedule
from orchestrator.worker import nccl

FLEET = [node(name, 4) for name in "abc"]
EACH = "placement: each_device\nmeasure: {repeats: 3}\n"
PAIRS = (
    "expect: {}\n"
    + EACH
    + "benchmarks: [{model: all_reduce, engine: torch, nodes: 2, device_count: all}]"
)


def faults(text, behave=lambda one: ("ok", 100, 1), nodes=FLEET):
    report = Simulation(text, nodes, behave).report()
    assert report.succeeded == report.acceptance.passed
    assert (report.acceptance.verdict == "fail") == bool(report.acceptance.faults)
    return [
        re.sub(r"( \[[^]]*\])?\.( Likely cause.*)?$", "", fault.text)
        for fault in report.acceptance.faults
    ]


def job(expect="{}", entry=""):
    return f"{EACH}expect: {expect}\nbenchmarks: [{{model: vgg11, {entry}}}]"


@pytest.mark.slow
def test_one_slow_device_among_64_is_found_and_a_healthy_fleet_raises_no_alarm():
    found, false_alarms = rates(60)
    assert found >= 0.95
    assert false_alarms <= 0.05


def test_a_delivery_that_is_as_ordered_passes():
    expect = "{nodes: 3, gpus_per_node: 4, name: simulated a, memory: 16GB, power_limit: 300 W}"
    assert faults(job(expect, "min_throughput: 99")) == []


@pytest.mark.parametrize(
    ("expect", "entry", "fault"),
    [
        ("{nodes: 4}", "", "The cluster has 3 nodes, expected 4: a, b, c"),
        ("{name: H100}", "", "Each of the 12 GPUs is Simulated A, expected H100"),
        ("{memory: 32}", "", "Each of the 12 GPUs has memory 16 GB, expected 32 GB"),
        ("{power_limit: 400}", "", "Each of the 12 GPUs has power limit 300 W, expected 400 W"),
        (
            "null",
            "min_throughput: 120",
            "Each of the 12 GPUs gives 100 samples/s, 17% below its limit of 120",
        ),
        (
            "",
            "device_count: [1, 8]",
            "Simulated A gave no figure (skipped): needs 8 GPUs and a node has at most 4",
        ),
    ],
)
def test_nodes_that_are_all_wrong_alike_fail(expect, entry, fault):
    assert faults(job(expect, entry)) == [fault]


def test_a_crash_that_a_retry_mended_still_fails():
    def behave(one):
        return (
            "lost" if (one.planned.node, one.planned.gpus, one.attempt) == ("b", [2], 1) else "ok",
            100,
            1,
        )

    assert faults(job(), behave) == [
        "b GPU 2 (GPU-b-2) had an attempt that ended as lost: simulated lost"
    ]


def test_a_sample_of_the_devices_accepts_nothing():
    assert "finished no trial" in faults(job().replace("each_device", "each_kind"))[0]


def test_a_slow_card_is_named_with_its_cause_only_if_it_is_slow_again():
    gpus = [
        gpu.model_copy(update={"power_limit_w": 200 if gpu.index == 3 else 300})
        for gpu in FLEET[2].gpus
    ]
    nodes = [*FLEET[:2], FLEET[2].model_copy(update={"gpus": gpus})]

    def behave(one):
        card = one.target[0].gpus[0]
        return (
            "ok",
            89 if card == "GPU-c-3" or (card, one.purpose) == ("GPU-a-1", "timing") else 100,
            1,
        )

    assert faults(job(), behave, nodes) == [
        "c GPU 3 (GPU-c-3) has power limit 200 W, where most have 300 W; is 11% below its peers "
        "(power limit is 200 W, where its peers have 300 W; reproduced)"
    ]
    page = render(Simulation(job(), nodes, behave).report(), "html")
    assert (
        page.index("Acceptance: FAIL") < page.index("Findings") < page.index("against the median")
    )
    assert "1 low figure did not come back" in page


@pytest.mark.parametrize("count", [3, 5, 20])
def test_changing_partners_pin_a_slow_link_on_its_node(count):
    nodes, draw, met = [node(f"n{index}", 2) for index in range(count)], random.Random(0), set()

    def behave(one):
        met.add(names := tuple(allocation.node for allocation in one.target))
        return "ok", draw.gauss(1, 0.01) * (50 if "n1" in names else 100), 1

    (fault,) = faults(PAIRS, behave, nodes)
    assert re.match("n1's network is (49|5.)%", fault)
    assert len(met) <= count + 6


def test_a_link_that_is_slow_between_two_good_nodes_is_named_as_the_pair():
    def behave(one):
        return "ok", 50 if one.planned.node == "n0+n1" else 100, 1

    (fault,) = faults(PAIRS, behave, [node(f"n{index}", 2) for index in range(4)])
    assert fault.startswith("n0 with n1 is 50% below")


def test_a_reference_run_sets_the_least_throughput(home):
    Simulation(job(), FLEET, steady(lambda hardware, case: 200)).store(home / "good")
    (home / "job.yaml").write_text(job("{reference: good}"))
    loaded = load_job("job.yaml")
    cases = Reference(loaded).applied_to(make_plan(loaded, FLEET)).cases
    assert [one.min_throughput for one in cases] == pytest.approx([190] * 12, rel=0.01)
    other = load_job("job.yaml", ["model=vgg13"])
    with pytest.raises(InputError, match="has no figure for vgg13"):
        Reference(other).applied_to(make_plan(other, FLEET))


def test_a_reference_of_another_network_under_the_same_name_is_refused(home):
    text = job().replace("vgg11", "small.py:dense")
    reference = Simulation(text, FLEET)
    (source,) = simulated.job(text).models.values()
    reference.trials = [
        one.model_copy(update={"model_hash": source.digest}) for one in reference.trials
    ]
    reference.store(home / "good")
    (home / "job.yaml").write_text(text.replace("expect: {}", "expect: {reference: good}"))

    def floors():
        loaded = load_job("job.yaml")
        return {
            one.min_throughput
            for one in Reference(loaded).applied_to(make_plan(loaded, FLEET)).cases
        }

    assert floors() == {95}
    (home / "small.py").write_text((home / "small.py").read_text().replace("width=16", "width=2"))
    with pytest.raises(InputError, match="ran another network, from a different model file"):
        floors()


def test_a_network_whose_size_proves_to_differ_from_the_references_fails():
    simulation = Simulation(job(), FLEET)
    simulation.run.cases[0].reference_parameters = 5000
    (fault,) = simulation.report().acceptance.faults
    assert "another network than the reference, with 1,000 parameters against 5,000" in fault.text


def test_a_merged_report_vouches_only_for_what_was_checked():
    checked, unchecked = job(entry="min_throughput: 50"), "benchmarks: [{model: vgg11}]"

    def verdict(*runs):
        reports = {
            f"run{n}": Simulation(text, [one]).report() for n, (text, one) in enumerate(runs)
        }
        merged = merge(reports)
        return merged.succeeded, render(merged, "text").partition("Acceptance: ")[2].splitlines()[
            :3
        ]

    a, b = node("a", 8), node("b", 8)
    assert verdict((checked, a), (unchecked, b)) == (
        False,
        [
            "FAIL",
            "8 of 16 GPUs pass.",
            "run1: b was not checked, since the run's job has no expect.",
        ],
    )
    assert verdict((checked, a), (checked, b))[1][1] == "16 of 16 GPUs pass."
    rebooted = a.model_copy(update={"machine": "another boot"})
    for text in (checked, unchecked):
        assert verdict((checked, a), (text, rebooted))[1][1] == "8 of 8 GPUs pass."


def test_nccls_fall_back_to_sockets_is_read_from_its_log_and_fails_where_there_is_rdma():
    log = """
    a:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read
    a:1:1 [0] NCCL INFO Channel 00/0 : 3[1] -> 0[0] [receive] via NET/Socket/0
    """
    assert nccl.transports(log) == ["NET/Socket", "P2P"]
    nodes = [one.model_copy(update={"rdma_devices": ["uverbs0"]}) for one in FLEET[:2]]
    simulation = Simulation(PAIRS.replace("expect: {}", "expect: {rdma: true}"), nodes)
    for one in simulation.trials:
        one.setup.transports.extend(nccl.transports(log))
    (fault,) = simulation.report().acceptance.faults
    assert fault.text.startswith("a with b ran NCCL over sockets, not RDMA")


def test_a_retake_on_hot_cards_does_not_hide_the_fade_of_the_attempt_before():
    simulation = Simulation("expect: {}\nbenchmarks: [{model: vgg11, duration: 1m}]", FLEET[:1])
    (trial,) = simulation.trials

    def attempt(number, speeds, disturbed):
        timing = trial.timing.model_copy(update={"intervals": [(1, one) for one in speeds]})
        return trial.model_copy(
            update={"attempt": number, "timing": timing, "disturbed": disturbed and NEIGHBOUR}
        )

    simulation.trials = [attempt(1, [100] * 20 + [68] * 40, "a pause"), attempt(2, [68] * 60, None)]
    (fault,) = simulation.report().acceptance.faults
    assert "degraded under load: up to 32% slower" in fault.text


def slow(cards, speed=70, purposes=("timing", "retest")):
    return lambda one: (
        "ok",
        speed if one.target[0].gpus[0][4:].startswith(cards) and one.purpose in purposes else 100,
        1,
    )


def test_a_slow_majority_is_not_taken_for_the_norm():
    assert faults(job(), slow(("a", "b"))) == [
        "Each of 8 GPUs on a and b is 30% below its peers (reproduced)"
    ]


def test_a_card_that_was_far_too_slow_is_not_cleared_by_a_retest():
    assert faults(job(), slow("b-1", 20, ["timing"])) == [
        "b GPU 1 (GPU-b-1) is 80% below its peers (intermittent)"
    ]


def test_a_slow_card_does_not_hide_in_its_nodes_result():
    text = job().replace("each_device", "each_node").replace("repeats: 3", "repeats: 4")
    assert any(
        fault.startswith("b GPU 1 (GPU-b-1) is 30% short") for fault in faults(text, slow("b-1"))
    )


def test_the_stricter_of_two_floors_holds():
    text = job(entry="min_throughput: 50}, {model: vgg11, min_throughput: 500")
    assert "its limit of 500" in faults(text)[0]


def test_a_suspect_whose_node_has_gone_is_named_without_a_retest():
    simulation = Simulation(job(), FLEET, slow("b-1"))
    timed = [one for one in simulation.trials if one.purpose == "timing"]
    schedule = Schedule(simulation.plan, "device", None, 0, by_case(timed))
    schedule.quarantine("b", "it left")
    assert schedule.start(0) == []
    assert [one.outcome for one in summarise(simulation.run, by_case(timed)).suspects] == [
        "not measured again"
    ]


@pytest.mark.parametrize(
    ("speed", "start"),
    [
        (lambda name, slot: [100, 100, 97, 94, 90, 80, 75, 70][slot], "Each of GPU 4-7 on n0,"),
        (lambda name, slot: 88 if name < "n4" else 100, "Each of 32 GPUs on n0, n1, n2 and n3"),
    ],
)
def test_one_benchmark_is_enough_to_fail_a_bad_fleet(speed, start):
    draw = random.Random(0)

    def behave(one):
        return "ok", speed(one.planned.node, *one.planned.gpus) * draw.gauss(1, 0.005), 1

    (fault,) = faults(job(), behave, [node(f"n{index}", 8) for index in range(8)])
    assert fault.replace("GPU 5-7", "GPU 4-7").startswith(start)


def test_with_nothing_to_hold_speed_against_it_is_not_verified():
    report = Simulation(job(), FLEET).report()
    assert (report.acceptance.verdict, report.succeeded, report.is_unverified) == (
        "not verified",
        False,
        True,
    )
