"""What the terminal shows: progress, the question of consent, and the closing summary."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedpca.progress import Progress

if TYPE_CHECKING:
    from fedpca_common.status import Status


class TerminalProgress(Progress):
    """One line on standard error for each change."""

    def __init__(self) -> None:
        self._last = ""

    def note(self, text: str) -> None:
        if text != self._last:
            print(text, file=sys.stderr, flush=True)
        self._last = text

    def working(self, activity: str) -> None:
        self.note(activity)

    def waiting(self, status: "Status") -> None:
        self.note(f"Waiting: {status.detail}")

    def answering(self, round_number: int, kind: str, residual: float) -> None:
        self.note(
            f"Round {round_number}: {kind}" + (f", residual {residual:.1e}" if residual else "")
        )


def ask_consent(text: str, *, yes: bool) -> bool:
    """Show what would leave the site. With no one there to answer, the answer is no."""
    print(text, flush=True)
    try:
        return yes or input("Send this? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        return False


def size_text(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} GB"


def print_summary(summary: Mapping[str, Any], out: Path) -> None:
    print(
        f"{summary['k']} {summary['centering']} components of {summary['n_rows']:,} rows and "
        f"{summary['n_features']:,} features, by method {summary['method']}. "
        f"Rounds: {summary['rounds']}. Sent: {size_text(summary['bytes_sent'])}."
    )
    for note in summary["notes"]:
        print(note)
    print(f"Wrote {out}.")
