"""The entry point: finds the commands, and turns known errors into one line and an exit status."""

import os
import signal
import sys
from importlib import metadata
from typing import Annotated

import typer

from wastewatch.cli.options import PANELS
from wastewatch.cli.terminal import print_error
from wastewatch.runtime.plugins import modules_in
from wastewatch.schemas.errors import WastewatchError


def _print_version(wanted: bool) -> None:
    if wanted:
        print(metadata.version("wastewatch"))
        raise typer.Exit


def _wastewatch(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Find wasted LLM spend while it happens. Start with `wastewatch demo`.

    Settings come from wastewatch.toml and WASTEWATCH_* variables.
    Exit status: 0 fine; 1 input rejected, --fail-on met or a service failed; 2 wrong usage or settings.
    """


def build_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_wastewatch)
    for command in modules_in("wastewatch.cli.commands"):
        command.register(app)
    app.registered_commands.sort(key=lambda command: PANELS.index(command.rich_help_panel))
    return app


def main() -> None:
    # SIGTERM unwinds like Ctrl-C, so that every `finally` runs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The rules' arrays are tiny, and each thread of NumPy's BLAS spins for a tenth of a second when it starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        build_app()(prog_name="wastewatch")
    except WastewatchError as error:
        print_error(str(error))
        sys.exit(error.exit_status)
    except MemoryError:
        print_error("out of memory. Give it more, or fewer or smaller files at a time")
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
