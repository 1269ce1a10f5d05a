"""The commands that look after nodes."""

import sys
from typing import Annotated

import typer

from orchestrator.cli.options import Address
from orchestrator.report.safe import printable

image = typer.Typer(no_args_is_help=True, help="Build the pinned images.")


def doctor(address: Address = None) -> None:
    """Show what each node has, what would stop a run, and the remedy."""
    from orchestrator.api import machines
    from orchestrator.report.checks import checks_text

    checks = machines.doctor(address=address)
    print(checks_text(checks), end="")
    if any(check.level == "stop" for check in checks):
        raise typer.Exit(1)


@image.command()
def build(
    name: Annotated[str, typer.Argument(help="An environment, such as mxnet-cuda, or node.")],
    base: Annotated[
        str | None, typer.Option(metavar="IMAGE", help="A base that has python3 with venv.")
    ] = None,
    baked: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="NAME", help="An environment for node. Default: mxnet-cpu."),
    ] = None,
) -> None:
    """Build an image, and print its name."""
    from orchestrator.api.machines import build_image

    print(
        build_image(name, base, baked or (), lambda text: print(printable(text), file=sys.stderr))
    )
