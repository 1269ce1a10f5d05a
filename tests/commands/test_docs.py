"""The docs' examples run, and their tables are complete."""

import re
import runpy
import shutil
import subprocess
import sys

import pytest
from support.commands import ROOT
from support.manual import PAGES, blocks

from orchestrator import load_job
from orchestrator.workloads import WORKLOADS


@pytest.mark.parametrize(
    "job", [b for text in PAGES.values() for b in blocks(text, "yaml") if "benchmarks" in b]
)
def test_every_job_is_valid(home, job):
    (home / "net.py").write_text("")
    (home / "job.yaml").write_text(job)
    assert load_job("job.yaml").cases


def test_the_reference_is_that_of_the_models():
    pages = runpy.run_path(ROOT / "docs" / "generate.py")["pages"]()
    assert all(PAGES[path] == text for path, text in pages.items()), "run python docs/generate.py"
    keys = PAGES[ROOT / "docs" / "reference" / "keys.md"]
    assert re.findall(r"^\| (`\w+`) \|[^|]*\|(?:  \||  One of)", keys, re.M) == [], "no meaning"


@pytest.mark.parametrize("mode", WORKLOADS)
def test_each_workload_has_a_page_with_what_is_timed_and_its_metrics(mode):
    folder = ROOT / "docs" / "workloads"
    (name,) = re.findall(rf"^\| \[.*`{mode}`.*\]\((\w+\.md)\)", PAGES[folder / "README.md"], re.M)
    page = PAGES[folder / name]
    assert "not timed" in page.lower()
    assert [m.name for m in WORKLOADS[mode].metrics if f"`{m.name}`" not in page] == []


def test_troubleshooting_quotes_messages_that_exist():
    files = (path for ending in ("py", "html") for path in ROOT.glob(f"orchestrator/**/*.{ending}"))
    source = re.sub(r'"\s+f?"', "", "".join(path.read_text() for path in files))
    quoted = re.findall(r"^\| `(.+?)` \|", PAGES[ROOT / "docs" / "troubleshooting.md"], re.M)
    assert len(quoted) > 20
    assert [message for message in quoted if message not in source] == []


def test_every_link_leads_somewhere():
    for page, text in (
        PAGES | {ROOT / "CHANGELOG.md": (ROOT / "CHANGELOG.md").read_text()}
    ).items():
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), (page, file)
            titles = re.findall(r"^#+ (.+)", PAGES.get(target, ""), re.M)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles
            ], (page, anchor)


@pytest.mark.slow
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
