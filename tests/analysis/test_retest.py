"""What a retest takes again, and what it remembers."""

from collections import Counter
from dataclasses import replace

from support.delivery import deliver, with_card
from support.faults import (
    NODES,
    QUICK,
    between,
    only,
    wrong_under_load,
)
from support.simulated import Simulation, node

from orchestrator.api.running import _announce
from orchestrator.planning.after_repair import plan_after_repair, repairs
from orchestrator.planning.plan import make_plan
from orchestrator.report.progress import PlainProgress


def test_a_retest_takes_a_new_cards_own_work_and_what_it_shares_in():
    run = deliver(NODES, only(0.9), between(0.3, lambda names: "n06" in names), settings=QUICK)
    repaired = with_card(NODES, "n03", 5, uuid="GPU-new-5")
    plan, kept = plan_after_repair(run.run, run.job, run.report().acceptance.faults, repaired)
    again = Counter(next(iter(case.entries)) for case in plan.regular if case.id not in kept)
    own = {"arithmetic": 2, "memory speed": 1, "memory patterns": 1, "host link": 1}
    assert again.pop("between nodes") in (6, 8), "two sizes for two partners each"
    assert again == own | {"long load": 1, "GPU pairs": 7, "inside nodes": 2}
    assert [case.limit for case in plan.cases] == [case.limit for case in run.run.cases]


def test_a_retest_takes_a_node_whose_driver_has_changed():
    run = deliver(NODES[:2], settings=QUICK)
    now = [NODES[0], NODES[1].model_copy(update={"driver": "600.1"})]
    plan, kept = plan_after_repair(run.run, run.job, [], now)
    assert {case.node for case in plan.cases if case.id in kept} == {"n00"}


def test_wrong_bits_follow_their_card_to_another_slot():
    run = deliver(NODES, amend=wrong_under_load, settings=QUICK)
    faults = run.report().acceptance.faults
    swapped = with_card(with_card(NODES, "n03", 5, uuid="GPU-n03-4"), "n03", 4, uuid="GPU-n03-5")
    for now, left in ((swapped, ["n03 GPU 4"]), (with_card(NODES, "n03", 5, uuid="GPU-new"), [])):
        again = deliver(NODES, settings=QUICK)
        again.run = again.run.model_copy(update={"repairs": repairs(run.run, faults, now)})
        assert [str(fault.part) for fault in again.report().acceptance.faults] == left


def test_taking_a_bad_card_out_is_no_repair():
    run = Simulation("expect: {}\nbenchmarks: [{mode: gemm}]", [node("a", 2)]).run
    for _ in range(2):
        run = run.model_copy(
            update={"repairs": repairs(run, [], [node("a", 1)]), "nodes": [node("a", 1)]}
        )
        assert [one.text for one in run.repairs] == ["a has 1 GPU, expected 2"]


def test_each_pair_keeps_the_limit_that_a_reference_gave_it():
    run = Simulation("expect: {}\nbenchmarks: [{mode: peer_transfer}]", [node("a", 3)])
    run.run.cases[:] = [replace(case, limit=10 + n) for n, case in enumerate(run.run.cases)]
    plan, _ = plan_after_repair(run.run, run.job, [], [node("new", 3)])
    assert [case.limit for case in plan.cases] == [10, 11, 12]


def test_a_retest_keeps_no_trial_of_another_build():
    run = deliver(NODES[:2], settings=QUICK)
    cases = [replace(case, build="torch-cu12") for case in run.run.cases]
    before = run.run.model_copy(update={"cases": cases})
    assert plan_after_repair(before, run.job, [], NODES[:2])[1] == set()


def test_progress_can_name_the_spare_pairs_that_a_bad_link_opens(capsys):
    run = deliver(NODES, link=between(0.3, lambda names: "n06" in names), settings=QUICK)
    spares = {case.id for case in run.run.cases if case.is_spare}
    assert spares & {trial.case_id for trial in run.trials}
    watcher = PlainProgress()
    _announce(make_plan(run.job, NODES), watcher)
    for trial in run.trials:
        watcher.finished(trial)
    assert f"Measuring {len(run.run.cases) - len(spares):,} cases" in capsys.readouterr().err
