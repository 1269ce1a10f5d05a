"""Run folders that come from someone else, and the files that `--output` must spare."""

import json
import os
import shutil
import subprocess

import pytest
from support.commands import COMMAND, RELEASED, orchestrate
from support.simulated import Simulation, node, steady

from orchestrator import InputError, compare, load_report, render, resume
from orchestrator.records.folder import RunFolder

JOB = "benchmarks: [{model: vgg11}]"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(RELEASED / "interrupted", tmp_path / "run")


@pytest.fixture
def victim(tmp_path):
    (tmp_path / "victim").write_text("precious, and with no end of line")
    yield tmp_path / "victim"
    assert (tmp_path / "victim").read_text() == "precious, and with no end of line"


def test_report_exits_as_the_run_did(tmp_path):
    codes = {
        name: orchestrate("report", RELEASED / name, "--format=text").returncode
        for name in ("simulated-gpus", "acceptance", "interrupted")
    }
    assert codes == {"simulated-gpus": 0, "acceptance": 1, "interrupted": 1}
    emptied = shutil.copytree(RELEASED / "engines", tmp_path / "emptied")
    (emptied / "trials.jsonl").write_text("")
    done = orchestrate("report", emptied, "--format=text")
    assert (done.returncode, "Nothing was measured." in done.stdout) == (1, True)
    assert orchestrate("compare", RELEASED / "engines", emptied).returncode == 1


@pytest.mark.parametrize("name", ["run.json", "trials.jsonl", "job.yaml", "models/*/delay.py"])
@pytest.mark.parametrize("what", ["link", "zeros", "fifo", "huge"])
def test_only_regular_files_of_bounded_size_are_read(run, victim, name, what):
    (path,) = run.glob(name)
    path.unlink()
    if what == "fifo":
        os.mkfifo(path)
    elif what == "huge":
        path.touch()
        os.truncate(path, 10**11)
    else:
        path.symlink_to(victim if what == "link" else "/dev/zero")
    for read in (resume, load_report) if name.endswith(("json", "jsonl")) else (resume,):
        with pytest.raises(InputError, match=r"is over the limit|is a link or a special file"):
            read(run)


def test_a_line_without_end_is_refused(run):
    os.truncate(run / "trials.jsonl", 10**9)
    with pytest.raises(
        InputError, match=r"trials\.jsonl:4 is damaged: it is over 20,000,000 bytes"
    ):
        load_report(run)


@pytest.mark.parametrize("name", ["logs", "traces", "models"])
def test_a_linked_subfolder_is_refused(run, tmp_path, name):
    shutil.rmtree(run / name, ignore_errors=True)
    (run / name).symlink_to(tmp_path)
    with pytest.raises(InputError, match="is a link or a file, not a folder"):
        resume(run)


def test_no_link_in_a_folder_is_written_through(tmp_path, victim):
    run = shutil.copytree(RELEASED / "profile", tmp_path / "run")
    for name in ("report.json", "report.html", ".report.json.partial", "report.md"):
        (run / name).unlink(missing_ok=True)
        (run / name).symlink_to(victim)
    assert resume(run).report.succeeded
    assert orchestrate("report", run, "--output", run / "report.md").returncode == 0
    assert (run / "report.md").read_text().startswith("# profile")


def test_a_case_cannot_name_a_file_outside_the_folder(run):
    case = json.loads((run / "run.json").read_text())["cases"][0]["id"]
    (run / "run.json").write_text((run / "run.json").read_text().replace(case, "../../x"))
    with pytest.raises(InputError, match=r"id: String should match"):
        resume(run)


def numbers(tree, path=()):
    if isinstance(tree, dict | list):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree[:2]):
            yield from numbers(value, (*path, key))
    elif isinstance(tree, int | float) and not isinstance(tree, bool):
        yield path


@pytest.mark.parametrize("name", ["simulated-gpus", "epochs"])
@pytest.mark.parametrize("file", ["run.json", "trials.jsonl"])
def test_no_number_in_a_folder_gives_a_traceback(tmp_path, name, file):
    run = shutil.copytree(RELEASED / name, tmp_path / "run")
    text = (run / file).read_text()
    first, *rest = [text] if file == "run.json" else text.splitlines()
    paths, refused = list(numbers(json.loads(first))), 0
    for path in paths:
        for extreme in (10**400, 1.7e308, 10**17, -1, 0, 1e-300):
            tree = parent = json.loads(first)
            for key in path[:-1]:
                parent = parent[key]
            parent[path[-1]] = extreme
            (run / file).write_text("\n".join([json.dumps(tree), *rest, ""]))
            try:
                report = load_report(run, RELEASED / name, keep_apart=True)
            except InputError:
                refused += 1
            else:
                assert render(report, "markdown", compare(report, fail_if_slower=0.05))
    assert refused >= len(paths)


def stored(path, speed, run_id):
    simulation = Simulation(JOB, [node()], steady(lambda *_: speed))
    simulation.run = simulation.run.model_copy(update={"id": run_id})
    simulation.trials = [one.model_copy(update={"run": run_id}) for one in simulation.trials]
    return simulation.store(path) / "trials.jsonl"


def test_another_runs_lines_are_refused(tmp_path):
    own, other = stored(tmp_path / "a", 100, "a"), stored(tmp_path / "b", 200, "b")
    own.write_text(other.read_text())
    with pytest.raises(InputError, match=r"trials\.jsonl:1 is from another run"):
        load_report(own.parent)


def test_in_the_first_releases_folders_lines_that_contradict_each_other_are_refused(tmp_path):
    own, other = stored(tmp_path / "a", 100, None), stored(tmp_path / "b", 200, None)
    own.write_text(2 * own.read_text())
    assert load_report(own.parent).results[0].trials == 5
    own.write_text(other.read_text() + own.read_text())
    with pytest.raises(InputError, match=r"trials\.jsonl:1 and line 6 give one trial different"):
        load_report(own.parent)


def test_of_a_partial_copy_and_its_finished_run_the_finished_one_counts(tmp_path):
    whole = stored(tmp_path / "whole", 100, "a")
    partial = shutil.copytree(whole.parent, tmp_path / "partial") / "trials.jsonl"
    lines = whole.read_text().splitlines(keepends=True)
    partial.write_text("".join(lines[:2]))
    for order in ((partial.parent, whole.parent), (whole.parent, partial.parent)):
        report = load_report(*order)
        assert (report.results[0].trials, report.succeeded) == (5, True)
    partial.write_text(lines[0].replace('"wall_seconds":10', '"wall_seconds":11'))
    with pytest.raises(InputError, match="have gone separate ways"):
        load_report(partial.parent, whole.parent)


@pytest.mark.parametrize(
    "output",
    [
        "prices.csv",
        "quotes.csv",
        "link.html",
        "job.yaml",
        "job.json",
        "run/trials.jsonl",
        "run/logs/x.html",
    ],
)
def test_output_spares_the_users_files(run, tmp_path, output):
    files = {
        "prices.csv": "name,price\nEPYC,1000\n",
        "quotes.csv": "name,price\nA100,9000\n",
        "job.yaml": JOB,
        "job.json": '{"benchmarks": []}',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.html").symlink_to("prices.csv")
    done = orchestrate(
        "report", "run", "--prices=prices.csv", "--format=html", "--output", output, cwd=tmp_path
    )
    assert (done.returncode, done.stderr.endswith("Choose another --output.\n")) == (2, True)
    assert {name: (tmp_path / name).read_text() for name in files} == files


def test_a_report_is_replaced_whole_or_not_at_all_and_stays_private(tmp_path):
    output = tmp_path / "report.json"
    output.write_text("the old report")
    output.chmod(0o600)
    command = ["report", RELEASED / "engines", "--output", output]
    full = orchestrate(*command, prefix=["sh", "-c", 'ulimit -f 2 && exec "$@"', "sh"])
    assert (full.returncode, output.read_text(), list(tmp_path.iterdir())) == (
        2,
        "the old report",
        [output],
    )
    assert orchestrate(*command).returncode == 0
    assert (json.loads(output.read_text())["name"], output.stat().st_mode & 0o777) == (
        "engines",
        0o600,
    )


def test_the_report_of_a_private_run_is_private(run, tmp_path):
    (run / "run.json").chmod(0o600)
    orchestrate("report", run, "--output", tmp_path / "new.md")
    assert (tmp_path / "new.md").stat().st_mode & 0o777 == 0o600


def test_output_may_be_a_stream_and_a_full_or_closed_one_is_told_apart():
    command = [*COMMAND, "report", RELEASED / "engines", "--format=json"]
    assert json.loads(subprocess.check_output([*command, "--output=/dev/stdout"]))["results"]
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n"), "No space" in done.stderr) == (1, 1, True)
    for redirect, code in ((">/dev/full", 1), (">&-", 0)):
        shell = ["sh", "-c", f'exec "$@" {redirect}', "sh"]
        assert (
            orchestrate("report", RELEASED / "epochs", "--format=text", prefix=shell).returncode
            == code
        )
    with subprocess.Popen(command, stdout=subprocess.PIPE) as closed:
        closed.stdout.close()
    assert closed.returncode == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: json.dumps({k: v for k, v in json.loads(text).items() if k != "workloads"}),
        lambda text: text.replace('"args":{}', '"args":{"a":' + "[" * 300 + "]" * 300 + "}"),
        lambda text: text.replace('"args":{}', '"args":' + "[" * 100_000),
        lambda text: text.replace('"gpus":null', '"gpus":[]'),
        lambda text: text.replace('"name":"job"', '"name":"\\ud800"'),
    ],
)
def test_a_damaged_plan_is_named_and_the_trials_are_not_blamed(tmp_path, damage):
    path = Simulation("benchmarks: [{model: vgg11}]", [node()]).store(tmp_path / "run") / "run.json"
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=r"run\.json is damaged"):
        load_report(path.parent)


def test_a_case_that_lacks_its_optional_fields_has_their_defaults(tmp_path):
    folder = Simulation("benchmarks: [{model: vgg11}]", [node()]).store(tmp_path / "run")
    whole, stored = (
        render(load_report(folder), "json"),
        json.loads((folder / "run.json").read_text()),
    )
    for key in ("node", "weight", "required", "chosen", "is_spare", "workload_name"):
        del stored["cases"][0][key]
    (folder / "run.json").write_text(json.dumps(stored, indent=4, sort_keys=True))
    assert render(load_report(folder), "json") == whole

    del stored["cases"][0]["status"]
    (folder / "run.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match=r"run\.json is damaged: cases\.0\.status"):
        load_report(folder)


def test_a_trials_log_replaces_a_link_and_does_not_follow_it(tmp_path):
    folder, other = RunFolder(tmp_path), tmp_path / "other"
    other.write_text("kept")
    assert (tmp_path / folder.write_log("a-1", "first")).read_text() == "first"
    (tmp_path / "logs" / "b-1.log").symlink_to(other)
    for name in ("a-1", "b-1", "c-1"):
        assert (tmp_path / folder.write_log(name, "second")).read_text() == "second"
    assert other.read_text() == "kept"


@pytest.mark.parametrize("name", ["r.csv", "r.json", "r.md", "r.txt"])
def test_a_report_replaces_the_one_before_it(tmp_path, name):
    folder = Simulation(JOB, [node()]).store(tmp_path / "run")
    for _ in range(2):
        done = orchestrate("report", folder, "--output", tmp_path / name)
        assert done.returncode == 0, done.stderr


def test_a_timing_with_no_setup_is_damage(tmp_path):
    simulation = Simulation(JOB, [node()])
    simulation.trials[0] = simulation.trials[0].model_copy(update={"status": "lost", "setup": None})
    with pytest.raises(InputError, match=r"trials\.jsonl:1 is damaged: it has no setup"):
        load_report(simulation.store(tmp_path / "run"))
