"""Which files come with a job, and which images a folder gives."""

import pytest

from orchestrator import InputError, load_job
from orchestrator.node.data_folders import DataFolder
from orchestrator.worker.failures import CaseError
from orchestrator.worker.image_folders import find_layout


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


NET = "from mxnet.gluon import nn\ndef head(): return nn.Dense(4)\n"
USES = "\ndef net(): return head()\n"


@pytest.mark.parametrize(
    ("files", "sent"),
    [
        (
            {"a/net.py": "from parts import head", "a/parts.py": NET, "a/__init__.py": "1/0"},
            ["net.py", "parts.py"],
        ),
        (
            {"a/net.py": "from utils.parts import head", "utils/parts.py": NET},
            ["a/net.py", "utils/parts.py"],
        ),
        ({"a/net.py": "from .parts import head", "a/parts.py": NET}, ["a/net.py", "a/parts.py"]),
        (
            {
                "src/p/a/net.py": "from ..parts import head",
                "src/p/parts.py": NET,
                "src/p/__init__.py": "",
                "src/p/a/__init__.py": "",
            },
            ["p/__init__.py", "p/a/__init__.py", "p/a/net.py", "p/parts.py"],
        ),
        (
            {"a/b/net.py": "from ..parts import head", "a/parts.py": NET},
            ["a/b/net.py", "a/parts.py"],
        ),
    ],
    ids=["beside it", "from the job's folder", "no __init__", "src layout", "two up"],
)
def test_a_model_brings_what_it_imports_and_nothing_else(home, mxnet, files, sent):
    main = next(iter(files))
    write(home, files | {main: files[main] + USES, "private.py": ""})
    (home / "job.yaml").write_text(f"benchmarks: [{{model: '{main}:net'}}]")
    (source,) = load_job("job.yaml").models.values()
    assert sorted(source.files) == sent
    copy = source.write(home / "copy")
    reply = mxnet.trial(
        model=f"{copy}:net", code=str(home / "copy" / source.digest[:12]), input="8"
    )
    assert reply["status"] == "ok", reply


def test_a_requirements_file_as_people_save_it_reads_like_a_list(home):
    text = "# tools\r\ntimm==1.0.9 \\\r\n  --hash=sha256:00  # vision\r\n\r\n-r more/extra.txt\r\n"
    (home / "requirements.txt").write_bytes(text.encode("utf-16"))
    write(home, {"more/extra.txt": "einops>=0.8"})
    jobs = ("requirements.txt", "[timm==1.0.9, einops>=0.8]")
    cases = []
    for requirements in jobs:
        (home / "job.yaml").write_text(
            f"benchmarks: [{{model: vgg11, requirements: {requirements}}}]"
        )
        (wanted,) = load_job("job.yaml").cases
        cases.append(wanted.case)
    assert cases[0] == cases[1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("model: vgg11, requirements: gone.txt", "gone.txt: No such file"),
        ("model: vgg11, requirements: [[a], [b]]", "does not sweep"),
        ("model: vgg11, requirements: ['-e .']", "a path on this machine"),
        ("model: vgg11, requirements: ['x @ https://me:pass1234@host/x.whl']", "holds a password"),
        ("model: vgg11, requirements: timm, python: python3", "contradicts python"),
        ("model: google/vit-base", "write hf:google/vit-base"),
        ("model: 'hf:a/b/c'", "Write hf:ORG/NAME"),
        ("model: 'hf:./gone'", "config.json"),
        ("model: 'hf:a/b', engine: mxnet", "use engine: torch"),
        ("model: vgg11, pretrained: true", "is for hf: models"),
        ("command: ls", "needs mode: command"),
        ("mode: command", "command: is missing"),
        ("mode: command, command: 'ls | wc'", "no shell reads it"),
        ("mode: command, command: 'ls 2>/dev/null'", "no shell reads it"),
        ("mode: command, command: python ../run.py", "above the job's folder"),
        (
            """mode: command, command: 'env bash -o pipefail -cx -- "ls {x}"', args: {x: 1}""",
            "as code",
        ),
        ("mode: command, command: 'A=1 ls'", "Set it under env"),
        ("mode: command, command: 'ls {x}'", "has {x}, which args lacks"),
        ("mode: command, command: ls, args: {x: [1, 2]}", "none here takes x"),
        (
            """mode: command, command: 'bash -ec "ls {x}"', args: {x: 1}""",
            "read a swept value as code",
        ),
        ("mode: command, command: ls, metrics: {a: {pattern: '\\d', unit: s}}", "needs one group"),
        ("mode: command, command: ls, metrics: {a: {pattern: (a)}}", "unit: is missing"),
        ("mode: command, command: ls, min_throughput: 3", "a lower wall_time is better"),
    ],
)
def test_a_bad_key_is_named(home, keys, message):
    (home / "job.yaml").write_text(f"benchmarks: [{{{keys}}}]")
    with pytest.raises(InputError) as raised:
        load_job("job.yaml")
    assert message in str(raised.value)
    assert "pass1234" not in str(raised.value)


@pytest.mark.parametrize(
    ("paths", "training", "validation", "note"),
    [
        ("set/Train/a/1.jpg set/Train/b/1.PNG set/valid/a/1.jpg", 2, 1, ""),
        (
            "seg_train/seg_train/a/1.jpg seg_train/seg_train/b/1.jpg seg_test/seg_test/b/1.jpg",
            2,
            1,
            "",
        ),
        (
            "images/a/1.webp images/b/x/y/1.tif meta/classes.txt",
            2,
            0,
            "1 .txt files; folders with no image (meta)",
        ),
        ("train/a/1.jpg val/a/1.jpg test/a/1.jpg test/a/2.jpg", 1, 1, "not used: 2 images in test"),
        ("train/a/1.jpg val/images/1.jpg test/a/1.jpg", 1, 1, "val has no class folders"),
        ("train/cat.0.jpg train/dog.0.jpg", 2, 0, "all have one label"),
        (
            "a/1.jpg a/._1.jpg __MACOSX/a/1.jpg b/1.jpg cover.jpg",
            2,
            0,
            "1 images in the top folder",
        ),
    ],
)
def test_image_folders(tmp_path, paths, training, validation, note):
    write(tmp_path, dict.fromkeys(paths.split(), ""))
    layout = find_layout(tmp_path)
    assert [sum(map(len, part.values())) for part in layout[:2]] == [training, validation]
    assert note in " ".join(layout.notes)
    assert bool(note) == bool(layout.notes)


def test_a_validation_class_that_training_lacks_is_refused(tmp_path):
    write(tmp_path, dict.fromkeys(["train/a/1.jpg", "val/a/1.jpg", "val/b/1.jpg"], ""))
    with pytest.raises(CaseError, match="the validation class b"):
        find_layout(tmp_path)


def test_an_input_may_be_one_value_in_each_sample(home):
    write(
        home, {"net.py": "", "job.yaml": "benchmarks: [{model: 'net.py:net', input: {user: []}}]"}
    )
    assert load_job("job.yaml").cases[0].case.input["user"]["shape"] == ""


@pytest.mark.parametrize("name", ["train", "bullet_train"])
def test_a_class_called_train_is_no_training_split(tmp_path, name):
    for label in ("apple", name, "whale"):
        (tmp_path / label).mkdir()
        (tmp_path / label / "0.png").touch()
    assert list(find_layout(tmp_path).training) == ["apple", name, "whale"]


def test_the_weights_in_a_models_folder_are_hashed(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    digests = set()
    for weights in ("one", "two"):
        (tmp_path / "model.safetensors").write_text(weights)
        digests.add(DataFolder(tmp_path).digest())
    assert len(digests - {None}) == 2
