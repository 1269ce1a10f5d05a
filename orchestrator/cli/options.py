"""Arguments that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.choices import RuntimeChoice
from orchestrator.errors import InputError

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="A job file.", show_default=False)]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a key in every entry (batch_size=2) or in the job (measure.repeats=1).",
    ),
]
Address = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="An existing Ray cluster. Default: this machine."),
]
Slurm = Annotated[bool, typer.Option("--slurm", help="Use the nodes of this Slurm allocation.")]
Hosts = Annotated[
    str | None, typer.Option(metavar="A,B|FILE", help="Start a cluster on these hosts, over SSH.")
]
Interface = Annotated[
    str | None, typer.Option(metavar="NAME", help="The network for --slurm or --hosts, as in ib0.")
]
RunDir = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.", show_default=False)]
Runtime = Annotated[
    RuntimeChoice,
    typer.Option(help="Where trials run. Only auto falls back."),
]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show the run's log as it goes.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run folder. Default: a new one in runs/.")
]


def parsed(flag: str, text: str | None, parse: Callable[[str], float]) -> float | None:
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise InputError(f"{flag}: {text!r} {error}") from None
