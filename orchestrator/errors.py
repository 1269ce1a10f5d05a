"""The errors that a user is meant to read. Each message gives the cause and the remedy."""

from pathlib import Path


class OrchestrateError(Exception):
    """A run could not go on."""

    exit_code = 1


class InputError(OrchestrateError):
    """A job, an option or a run folder cannot be used as it is."""

    exit_code = 2


class RunStoppedError(OrchestrateError):
    """A run could not go on, and can be resumed once the cause is gone."""

    def __init__(self, message: str, folder: Path) -> None:
        super().__init__(message)
        self.folder = folder
