"""The errors that a user is meant to read. Each message gives the cause and the remedy."""


class OrchestrateError(Exception):
    """A run could not go on."""

    exit_code = 1


class InputError(OrchestrateError):
    """A job, an option or a run folder cannot be used as it is."""

    exit_code = 2
