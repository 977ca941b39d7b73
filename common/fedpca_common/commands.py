"""What both command-line programs share: the one place where errors become exit statuses."""

import json
import os
import shlex
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Annotated

import typer

from fedpca_common.errors import FedPCAError, InputError

_INTERRUPTED = 130

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for a script to read.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fedpca {version('fedpca')}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
]


def run(app: Callable[[], object]) -> None:
    """Run a program. An expected failure prints its cause and the next step."""
    # gRPC's core would print its own account of failures that are explained here.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # A service manager's stop cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (KeyboardInterrupt, SystemExit) as stop:
        # Typer turns Ctrl-C into a silent exit.
        if isinstance(stop, SystemExit) and stop.code != _INTERRUPTED:
            raise
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        print("\nInterrupted. Nothing is lost or half written.", file=sys.stderr)
        print("Next: Run the same command again. A join resumes where it was.", file=sys.stderr)
        raise SystemExit(_INTERRUPTED) from None
    except MemoryError:
        _fail(FedPCAError("This machine ran out of memory.", "Free some, and run it again."))
    except FedPCAError as error:
        _fail(error)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(InputError(f"{place}{error.strerror or error}.", "Check the path and its disk."))


def _fail(error: FedPCAError) -> None:
    print(f"Error: {error.cause}", file=sys.stderr)
    if error.next_step:
        print(f"Next: {error.next_step}", file=sys.stderr)
    raise SystemExit(error.status)


def print_next(who: str, *command: object) -> None:
    """Print the command to run next, quoted so that it can be pasted."""
    print(f"Next, {who}:\n  {shlex.join(map(str, command))}", flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_json(value: object) -> None:
    """Times are written in ISO 8601."""
    print(json.dumps(value, indent=2, default=datetime.isoformat))
