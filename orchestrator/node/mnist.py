"""Downloads MNIST (LeCun, Cortes and Burges) into the cache."""

import base64
import hashlib
import http.client
import os
import urllib.request
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from orchestrator.errors import OrchestrateError
from orchestrator.node.cache import make_once
from orchestrator.node.relay import Say

MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist"
SHA256 = {
    "train-images-idx3-ubyte.gz": (
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
    ),
    "train-labels-idx1-ubyte.gz": (
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
    ),
    "t10k-images-idx3-ubyte.gz": (
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
    ),
    "t10k-labels-idx1-ubyte.gz": (
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
    ),
}
_MAX_BYTES = 50_000_000
_REMEDY = "put its four idx files in a folder and use --set data=FOLDER"


class Mnist:
    title = "MNIST"
    place = "data/mnist"
    is_pinned = True

    def fetch(self, folder: Path, say: Say) -> None:
        mirror = os.environ.get("ORCHESTRATE_MNIST_URL", MIRROR).rstrip("/")
        say("Downloading MNIST (once).")
        folder.mkdir()
        for name, checksum in SHA256.items():
            try:
                with urllib.request.urlopen(_request(f"{mirror}/{name}"), timeout=20) as response:
                    content = response.read(_MAX_BYTES)
            except (OSError, ValueError, http.client.HTTPException) as error:
                raise OrchestrateError(f"cannot download MNIST ({error}); {_REMEDY}") from None
            if hashlib.sha256(content).hexdigest() != checksum:
                raise OrchestrateError(f"the download of {name} has a wrong checksum; {_REMEDY}")
            (folder / name).write_bytes(content)


def fetch_mnist(cache: Path, say: Say) -> Path:
    return make_once(cache / Mnist.place, _is_whole, lambda folder: Mnist().fetch(folder, say), say)


def _is_whole(folder: Path) -> bool:
    return all(
        (folder / name).is_file()
        and hashlib.sha256((folder / name).read_bytes()).hexdigest() == checksum
        for name, checksum in SHA256.items()
    )


def _request(url: str) -> urllib.request.Request:
    """urllib would take a user and password in the URL for part of the host's name."""
    parts = urlsplit(url)
    credentials, _, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(parts._replace(netloc=host).geturl())
    if credentials:
        basic = base64.b64encode(unquote_to_bytes(credentials)).decode()
        request.add_unredirected_header("Authorization", f"Basic {basic}")
    return request
