"""The docs' examples run, and their tables are complete."""

import re
import shutil
import subprocess
import sys

import pytest
from support.commands import ROOT
from support.manual import PAGES, blocks

from orchestrator import load_job
from orchestrator.spec.demand import Demand
from orchestrator.spec.expect import Expect
from orchestrator.spec.job import Entry, Job, Measure, Only
from orchestrator.spec.price import Price
from orchestrator.workloads.command import Reading


@pytest.mark.parametrize(
    "job", [b for text in PAGES.values() for b in blocks(text, "yaml") if "benchmarks" in b]
)
def test_every_job_is_valid(home, job):
    (home / "net.py").write_text("")
    (home / "job.yaml").write_text(job)
    assert load_job("job.yaml").cases


@pytest.mark.parametrize(
    ("page", "models"),
    [
        ("jobs", (Job, Entry, Measure, Only)),
        ("buying", (Price, Demand)),
        ("acceptance", (Expect,)),
        ("commands", (Reading,)),
    ],
)
def test_every_key_is_described(page, models):
    text = PAGES[ROOT / "docs" / f"{page}.md"]
    assert [key for model in models for key in model.model_fields if f"`{key}`" not in text] == []


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\(([\w./]*)(?:#([\w-]+))?\)", text):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            titles = re.findall(r"^#+ (.+)", PAGES.get(target, ""), re.M)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles
            ]


def test_the_python_example(mxnet, home):
    (example,) = blocks(PAGES[ROOT / "docs" / "python.md"], "python")
    shutil.copytree(ROOT / "jobs", home / "jobs")
    quick = example.replace(
        '"batch_size=2"', '"batch_size=1", "input=3x32x32", "measure.steps=2", "measure.warmup=1"'
    )
    done = subprocess.run([sys.executable, "-c", quick], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"^resnet18_v1 training \d", done.stdout, re.M)
    assert "## Throughput" in done.stdout
