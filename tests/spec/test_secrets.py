import json

import pytest
from support.simulated import Simulation, job, node

from orchestrator import InputError, load_job, load_report, render, resume
from orchestrator.spec.credentials import found_in_urls, is_credential
from orchestrator.spec.redaction import Redactor


@pytest.mark.parametrize(
    "name",
    [
        "HF_TOKEN",
        "GITHUB_TOKEN_RO",
        "WANDB_API_KEY",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_ACCESS_KEY_ID",
        "PGPASSWORD",
        "DB_PASS",
        "X_SECRETKEY",
        "X_AUTH_HEADER",
        "X_SECRET_URL",
        "X_CREDS",
        "X_JWT",
        "X_PW",
        "HF_TOKENS",
        "MYSQL_PWD",
        "client_secret",
        "apiKey",
        "use_auth_token",
        "OPENAI_KEY",
        "NGC_APIKEY",
        "token",
    ],
)
def test_names_that_mark_a_credential(name):
    assert is_credential(name, "abcdef-123456")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TOKENIZERS_PARALLELISM", "maybe"),
        ("HF_TOKEN_PATH", "/etc/token"),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"),
        ("MAX_TOKEN", "512"),
        ("MAX_TOKENS", "many"),
        ("pad_token", "<pad>"),
        ("SORT_KEY", "length"),
        ("output_key", "last_hidden_state"),
        ("NCCL_IB_PKEY", "0x7fff"),
        ("PWD", "/somewhere/else"),
    ],
)
def test_settings_that_only_sound_like_one_stay_in_the_record(name, value):
    assert not is_credential(name, value)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("https://ann:hunter2@example.org/a", ["hunter2"]),
        ("redis://:p@ss:w@example.org:6379", ["p@ss:w"]),
        ("s3://ann:a/b+c@bucket/key", ["a/b+c"]),
        ("https://ghp_abc@example.org", ["ghp_abc"]),
        ("http://a:one@example.org/,http://b:two@example.org", ["one", "two"]),
        ("https://example.org/w?rev=3&X-Amz-Signature=f00d&token=abc", ["f00d", "abc"]),
        ("https://example.org:8080/@scope/name", []),
        ("ssh://git@example.org", []),
        ("https://ann@example.org:hunter2@example.org/a", ["hunter2"]),
        ("https://ann:1234/abc@example.org", ["1234/abc"]),
        ("ann:hunter2@proxy:3128", ["hunter2"]),
        ("jdbc:sqlserver://db;user=ann;password=hunter2", ["hunter2"]),
        ("Server=db;User Id=ann;Pwd=hunter2;", ["hunter2"]),
        ("host=db password=hunter2", ["hunter2"]),
        ("image:1.0@sha256:0123abcd", []),
        ("max_split_size_mb=128 key=value", []),
    ],
)
def test_credentials_in_urls(text, found):
    assert found_in_urls(text) == found


def test_a_worker_gets_what_the_job_said_and_the_record_gets_none_of_it(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    loaded = job(
        """
        defaults: {env: {HF_TOKEN: [hf_first, hf_second], CACHE: /home/ann/hf, OTHER: /home/anna}}
        benchmarks:
          - {model: vgg11, exclude: [{env: {HF_TOKEN: hf_first}}], data: /home/ann/images}
          - {model: vgg13}
        """,
        "env.PROXY=http://ann:hunter2@proxy:3128",
    )
    stored = (
        loaded.resolved() + "".join(one.case.key() for one in loaded.cases) + repr(loaded.secrets)
    )
    assert not any(word in stored for word in ("hf_first", "hf_second", "hunter2", "/home/ann/"))
    assert loaded.data_folders == {"~/images": "/home/ann/images"}
    shared = {
        "CACHE": "/home/ann/hf",
        "OTHER": "/home/anna",
        "PROXY": "http://ann:hunter2@proxy:3128",
    }
    assert [loaded.secrets.reveal(one.case.env, {})["env"] for one in loaded.cases] == [
        shared | {"HF_TOKEN": token} for token in ("hf_second", "hf_first", "hf_second")
    ]


@pytest.mark.parametrize("given", ["hunter2", "https://ann:hunter2@example.org/w"])
def test_a_stored_job_takes_a_password_or_its_whole_url_from_the_environment(
    home, monkeypatch, given
):
    args = {"from": {"url": "https://ann:hunter2@example.org/w"}}
    (home / "job.yaml").write_text(
        job(json.dumps({"benchmarks": [{"model": "small.py:dense", "args": args}]})).resolved()
    )
    with pytest.raises(InputError, match="secret that is not set: ARGS_URL"):
        load_job("job.yaml").complete_secrets()
    monkeypatch.setenv("ARGS_URL", given)
    loaded = load_job("job.yaml")
    loaded.complete_secrets()
    assert loaded.secrets.reveal({}, loaded.cases[0].case.params)["args"] == args


def test_a_password_of_digits_and_a_key_that_gives_itself_away_are_hidden(home):
    args = "{password: 918273645546, key: sk-0123456789abcdefghijklmn, width: 918273645}"
    (wanted,) = job(f"benchmarks: [{{model: small.py:dense, args: {args}}}]").cases
    assert wanted.case.args == {
        "password": "<secret:ARGS_PASSWORD>",
        "key": "<secret:ARGS_KEY>",
        "width": 918273645,
    }


def test_a_secret_in_a_file_that_would_be_kept_is_refused(home, monkeypatch):
    monkeypatch.setenv("LICENCE", "0123456789abcdef")
    (home / "licence.txt").write_text("0123456789abcdef\n")
    loaded = job("secrets: LICENCE\nfiles: [licence.txt]\nbenchmarks: [{model: small.py:dense}]")
    with pytest.raises(InputError, match=r"licence\.txt holds the secret LICENCE"):
        loaded.complete_secrets()


def test_an_error_in_an_override_does_not_repeat_its_secret():
    with pytest.raises(InputError) as error:
        job("benchmarks: [{model: vgg11}]", "env.HF_TOKEN=[hf_abc")
    assert "hf_abc" not in str(error.value)


def test_output_is_redacted_however_a_secret_is_printed_or_cut(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://ann:hunter2@mirror.example.org")
    secret = 'sk-0123456789"abcdef/ghijklmnopq'
    redact = Redactor({"KEY": secret, "PIN": "427"})
    for printed in (secret, json.dumps(secret)[1:-1], secret[:20], secret[12:]):
        assert redact(f"[{printed}]") == "[<secret:KEY>]"
    assert redact("pin 427 of 14270") == "pin <secret:PIN> of 14270"
    assert redact("port: 'hunter2@mirror'") == "port: '<secret:UV_DEFAULT_INDEX>@mirror'"
    assert redact("ftp://bob:unknown@example.org /home/ann/x") == "ftp://bob:***@example.org ~/x"


def test_a_report_of_the_first_releases_folder_leaves_its_secrets_out(tmp_path):
    folder = Simulation("benchmarks: [{model: vgg11, env: {HF_TOKEN: abc}}]", [node()]).store(
        tmp_path / "run"
    )
    record = folder / "run.json"
    record.write_text(record.read_text().replace("<secret:HF_TOKEN>", "hf_stored"))
    report = load_report(folder)
    assert report.results[0].case.env == {"HF_TOKEN": "<secret:HF_TOKEN>"}
    assert "hf_stored" not in render(report, "json")
    (folder / "job.yaml").write_text("benchmarks: [{model: vgg11, env: {HF_TOKEN: hf_stored}}]")
    resume(folder)
    assert "hf_stored" not in (folder / "report.json").read_text()


def test_a_refused_setting_does_not_repeat_its_secret(home):
    (home / "job.yaml").write_text("benchmarks: [{model: vgg11}]")
    with pytest.raises(InputError) as refused:
        load_job("job.yaml", ["benchmarks.0.env.HF_TOKEN=hf_abcdefgh12345678"])
    assert "abcdefgh" not in str(refused.value)
