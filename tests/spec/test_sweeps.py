import jsonschema
import pytest
import yaml
from support.simulated import job

from orchestrator import InputError
from orchestrator.api.examples import job_schema, shipped_jobs
from orchestrator.spec.flags import job_from_flags

SWEEP = """
defaults: {mode: [inference, training], global_batch_size: 64, env: {A: 1, B: 1}}
benchmarks:
  - model: [vgg11, vgg13]
    batch_size: [1, 2]
    exclude: [{model: vgg13, mode: training}, {batch_size: 2, mode: [training]}]
  - model: alexnet
    env: {B: [2, 3]}
    measure: {repeats: 7}
measure: {repeats: 3, steps: 9}
"""


def test_lists_are_axes_and_entries_override_defaults():
    cases = job(SWEEP).cases
    assert sorted((c.model, c.mode, c.batch_size, c.global_batch_size) for c, *_ in cases[:5]) == [
        ("vgg11", "inference", 1, None),
        ("vgg11", "inference", 2, None),
        ("vgg11", "training", 1, None),
        ("vgg13", "inference", 1, None),
        ("vgg13", "inference", 2, None),
    ]
    assert [case.env for case, *_ in cases[5:]] == [{"A": "1", "B": b} for b in "2323"]
    assert {(measure.repeats, measure.steps) for _, measure, *_ in cases[5:]} == {(7, 9)}


def test_set_overrides_every_entry_and_clears_the_other_batch_key():
    cases = job(SWEEP, "batch_size=[4]", "mode=inference", "measure.repeats=1", "env.B=9").cases
    assert len(cases) == 3
    for case, measure, *_ in cases:
        assert (case.batch_size, case.global_batch_size, measure.repeats) == (4, None, 1)
        assert case.env == {"A": "1", "B": "9"}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("batchsize=2", "--set batchsize=2: batchsize: unknown key. Did you mean batch_size?"),
        ("measure.repeat=2", "Did you mean repeats?"),
        ("repeats=2", "Write measure.repeats=2"),
        ("batch_size", "write KEY=VALUE"),
        ("batch_size=[1", "--set batch_size=[1: not valid YAML"),
    ],
)
def test_a_bad_override_is_named(setting, message):
    with pytest.raises(InputError) as raised:
        job(SWEEP, setting)
    assert message in str(raised.value)


def test_the_scripts_flags_have_the_scripts_defaults():
    cases = job_from_flags("all", 0, 10, "", "inference", ()).cases
    assert len(cases) == 34 * 5
    assert {case.global_batch_size for case, *_ in cases} == {1, 32, 64, 128, 256}
    assert {(c.device, c.api, c.dtype, m.warmup, m.steps, m.sync) for c, m, *_ in cases} == {
        ("cpu", "module", "tf32", 10, 10, "step")
    }


def test_the_scripts_gpus_are_used_together():
    loaded = job_from_flags("vgg11", 64, 5, "2,3", "all", ())
    assert loaded.spec.only.gpus == ["2", "3"]
    assert [(c.mode, c.device_count) for c, *_ in loaded.cases] == [
        ("inference", 2),
        ("training", 2),
    ]


def test_the_schema_accepts_the_shipped_jobs_and_rejects_a_typo():
    validator = jsonschema.Draft202012Validator(job_schema())
    for text in (SWEEP, *(path.read_text() for path in shipped_jobs().values())):
        validator.validate(yaml.safe_load(text))
    for entry in ({"batchsize": 1}, {"mode": "trian"}, {"dtype": ["float32", "float4"]}):
        assert not validator.is_valid({"benchmarks": [{"model": "vgg11", **entry}]})
