import pytest
from support.simulated import node, plan

from orchestrator import InputError


def entry(text, top=""):
    return f"{top}\nbenchmarks: [{{model: vgg11, {text}}}]"


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ("static_alloc: false, static_shape: true", "static_shape needs static_alloc"),
        ("device: cpu, dtype: float16", "no float16 arithmetic on the CPU"),
        ("device_count: 8", "needs 8 GPUs and a node has at most 4"),
        ("device_count: 2, global_batch_size: 1", "smaller than the device count"),
        ("dtype: amp, api: module", "Gluon only"),
        ("device: cpu, mode: training, device_count: 2, kvstore: nccl", "needs GPUs"),
    ],
)
def test_a_combination_that_cannot_exist_is_skipped_with_its_reason(keys, reason):
    (case,) = plan(entry(keys), node(gpus=4)).cases
    assert case.status == "skipped"
    assert reason in case.reason


def test_keys_with_no_effect_do_not_multiply_the_sweep():
    keys = "kvstore: [local, device], api: module, static_alloc: [true, false], momentum: [0, 0.9]"
    assert len(plan(entry(keys), node()).cases) == 1


def test_auto_and_all_follow_the_hardware():
    text = entry("mode: training, device_count: all, batch_size: 8")
    (on_gpus,), (on_cpu,) = (plan(text, node(gpus=count)).cases for count in (4, 0))
    case = on_gpus.case
    assert (case.device, case.device_count, case.global_batch_size) == ("gpu", 4, 32)
    assert case.kvstore == "device"
    assert (on_cpu.case.device, on_cpu.case.device_count) == ("cpu", 1)


def test_a_broken_driver_does_not_turn_a_sweep_into_a_cpu_one():
    broken = node().model_copy(update={"gpu_problem": "the NVIDIA driver does not answer"})
    (case,) = plan(entry("device: auto"), broken).cases
    assert (case.status, case.reason) == ("skipped", "a: the NVIDIA driver does not answer")


def test_cards_with_one_name_and_different_power_limits_are_not_pooled():
    nodes = [node("a", 2), node("b", 2), node("c", 2, power_limit_w=250)]
    found = plan(entry("device: gpu"), *nodes)
    assert {case.hardware: len(found.pools[case.id].targets()) for case in found.cases} == {
        "Simulated A [300 W]": 4,
        "Simulated A [250 W]": 2,
    }


@pytest.mark.parametrize(
    ("placement", "count"), [("each_kind", 1), ("each_node", 2), ("each_device", 8)]
)
def test_placement_sets_what_a_result_is_about(placement, count):
    text = entry("device: gpu", f"placement: {placement}")
    assert len(plan(text, node("a", 4), node("b", 4)).cases) == count


def test_each_gpu_gets_cores_of_its_own_near_it():
    machine = node(gpus=2, cores=8)
    near = ([4, 5, 6, 7], [0, 1, 2, 3])
    gpus = [gpu.model_copy(update={"near_cpus": near[gpu.index]}) for gpu in machine.gpus]
    allocations = plan(
        entry("device: gpu"), machine.model_copy(update={"gpus": gpus})
    ).allocations()
    assert {allocation.gpus: allocation.cpus for allocation in allocations} == {
        ("GPU-a-0",): (4, 5, 6, 7),
        ("GPU-a-1",): (0, 1, 2, 3),
    }


def test_a_job_may_keep_to_some_gpus():
    allocations = plan(entry("device_count: 2", "only: {gpus: [1, 3]}"), node(gpus=4)).allocations()
    assert [allocation.gpus for allocation in allocations] == [("GPU-a-1", "GPU-a-3")]
    with pytest.raises(InputError, match=r"no node has a GPU 7\. Choose from 0, 1"):
        plan(entry("device: gpu", "only: {gpus: [7]}"), node(gpus=2))


def test_cards_in_slots_of_different_widths_still_work_together():
    machine = node(gpus=4)
    gpus = [gpu.model_copy(update={"pcie_width": 16 >> gpu.index % 2}) for gpu in machine.gpus]
    cases = plan(entry("device_count: [1, all]"), machine.model_copy(update={"gpus": gpus})).cases
    assert [(one.hardware, one.case.device_count, one.status) for one in cases] == [
        ("Simulated A [PCIe ? x16]", 1, "planned"),
        ("Simulated A [PCIe ? x8]", 1, "planned"),
        ("Simulated A [PCIe ? x16 / PCIe ? x8]", 4, "planned"),
    ]


def test_node_isolation_keeps_other_runs_off_the_whole_node():
    (allocation,) = plan(
        entry("device: gpu", "only: {gpus: 0}"), node(gpus=2, cores=4)
    ).allocations("node")
    assert (len(allocation.gpus), allocation.cpus) == (2, (0, 1, 2, 3))


def test_a_job_may_keep_to_nodes_by_name_or_label():
    nodes = [
        node(name).model_copy(update={"labels": {"rack": name[-1]}}) for name in ("a1", "a2", "b1")
    ]
    assert [
        one.name for one in plan(entry("", "only: {nodes: a*, labels: {rack: 1}}"), *nodes).nodes
    ] == ["a1"]
    with pytest.raises(InputError, match="no node is named c"):
        plan(entry("", "only: {nodes: [a1, c]}"), *nodes)
