"""Each tutorial is followed from top to bottom, with the files that it shows.

A run on GPUs is simulated from the tutorial's own job, and what the page shows must then be
what the commands print.
"""

import contextlib
import glob
import random
import re
import shlex
from unittest import mock

import pytest
from support.commands import ROOT, orchestrate
from support.delivery import deliver, h100_nodes, with_card
from support.manual import PAGES
from support.serving import simulated_timing
from support.simulated import Simulation, node, steady, with_power

from orchestrator import render, retest
from orchestrator.api.running import measure
from orchestrator.version import __version__

# Each card's compute capability, watts, and speed against the first.
CARDS = {"a100": ((8, 0), 400, 1), "h100": ((9, 0), 600, 2.5)}


def on_a_card(job, card):
    capability, watts, speed = CARDS[card]
    name, draw = f"Simulated {card.upper()}", random.Random(watts)

    def throughput(_, case):
        if case.mode == "training":
            return 2400 * speed**0.75 * case.batch_size / (case.batch_size + 20)
        return 18000 * speed * case.batch_size / (case.batch_size + 64)

    def serve(assignment):
        scale = draw.gauss(2.5 / speed, 0.01)
        return "ok", 1, 10, None, simulated_timing(assignment.planned.case, 4.95, 0.198, scale)

    behave = serve if "serving" in job else steady(throughput, 0.008, watts)
    machine = node(card, 8, gpu=name, compute_capability=capability, memory_mib=81920)
    return with_power(Simulation(job, [machine], behave, watts), {name: watts})


def simulated(home, words):
    """The output of a `submit`."""
    out = words[words.index("--out") + 1]
    if out in CARDS:
        run = on_a_card((home / words[1]).read_text(), out)
    else:
        settings = words[words.index("--set") + 1 :][:1] if "--set" in words else []
        slow = {("n02", 5): 0.95} if out == "delivery" else {}
        run = deliver(h100_nodes(4), lambda *card: slow.get(card[:2], 1), settings=settings)
        run.run = run.run.model_copy(update={"id": out, "version": __version__})
        run.trials = [trial.model_copy(update={"run": out}) for trial in run.trials]
    return orchestrate("report", run.store(home / out), "--format=text").stdout


def retested(words):
    """The real `retest`, on a simulated cluster whose slow card has been replaced."""
    repaired = deliver(with_card(h100_nodes(4), "n02", 5, uuid="GPU-new-5"))

    def hardware(job, planner, *_):
        return contextlib.nullcontext((planner(repaired.nodes), None))

    def simulate(run, schedule, provision, folder, watcher):
        everything = len(repaired.trials)
        repaired.take_trials(schedule)
        assert 0 < len(repaired.trials) < everything / 4
        for trial in repaired.trials:
            folder.append(trial.model_copy(update={"run": run.id}))
        return measure(run, schedule, provision, folder, watcher)

    with mock.patch.multiple("orchestrator.api.retest", hardware=hardware, measure=simulate):
        return render(retest(words[1], out=words[words.index("--out") + 1]).report, "text")


def follow(name, home, is_simulated):
    """Yields each output that the page shows, with what the command before it printed."""
    text, printed = PAGES[ROOT / "docs" / "tutorials" / f"{name}.md"], ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
        if named := re.match(r"# (\w+\.\w+)\n", block):
            (home / named[1]).write_text(block)
        elif language == "text":
            yield block, printed
        for _, *words in map(shlex.split, block.splitlines()) if language == "sh" else ():
            if is_simulated and words[0] in ("submit", "retest"):
                # Its options are parsed before --help is seen.
                assert orchestrate(*words, "--help").returncode == 0
                printed = simulated(home, words) if words[0] == "submit" else retested(words)
                continue
            quick = ["--set=measure.warmup=2", "--set=measure.steps=10"] * (words[0] == "submit")
            words = [path for word in words for path in glob.glob(word) or [word]]  # noqa: PTH207
            done = orchestrate(*words, *quick)
            assert done.returncode == ("--fail-if-slower" in words), done.stdout + done.stderr
            printed = done.stdout


@pytest.mark.parametrize("name", ["purchase", "delivery", "llm-serving"])
def test_on_simulated_gpus_it_prints_what_the_page_shows(name, home):
    outputs = list(follow(name, home, is_simulated=True))
    assert len(outputs) == (3 if name == "delivery" else 2)
    for shown, printed in outputs:
        lines = printed.splitlines()
        assert [line for line in shown.splitlines() if line not in (*lines, "…")] == [], printed


@pytest.mark.alone
@pytest.mark.parametrize("name", ["own-model", "regression"])
def test_for_real_it_prints_the_cases_that_the_page_shows(name, home, mxnet, torch):
    for shown, printed in follow(name, home, is_simulated=False):
        cases = re.findall(r"^\s*(\S+ (?:training|inference), .*?)(?:  |$)", shown, re.M)
        assert cases
        assert [case for case in cases if case not in printed] == [], printed
