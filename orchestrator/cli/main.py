"""The command's entry point, and the one place that turns errors into exit codes."""

import gc
import io
import signal
import sys
from typing import Annotated

import typer

from orchestrator.cli import examples, machines, measure, results
from orchestrator.errors import OrchestrateError
from orchestrator.report.safe import printable
from orchestrator.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    measure.submit,
    measure.plan,
    measure.run,
    measure.resume,
    results.report,
    results.compare,
    machines.doctor,
    examples.init,
    examples.schema,
):
    app.command()(command)
app.add_typer(machines.image, name="image")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"orchestrate {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Measure how fast GPUs really train and serve models."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        app(prog_name="orchestrate")
    except (OrchestrateError, OSError) as error:
        for line in str(error).splitlines():
            print(printable(line), file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
    finally:
        gc.freeze()  # or Python's exit walks through all that was imported and read
