"""Lays out a report, and writes it with its figure files."""

import base64
import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from string import Template

from fedpca.output.report.colors import dark_rules
from fedpca.output.report.markup import NARROW, bullets, escape, tag, worded
from fedpca.output.report.scatter import Scatter

_HERE = Path(__file__).parent

_log = logging.getLogger(__name__)


@contextmanager
def never_fatal() -> Iterator[None]:
    """A study may have taken days. No fault in its pictures is worth the loss of its numbers."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        _log.warning("The report could not be drawn (%r). The other files are whole.", error)


class Page:
    """Collects sections in order. Their titles and captions are plain text."""

    def __init__(
        self,
        title: str,
        verdict: str,
        notes: Iterable[object],
        holds: str,
        findings: Iterable[str] = (),
    ) -> None:
        self.title = title
        self._files: dict[str, str] = {}
        self._sections: list[str] = []
        self._header = (
            _box("findings", worded("h2", "Findings"), list(findings))
            + worded("p", verdict, class_="verdict")
            + _box("notes", "", list(notes))
            + worded("p", holds, class_="holds")
        )

    def figure(
        self, name: str, drawing: str, narrow: str = "", *, shown: bool = True, **attributes: object
    ) -> str:
        """The markup of a drawing. One that is shown at first also becomes figures/NAME.svg.

        A drawing that is much wider than `markup.NARROW` needs a `narrow` one for small screens.
        """
        if shown:
            self._files[name] = drawing
        # Any other that a phone has to shrink gets larger text there.
        shrunk = float(drawing.split(' width="', 1)[1].split('"', 1)[0]) / NARROW
        if shrunk > 1 and not narrow:
            attributes.setdefault("style", f"--shrunk:{min(shrunk, 1.4):.2f}")
        return tag(
            "figure",
            drawing,
            narrow,
            class_="twice" if narrow else None,
            data_name=name,
            hidden=None if shown else "",
            **attributes,
        )

    def section(self, title: str, caption: str, *content: str, wide: bool = True) -> None:
        parts = (worded("h2", title), worded("p", caption, class_="caption"), *content)
        self._sections.append(tag("section", *parts, class_="wide" if wide else None))

    def explorer(self, title: str, name: str, caption: str, scatter: Scatter) -> None:
        """The section with the page's one scatter plot."""
        if scatter.n_drawn < scatter.total:
            caption += (
                f"Of {scatter.total:,} points, {scatter.n_drawn:,} are drawn: crowded places "
                "are thinned most, so that outliers and small groups show. "
            )
        if scatter.densities:
            caption += "The shading behind them is the density of all sites' rows. "
        caption += "Hover over a point to name it, or step through the plot with the arrow keys."
        if scatter.colorings[0].name:
            caption += " Choose a group in the legend to single it out."
        figure = self.figure(name, scatter.drawing(), id="plot", style=None)
        self.section(title, caption, scatter.controls(), figure)

    def write(self, folder: Path) -> None:
        footer = (
            "The folder <code>figures</code> beside it holds the figures as SVG files, and "
            "<code>summary.json</code> holds the numbers."
        )
        page = document(self.title, self._header, "\n".join(self._sections), footer)
        (folder / "report.html").write_bytes(page.encode())
        (folder / "figures").mkdir(exist_ok=True)
        for name, drawing in self._files.items():
            (folder / "figures" / f"{name}.svg").write_bytes(drawing.encode())


def _box(kind: str, heading: str, sentences: Sequence[object]) -> str:
    return tag("div", heading, bullets(sentences), class_=kind) if sentences else ""


def document(title: str, header: str, main: str, footer: str, *, scripted: bool = True) -> str:
    """A whole HTML file. All but the title is markup."""
    template, style, *scripts = (
        (_HERE / name).read_text("utf-8")
        for name in ("page.html", "page.css", "page.js", "explorer.js")
    )
    script = "".join(scripts) if scripted else ""
    return Template(template).substitute(
        title=escape(title),
        header=header,
        main=main,
        footer=footer,
        style=f"{style}@media screen and (prefers-color-scheme: dark) {{{dark_rules()}}}",
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
