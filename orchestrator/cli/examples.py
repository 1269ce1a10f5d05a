"""The commands that help to write a job."""

import sys
from typing import Annotated

import typer


def init(
    name: Annotated[str, typer.Argument(help="A shipped job, prices, demand or slurm.")] = "resnet",
    list_jobs: Annotated[bool, typer.Option("--list", help="List the shipped jobs.")] = False,
) -> None:
    """Write a shipped job into the current folder."""
    from orchestrator.api.examples import examples, init_job, summary

    if list_jobs:
        for job, path in examples().items():
            print(f"{job:<13} {summary(path)}")
        return
    path = init_job(name)
    uses = {
        "prices": f"orchestrate compare RUN --prices {path}",
        "demand": f"orchestrate compare RUN --prices FILE --demand {path}",
        "slurm": f"sbatch {path} JOB",
    }
    use = uses.get(path.stem, f"orchestrate submit {path}")
    print(f"Wrote {path}. Use it with: {use}", file=sys.stderr)


def schema() -> None:
    """Print the JSON Schema of job files, for editors."""
    from orchestrator.api.examples import schema_text

    print(schema_text(), end="")
