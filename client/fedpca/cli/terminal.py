"""What the terminal shows: progress, the question of consent, and the closing summary."""

import signal
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from fedpca.output.report import account
from fedpca.output.report.account import Summary
from fedpca.site.progress import Progress
from fedpca_common.commands import guard_output, plain, print_json

if TYPE_CHECKING:
    from rich.console import RenderableType

    from fedpca_common.protocol.status import Status


class _StatusLine:
    """The one line that is redrawn in place. Whatever is printed meanwhile appears above it."""

    current: "_StatusLine | None" = None

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        self._spinner = Spinner("dots" if sys.stderr.encoding.startswith("utf") else "line")
        self.show("")
        stdout, stderr = (getattr(stream, "stream", stream) for stream in (sys.stdout, sys.stderr))
        self.live = Live(
            console=Console(file=stderr, soft_wrap=True),
            get_renderable=self._render,
            refresh_per_second=8,
            transient=True,
            redirect_stdout=stdout.isatty() and stdout is sys.__stdout__,
        )
        self.live.start()
        guard_output()

    def show(self, text: str) -> None:
        self._text, self._since = text, time.monotonic()

    def _render(self) -> "RenderableType":
        from rich.text import Text

        seconds = int(time.monotonic() - self._since)
        clock = f" ({timedelta(seconds=seconds)})" if seconds > 1 else ""
        self._spinner.update(text=Text(plain(self._text) + clock))
        return self._spinner


def end_progress() -> None:
    """Clear the status line, before a question, the summary or an error."""
    if _StatusLine.current:
        _StatusLine.current.live.stop()
        _StatusLine.current = None


class TerminalProgress(Progress):
    """On a terminal, a status line. Elsewhere, one plain line on standard error for each change.

    `local` says that all sites are in this process, so that no wait is worth a mention.
    """

    def __init__(self, *, local: bool = False) -> None:
        self._local = local
        self._last = ""
        #: A transfer's verb and size, and the time and bytes when it was first seen.
        self._transfer = ("", 0), 0.0, 0
        self._shown = 0.0

    def note(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def working(self, activity: str) -> None:
        if activity == self._last:
            return
        self._last = activity
        if _StatusLine.current or sys.stderr.isatty():
            _StatusLine.current = _StatusLine.current or _StatusLine()
            _StatusLine.current.show(activity)
        else:
            self.note(activity)

    def agreed(self, plan: str) -> None:
        if not self._local:
            ask_consent(plan, yes=True)

    def waiting(self, status: "Status") -> None:
        if not self._local and status.state == "open":
            self.working(f"Waiting: {status.detail}")

    def awaited(self) -> None:
        if not self._local:
            self.note("The study stays open, and waits for this site to join again.")

    def answering(self, round_number: int, kind: str, residual: float) -> None:
        self.working(
            f"Round {round_number}: {kind}" + (f", residual {residual:.1e}" if residual else "")
        )

    def moving(self, verb: str, done: int, total: int) -> None:
        now, size = time.monotonic(), account.size_text
        if self._transfer[0] != (verb, total) or done < self._transfer[2] or done == total:
            self._transfer = (verb, total * (done < total)), now, done
        _, started, before = self._transfer
        due = now - self._shown > (0 if _StatusLine.current else 10)
        if now - started > 1 and done > before and due:
            rate, self._shown = (done - before) / (now - started), now
            self.working(
                f"{verb.capitalize()} {size(done)} of {size(total)} at {size(round(rate))}/s, "
                f"{timedelta(seconds=round((total - done) / rate))} left"
            )


def _ask(question: str) -> bool:
    """With no one there to answer, the answer is no."""
    end_progress()
    if sys.platform != "win32":
        # Once polars is loaded, a prompt would carry on through Ctrl-C.
        signal.siginterrupt(signal.SIGINT, True)
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        return False


def ask_consent(text: str, *, yes: bool) -> bool:
    """Show what would leave the site."""
    end_progress()
    print(text, flush=True)
    return yes or _ask("Send this?")


def ask_fingerprint(fingerprint: str) -> bool:
    return _ask(
        f"Has every other site told you, not through the operator, that it sees {fingerprint}?"
    )


def print_summary(summary: Summary, out: Path, *, as_json: bool = False) -> None:
    """What the result is, what it cost, and where it is. The JSON is that of summary.json."""
    end_progress()
    if as_json:
        return print_json(summary)
    for message in account.findings(summary):
        print(f"Finding: {message}")
    print(account.verdict(summary))
    if ratios := summary["explained_variance_ratio"]:
        shares = ", ".join(f"PC{n} {ratio:.2%}" for n, ratio in enumerate(ratios[:3], 1))
        scope = " within sites" if summary["centering"] != "pooled" else ""
        if account.is_average(summary) and "site" in summary:
            scope = " in this site's rows"
        print(f"Variance explained{scope}: {shares}; {sum(ratios):.2%} in all.")
    if clusters := summary.get("clusters"):
        sizes = ", ".join(f"{cluster['size']:,}" for cluster in clusters)
        print(f"{account.counted(len(clusters), 'cluster')}, with these numbers of rows: {sizes}.")
    form = (
        "masked numbers" if summary["masked"] else "a readable basis and row count from each site"
    )
    if summary.get("relatedness_line"):
        form += ", and a readable sketch of each person"
    sent = account.size_text(summary["bytes_sent"])
    print(f"Rounds with numbers: {summary['rounds']}. Sent: {sent}, as feature names and {form}.")
    unshared = account.omissions({"not_shared": summary.get("site", {}).get("not_shared")})
    for sentence in (*unshared, *account.omissions(summary), *summary["notes"]):
        print(sentence)
    print(f"Wrote {out}.")
    print_report_link(out)


def print_report_link(out: Path) -> None:
    if (report := out / "report.html").exists():
        print(f"Open {report.absolute().as_uri()}")
