"""Names, finds and pulls images."""

import hashlib
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker

from orchestrator.errors import OrchestrateError
from orchestrator.node.containers import engine
from orchestrator.node.environments import Environment
from orchestrator.node.relay import Say
from orchestrator.node.supplies import is_offline, online_or_supplied
from orchestrator.shipped import shipped

RECIPE, BASE, BASE_DIGEST, RDMA = (
    f"orchestrate.{key}" for key in ("recipe", "base", "base-digest", "rdma")
)
PROGRESS_SECONDS = 3.0


def repository(name: str) -> str:
    return f"{os.environ.get('ORCHESTRATE_IMAGES', 'orchestrate')}/{name}"


def recipe(environment: Environment) -> str:
    """A hash of all that goes into the image but its base."""
    names = ("Dockerfile", "install.sh", *(["Dockerfile.rdma"] if environment.spans_nodes else []))
    files = b"".join((shipped("docker") / name).read_bytes() for name in names)
    return hashlib.sha256(environment.digest.encode() + files).hexdigest()


def tag(environment: Environment) -> str:
    return f"{repository(environment.name)}:{recipe(environment)[:12]}"


def inspect(client: Any, name: str) -> dict[str, Any] | None:
    try:
        return dict(client.inspect_image(name))
    except docker.errors.NotFound:
        return None


def labels(image: dict[str, Any] | None) -> dict[str, str]:
    return dict((image or {}).get("Config", {}).get("Labels") or {})


def has_rdma(image: dict[str, Any] | None) -> bool:
    return RDMA in labels(image)


def current(client: Any, environment: Environment) -> dict[str, Any] | None:
    """The environment's image, unless the lock, the Dockerfile or the base has changed since."""
    image = inspect(client, tag(environment))
    built = labels(image)
    if built.get(RECIPE) != recipe(environment):
        return None
    base = inspect(client, built[BASE])
    return image if base is None or content_digest(base) == built[BASE_DIGEST] else None


def identity(environment: Environment, image: dict[str, Any]) -> str:
    """Equal on nodes that each built their own from the same parts."""
    built = labels(image)
    digest = hashlib.sha256(f"{built[RECIPE]} {built[BASE_DIGEST]}".encode()).hexdigest()
    return f"{environment.name}@sha256:{digest}"


def content_digest(image: dict[str, Any]) -> str:
    """An image's id depends on the engine's store, and a loaded copy has no repository digest."""
    content = f"{image['RootFS'].get('Layers')} {image['Config'].get('Env')}"
    return f"sha256:{hashlib.sha256(content.encode()).hexdigest()}"


@dataclass(frozen=True)
class SavedImage:
    """An image as a supply. Apptainer reads its file too."""

    name: str
    is_pinned = False
    file = "image.tar"

    @property
    def title(self) -> str:
        return f"the image {self.name}"

    @property
    def place(self) -> str:
        return f"images/{hashlib.sha256(self.name.encode()).hexdigest()[:12]}"

    def fetch(self, folder: Path, say: Say) -> None:
        folder.mkdir()
        with engine.connect() as client, (folder / self.file).open("wb") as file:
            image = inspect(client, self.name) or _pull(client, self.name, say)
            say(f"Saving {self.name}.")
            # By its id, so that loading it moves no tag of the other machine's.
            file.writelines(client.get_image(image["Id"]))
        (folder / "digest").write_text(content_digest(image))


def obtain(client: Any, name: str, say: Say) -> dict[str, Any]:
    """This machine's copy, pulled if it has none. From a bundle, it is always the bundle's."""

    def load(folder: Path) -> dict[str, Any]:
        say(f"Loading {name}.")
        with (folder / SavedImage.file).open("rb") as file:
            *_, last = client.load_image(file)
        if "error" in last:
            raise OrchestrateError(f"Could not load {name}: {last['error']}. See `docker info`.")
        return dict(client.inspect_image(last["stream"].split()[-1]))

    if not is_offline() and (image := inspect(client, name)):
        return image
    return online_or_supplied(SavedImage(name), lambda: _pull(client, name, say), load)


def _pull(client: Any, name: str, say: Say) -> dict[str, Any]:
    say(f"Pulling {name}.")
    layers: dict[str, tuple[int, int]] = {}
    told = time.monotonic()
    try:
        for event in client.pull(name, stream=True, decode=True):
            if "error" in event:  # the SDK raises for none of the errors in its stream
                raise docker.errors.APIError("", explanation=event["error"])
            detail = event.get("progressDetail") or {}
            if event.get("status") == "Downloading" and "total" in detail:
                layers[event["id"]] = detail.get("current", 0), detail["total"]
            if layers and time.monotonic() - told > PROGRESS_SECONDS:
                done, total = (sum(part) / 1e6 for part in zip(*layers.values(), strict=True))
                say(f"  {done:,.0f} of {total:,.0f} MB")
                told = time.monotonic()
    except docker.errors.APIError as error:
        raise OrchestrateError(
            f"Could not pull {name}: {error.explanation}. Check the name and `docker login`, "
            "or bring the image with `docker save` and `docker load`."
        ) from None
    return dict(client.inspect_image(name))
