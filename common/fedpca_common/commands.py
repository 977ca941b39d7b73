"""What both command-line programs share: the one place where errors become exit statuses."""

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence

from fedpca_common.errors import FedPCAError, InputError


def run(app: Callable[[], object]) -> None:
    """Run a program. An expected failure prints its cause and the next step."""
    # gRPC's core would print its own account of failures that are explained here.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        app()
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
