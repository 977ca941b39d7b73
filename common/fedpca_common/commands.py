"""What both command-line programs share: the one place where errors become exit statuses."""

import io
import json
import re
import shlex
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Annotated, Any, TextIO, cast

import typer

from fedpca_common.errors import FedPCAError, InputError

_INTERRUPTED = 130

_CONTROLS = dict.fromkeys({*range(32), *range(127, 160)} - {ord("\n"), ord("\t")}, "?")

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for a script to read.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fedpca {version('fedpca')}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
]


def plain(text: str) -> str:
    """Keep the name of a file or a column from steering the terminal."""
    return text.translate(_CONTROLS)


class PlainStream:
    """A text stream that passes on no control codes."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        return self.stream.write(plain(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def guard_output() -> None:
    """From now on, whatever is printed is plain, and can be encoded."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a pipe or a file in a code page.
            encoding = "utf-8" if sys.platform == "win32" else None
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
        if stream and not isinstance(stream, PlainStream):
            setattr(sys, name, PlainStream(cast(TextIO, stream)))


def run(app: Callable[[], object]) -> None:
    """Run a program. An expected failure prints its cause and the next step."""
    guard_output()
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


def quoted(word: str, platform: str = sys.platform) -> str:
    """For a POSIX shell or, on Windows, for both cmd and PowerShell."""
    if platform != "win32":
        return shlex.quote(word)
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    # Backslashes escape only before a quote.
    return '"' + re.sub(r'(\\*)("|$)', r"\1\1\2\2", word) + '"'


def print_next(who: str, *command: object) -> None:
    """Print the command to run next, quoted so that it can be pasted."""
    print(f"Next, {who}:\n  {' '.join(quoted(str(word)) for word in command)}", flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_json(value: object) -> None:
    """Times are written in ISO 8601."""
    print(json.dumps(value, indent=2, default=datetime.isoformat))
