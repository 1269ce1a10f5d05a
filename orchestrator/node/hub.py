"""Brings a Hugging Face model's files to this node, since a trial has no network."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.errors import OrchestrateError
from orchestrator.node.cache import link_or_copy
from orchestrator.node.data_folders import DataFolder
from orchestrator.node.relay import Say
from orchestrator.node.supplies import online_or_supplied
from orchestrator.records.run import HubModel
from orchestrator.spec.redaction import Redactor
from orchestrator.spec.sources import Source

_CONFIGS = ["config.json", "generation_config.json"]
_TOKENIZER = ["tokenizer*", "vocab.*", "merges.txt", "*tokens*.json", "chat_template*", "*.model"]
# The better format first.
_WEIGHTS = (
    ["model.safetensors", "model-*.safetensors", "model.safetensors.index.json"],
    ["pytorch_model.bin", "pytorch_model-*.bin", "pytorch_model.bin.index.json"],
)
_WEIGHT_FILE = re.compile(r".*\.(safetensors|bin|json)")
_EXPERT_COUNT = re.compile(r"(\w+_)?(num|n)_(local_|routed_)?experts")


class Snapshot(NamedTuple):
    # None where the files that came with the job are all that it needs.
    folder: Path | None
    # What a container must have for the folder's links to work.
    mount: Path | None
    # A commit, or for a folder a hash of its files.
    revision: str
    is_pretrained: bool


@dataclass(frozen=True)
class HubFiles:
    """A model's files, as a supply. They are in a folder that is named after their commit."""

    model: HubModel
    token: str | None = field(repr=False)
    is_pinned = False

    @property
    def title(self) -> str:
        return self.model.name

    @property
    def place(self) -> str:
        asked = self.model.model_dump_json(exclude={"revision"})
        return f"models/{hashlib.sha256(asked.encode()).hexdigest()[:12]}"

    def fetch(self, folder: Path, say: Say) -> None:
        snapshot = _from_hub(self.model, self.token, say)
        assert snapshot.folder
        patterns = _small_files(self.model)
        if snapshot.is_pretrained:
            patterns += next(names for names in _WEIGHTS if _has_weights(snapshot.folder, [names]))
        (folder / snapshot.revision).mkdir(parents=True)
        for path in {path for name in patterns for path in snapshot.folder.glob(name)}:
            link_or_copy(path, folder / snapshot.revision / path.name)


def fetch(model: HubModel, source: Source | None, token: str | None, say: Say) -> Snapshot:
    """`source` has a local folder's config and code."""
    if source and model.folder:
        return _from_folder(model, source, Path(model.folder))
    return online_or_supplied(
        HubFiles(model, token), lambda: _from_hub(model, token, say), _supplied
    )


def _supplied(home: Path) -> Snapshot:
    folder = next(home.iterdir())
    return Snapshot(folder, folder, folder.name, _has_weights(folder))


def _small_files(model: HubModel) -> list[str]:
    code = ["*.py"] if model.has_remote_code else []
    return [*_CONFIGS, *code, *(_TOKENIZER if model.is_served else ())]


def _from_hub(model: HubModel, token: str | None, say: Say) -> Snapshot:
    folder = _download(model, model.revision, _small_files(model), token)
    if not (folder / "config.json").is_file():
        raise OrchestrateError(f"{model.name} has no config.json, so transformers cannot build it.")
    is_pretrained = _wants_weights(model, (folder / "config.json").read_bytes())
    if is_pretrained and not _has_weights(folder):
        say(f"Downloading the weights of {model.name}.")
    for weights in _WEIGHTS if is_pretrained else ():
        if _has_weights(_download(model, folder.name, weights, token)):
            break
    if is_pretrained and not _has_weights(folder):
        raise OrchestrateError(f"No weights of {model.name} could be had. Set pretrained: false.")
    return Snapshot(folder, folder.parents[1], folder.name, is_pretrained)


def _from_folder(model: HubModel, source: Source, folder: Path) -> Snapshot:
    if not _wants_weights(model, source.files[source.main]):
        has_tokenizer = model.is_served and any(folder.glob("tokenizer*"))
        place, mount = (folder.resolve(), _mount_of(folder)) if has_tokenizer else (None, None)
        return Snapshot(place, mount, source.digest[:40], is_pretrained=False)
    if not _has_weights(folder):
        raise OrchestrateError(
            f"{model.name} needs its weights in {folder} on each node, and they are not here. "
            "Copy the folder, or set pretrained: false."
        )
    digest = DataFolder(folder, _WEIGHT_FILE, depth=0).digest() or ""
    return Snapshot(folder.resolve(), _mount_of(folder), digest[:40], is_pretrained=True)


def _mount_of(folder: Path) -> Path:
    """A folder in the hub's cache has links to the files two levels up."""
    is_cached = folder.resolve().parent.name == "snapshots"
    return folder.resolve().parents[1] if is_cached else folder.resolve()


def _wants_weights(model: HubModel, config: bytes) -> bool:
    """Random weights would send a mixture of experts' tokens to other experts than real ones."""

    def has_experts(keys: Any) -> bool:
        return isinstance(keys, dict) and any(
            has_experts(value)
            or (_EXPERT_COUNT.fullmatch(key) and isinstance(value, int) and value > 1)
            for key, value in keys.items()
        )

    try:
        keys = json.loads(config)
    except ValueError as error:
        raise OrchestrateError(f"The config.json of {model.name} is damaged: {error}.") from None
    if model.is_served and model.is_pretrained is False and has_experts(keys):
        raise OrchestrateError(
            f"{model.name} is a mixture of experts, which dummy weights would unbalance. "
            "Remove pretrained: false."
        )
    return has_experts(keys) if model.is_pretrained is None else model.is_pretrained


def _has_weights(folder: Path, formats: Sequence[list[str]] = _WEIGHTS) -> bool:
    return any(any(folder.glob(pattern)) for patterns in formats for pattern in patterns[:2])


def _download(model: HubModel, revision: str | None, files: list[str], token: str | None) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import errors, snapshot_download  # it reads those as it loads

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    repository, _, asked = model.name.removeprefix("hf:").partition("@")
    try:
        return Path(
            snapshot_download(
                repository, revision=revision or asked or None, allow_patterns=files, token=token
            )
        )
    except errors.GatedRepoError:
        cause = "is gated. Accept its terms on its page, and add secrets: [HF_TOKEN] to the job."
    except errors.RevisionNotFoundError:
        cause = f"has no revision {revision or asked}. Check what follows the @."
    except (OSError, errors.HfHubHTTPError) as error:
        cause = _why_not_fetched(error, token)
    raise OrchestrateError(f"{model.name} {cause}")


def _why_not_fetched(error: Exception, token: str | None) -> str:
    answers = (getattr(cause, "response", None) for cause in (error, error.__cause__))
    if any(answer is not None and answer.status_code in (401, 403, 404) for answer in answers):
        return (
            "was not found on the hub. Check the id. If it is private, add secrets: [HF_TOKEN]. "
            "A folder is written hf:./folder."
        )
    redact = Redactor({"HF_TOKEN": token} if token else {})
    said = redact(str(error.__cause__ or error)).strip().partition("\n")[0][:200]
    return (
        f"could not be fetched, and is not in this node's cache ({said}). With no network, "
        "use orchestrate bundle, or set HF_ENDPOINT to a mirror."
    )
