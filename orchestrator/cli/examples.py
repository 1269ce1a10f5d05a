"""The commands that help to write a job."""

import sys
from typing import Annotated

import typer


def init(
    name: Annotated[str, typer.Argument(help="A shipped job, prices or demand.")] = "resnet",
    list_jobs: Annotated[bool, typer.Option("--list", help="List the shipped jobs.")] = False,
) -> None:
    """Write a shipped job into the current folder."""
    from orchestrator.api.examples import examples, init_job

    if list_jobs:
        for job, path in examples().items():
            print(f"{job:<13} {path.read_text(encoding='utf-8').splitlines()[0].lstrip('# ')}")
        return
    path = init_job(name)
    uses = {"prices": "compare RUN --prices", "demand": "compare RUN --prices FILE --demand"}
    use = uses.get(path.stem, "submit")
    print(f"Wrote {path}. Use it with: orchestrate {use} {path}", file=sys.stderr)


def schema() -> None:
    """Print the JSON Schema of job files, for editors."""
    from orchestrator.api.examples import schema_text

    print(schema_text(), end="")
