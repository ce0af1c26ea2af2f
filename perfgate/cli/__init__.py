"""The `perfgate` command. Each command's module imports the gate late, so that `--help` is quick."""

from __future__ import annotations

import os
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated, NoReturn

import typer

from perfgate.cli.bisect import bisect
from perfgate.cli.calibrate import calibrate
from perfgate.cli.check import check
from perfgate.cli.code import code
from perfgate.cli.compare import compare
from perfgate.cli.history import history
from perfgate.cli.init import init
from perfgate.cli.listing import list_cases
from perfgate.cli.report import report
from perfgate.cli.streams import forgiving, restart_in_utf8
from perfgate.cli.update_baselines import update_baselines
from perfgate.cli.watch import watch
from perfgate.errors import PerfgateError

USAGE_ERROR = 2
INCOMPLETE = 3
INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 passed, 1 slower or wrong, 2 bad usage or input, 3 incomplete.",
)
for command in (init, check, list_cases, code, watch, update_baselines, report, compare, calibrate, bisect, history):
    app.command("list" if command is list_cases else None)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        import importlib.metadata

        print(f"perfgate {importlib.metadata.version('perfgate')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """A performance gate for GPU and CPU kernels."""


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. Bad input raises PerfgateError, and Ctrl-C KeyboardInterrupt."""
    try:
        app(list(arguments), prog_name="perfgate")
    except SystemExit as stop:
        status = int(stop.code or 0)
    if status == INTERRUPTED:
        raise KeyboardInterrupt
    return status


def exit_with(action: Callable[[], int]) -> NoReturn:
    restart_in_utf8()
    sys.stdout, sys.stderr = forgiving(sys.stdout), forgiving(sys.stderr)
    warnings.filterwarnings("ignore", module="<unknown>")  # what `ast.parse` has to say of the project's sources
    try:
        sys.exit(action())
    except PerfgateError as error:
        from perfgate.report.terminal import plain

        print(plain(f"perfgate: {error}"), file=sys.stderr)
        sys.exit(USAGE_ERROR)
    except KeyboardInterrupt:
        print("perfgate: interrupted", file=sys.stderr)
        sys.exit(INTERRUPTED)
    except OSError as error:  # the machine's fault, such as a full disk; status 1 would read as a slowdown
        print(
            f"perfgate: {error}; check the space and permissions of {os.environ.get('TMPDIR', '/tmp')}", file=sys.stderr
        )
        sys.exit(INCOMPLETE)
    except Exception:
        traceback.print_exc()
        print("perfgate: this is a bug in perfgate, not a verdict; please report it", file=sys.stderr)
        sys.exit(INCOMPLETE)


def main() -> NoReturn:
    exit_with(lambda: run(sys.argv[1:]))
