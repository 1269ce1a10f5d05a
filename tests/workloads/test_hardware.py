"""The hardware workloads' plans, arithmetic and reports. The GPUs are simulated."""

import json
import random
import re

import pytest
from support.needs import shared
from support.simulated import Simulation, job, node, plan

from orchestrator import InputError, compare, load_report, render
from orchestrator.analysis.merging import merge
from orchestrator.api.examples import shipped_jobs
from orchestrator.api.reference import Reference
from orchestrator.core.workload import Measured
from orchestrator.planning.plan import make_plan
from orchestrator.workloads import of_case

H100 = {"gpu": "NVIDIA H100 80GB HBM3", "compute_capability": (9, 0), "nvlinks": 18}
H100 |= {"pcie_generation": 5, "pcie_width": 16}


def planned(entry, *nodes):
    return plan(f"benchmarks: [{entry}]", *nodes).cases


@pytest.mark.parametrize(
    ("mode", "capture"), [("all_reduce", "allreduce.txt"), ("all_to_all", "alltoall.txt")]
)
def test_bus_bandwidth_is_that_of_nccl_tests(mode, capture):
    text = shared(f"real-hardware/nccl-tests/{capture}").read_text()
    ranks = len(re.findall(r"^#\s+Rank ", text, re.MULTILINE))
    (one,) = planned(f"{{mode: {mode}, device_count: {ranks}}}", node(gpus=ranks))
    workload, params = of_case(one.case)
    rows = [line.split() for line in text.splitlines() if re.match(r"\s*\d{7,}\s", line)]
    assert len(rows) > 10
    for row in rows:
        microseconds, algorithm, bus = map(float, row[-8:-5])
        values = workload.values(params, one.case, Measured(microseconds / 1e6, int(row[0])))
        assert list(values.values()) == pytest.approx([bus, algorithm, microseconds], rel=0.002)


@pytest.mark.parametrize("mode", ["all_gather", "reduce_scatter"])
def test_a_rank_does_not_send_its_own_part(mode):
    (one,) = planned(f"{{mode: {mode}, device_count: 4, nodes: 2}}", node("a", 4), node("b", 4))
    workload, params = of_case(one.case)
    assert workload.values(params, one.case, Measured(1, 8e9))["bandwidth"] == 7


def test_a_model_named_all_reduce_is_the_mode():
    both = (
        "{model: all_reduce, engine: torch, device_count: 2}, {mode: all_reduce, device_count: 2}"
    )
    (one,) = planned(both, node(gpus=2))
    assert (one.case.model, one.case.mode, one.size) == ("all_reduce", "all_reduce", 2**26)


@pytest.mark.parametrize(
    ("entry", "hardware", "reason"),
    [
        ("{mode: host_transfer}", {}, "needs a GPU"),
        ("{mode: peer_transfer}", {}, "needs two GPUs"),
        ("{mode: peer_transfer}", {"gpus": 1}, "needs 2 GPUs"),
        ("{mode: all_gather}", {"gpus": 2}, "one device has nothing to exchange"),
        ("{mode: gemm, dtype: float8}", {"gpus": 1}, "needs compute capability 8.9"),
        ("{mode: gemm, dtype: tf32}", {}, "a CPU has no tf32"),
        ("{mode: gemm, engine: mxnet}", {}, "MXNet has no mode gemm"),
        ("{model: vgg11, dtype: float8}", {"gpus": 1}, "no float8 arithmetic"),
    ],
)
def test_what_cannot_run_is_skipped_with_a_reason(entry, hardware, reason):
    (one,) = planned(entry, node(**hardware))
    assert (one.status, reason in one.reason) == ("skipped", True)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            "{mode: gemm, batch_size: 8}",
            "batch_size: has no effect on gemm.* It takes: dtype, size",
        ),
        ("{mode: memory_bandwidth, size: 4096}", "It takes: message_size"),
        ("{model: vgg11, size: 224}", "size: has no effect on inference"),
        ("{mode: [gemm, training]}", "model: is missing"),
    ],
)
def test_a_key_of_another_mode_is_refused(entry, message):
    with pytest.raises(InputError, match=message):
        job(f"benchmarks: [{entry}]")


def test_defaults_for_networks_do_not_multiply_a_gemm():
    text = "defaults: {model: vgg11, batch_size: [1, 2]}\nbenchmarks: [{}, {mode: gemm}]"
    assert [one.case.mode for one in plan(text, node()).cases] == ["inference"] * 2 + ["gemm"]


@pytest.mark.parametrize(
    ("entry", "peak"),
    [
        ("{mode: gemm, dtype: bfloat16}", 989),
        ("{mode: gemm, dtype: float32, device_count: 2}", 134),
        ("{mode: memory_bandwidth}", 3350),
        ("{mode: host_transfer}", 63.008),
        ("{mode: peer_transfer}", 450),
    ],
)
def test_a_known_card_shows_its_share_of_the_peak(entry, peak):
    text, behave = f"benchmarks: [{entry}]", lambda _: ("ok", 0.7 * peak, 1)
    report = Simulation(text, [node(gpus=2, **H100)], behave).report()
    assert report.results[0].share_of_peak == pytest.approx(0.7)
    assert "70.0%" in render(report, "text")
    assert Simulation(text, [node(gpus=2)], behave).report().results[0].share_of_peak is None


def links(slowed, names="abc"):
    """A run of each pair of four GPUs on each of the nodes."""
    draw = random.Random(0)

    def behave(one):
        return "ok", slowed(one.planned.node, one.planned.gpus) * draw.gauss(1, 0.002), 1

    text = "expect: {}\nbenchmarks: [{mode: peer_transfer}]"
    return Simulation(text, [node(name, 4) for name in names], behave)


def test_pairs_that_are_wired_differently_pass_and_show_in_a_matrix():
    report = links(lambda _, gpus: 20 if gpus in ([0, 3], [1, 2]) else 100).report()
    assert (len(report.results), report.suspects, report.acceptance.faults) == (18, [], [])
    assert re.search(r"\| GPU 3 \| (20|19).\d \| \S+ \| \S+ \| · \|", render(report, "markdown"))


def test_a_gpu_that_is_slow_with_every_partner_is_named_once():
    report = links(lambda name, gpus: 50 if name == "b" and 2 in gpus else 100).report()
    assert [one.where for one in report.suspects] == ["b GPU 2's link"]


def test_one_slow_link_is_held_against_the_same_link_of_other_nodes():
    report = links(lambda name, gpus: 50 if (name, gpus) == ("b", [1, 2]) else 100).report()
    assert [one.where for one in report.suspects] == ["b GPU 1,2"]


def test_a_lone_slow_pair_is_named_on_a_single_node():
    report = links(lambda _, gpus: 30 if gpus == [1, 2] else 300, "a").report()
    assert [one.where for one in report.suspects] == ["a GPU 1,2"]


def bridged(fast):
    return lambda _, gpus: fast if gpus in ([0, 1], [2, 3]) else 20


@pytest.mark.parametrize(("fast", "outcome"), [(50, "passed"), (40, "failed")])
def test_the_gate_holds_a_pair_against_the_same_pair(fast, outcome):
    runs = {"before": links(bridged(50), "a").report(), "after": links(bridged(fast), "z").report()}
    assert compare(merge(runs, keep_apart=True), fail_if_slower=0.05).gate.outcome == outcome


def test_a_reference_gives_each_pair_its_own_limit(tmp_path):
    good = links(bridged(50), "a").store(tmp_path / "good")
    loaded = job(f"expect: {{reference: {good}}}\nbenchmarks: [{{mode: peer_transfer}}]")
    cases = Reference(loaded).applied_to(make_plan(loaded, [node("z", 4)])).cases
    assert [one.limit for one in cases] == pytest.approx([47.5, 19, 19, 19, 19, 47.5], rel=0.01)


@pytest.mark.parametrize("change", [{"unit": "GFLOP/s"}, {"higher_is_better": False}])
def test_figures_of_different_metrics_are_neither_pooled_nor_compared(tmp_path, change):
    runs = [Simulation("benchmarks: [{mode: gemm}]", [node()]).store(tmp_path / n) for n in "ab"]
    stored = json.loads((runs[1] / "run.json").read_text())
    stored["workloads"]["gemm"]["metrics"][0] |= change
    (runs[1] / "run.json").write_text(json.dumps(stored))
    assert [one.trials for one in load_report(*runs).results] == [5, 5]
    assert (
        compare(load_report(*runs, keep_apart=True), fail_if_slower=0.05).gate.outcome == "failed"
    )


def test_exclude_matches_a_collectives_default_size():
    entry = "{model: all_reduce, device_count: [2, 4], exclude: [{message_size: 64MiB, device_count: 2}]}"
    assert [one.case.devices for one in planned(entry, node(gpus=4))] == [4]


def hardware_job(slow=None, **traits):
    """A trial takes 4 s to start, and 3 s more for NCCL. A counted step moves 10 GB/s."""

    def behave(one):
        measure, size = one.planned.measure, one.planned.size
        steps = 2 if measure.steps == "auto" else (measure.warmup + measure.steps) * size / 10e9
        seconds = 4 + (5 if measure.warmup == "auto" else 0) + steps
        speed = 17 if one.planned.gpus == [slow] else 50
        return "ok", speed, seconds + (3 if one.planned.workload.links == "nodes" else 0)

    return Simulation(shipped_jobs()["hardware"].read_text(), [node(gpus=8, **traits)], behave)


@pytest.mark.parametrize("traits", [H100, H100 | {"gpu": "NVIDIA L40S", "nvlinks": 0}])
def test_the_shipped_job_fits_five_minutes_and_reaches_every_gpu(traits):
    simulation = hardware_job(**traits)
    assert simulation.now < 290
    assert {one.status for one in simulation.report().results} == {"ok"}
    alone = [one.target for *_, one in simulation.spans if one.planned.case.mode == "gemm"]
    assert len(set(alone)) == 8
    assert {one.where for one in hardware_job(5, **traits).report().suspects} == {"a GPU 5"}


def test_what_shares_pcie_has_the_node_to_itself():
    spans = hardware_job(**H100 | {"gpu": "NVIDIA L40S", "nvlinks": 0}).spans
    for start, end, one in spans:
        if one.planned.case.mode.endswith("_transfer"):
            assert sum(a < end and start < b for a, b, _ in spans) == 1


def test_the_page_charts_bandwidth_by_size():
    page = render(hardware_job(**H100).report(), "html")
    assert ("All reduce, by size" in page, ">1Gi<" in page, "Peers" in page) == (True, True, True)
