"""Lays out a report, and writes it with its figure files."""

import base64
import hashlib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from string import Template

from fedpca.output.report.markup import bullets, escape, tag, worded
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

    def __init__(self, title: str, verdict: str, notes: Iterable[object], holds: str) -> None:
        self._files: dict[str, str] = {}
        self._title = title
        self._sections: list[str] = []
        notes = list(notes)
        self._header = (
            worded("h1", title)
            + worded("p", verdict, class_="verdict")
            + (tag("div", bullets(notes), class_="notes") if notes else "")
            + worded("p", holds, class_="holds")
        )

    def figure(self, name: str, drawing: str, *, shown: bool = True, **attributes: object) -> str:
        """The markup of a drawing. One that is shown at first also becomes figures/NAME.svg."""
        if shown:
            self._files[name] = drawing
        return tag("figure", drawing, data_name=name, hidden=None if shown else "", **attributes)

    def section(self, title: str, caption: str, *content: str, wide: bool = True) -> None:
        parts = (worded("h2", title), worded("p", caption, class_="caption"), *content)
        self._sections.append(tag("section", *parts, class_="wide" if wide else None))

    def explorer(self, title: str, name: str, caption: str, scatter: Scatter) -> None:
        """The section with the page's one scatter plot."""
        if len(scatter.ids) < scatter.total:
            caption += (
                f"Of {scatter.total:,} points, {len(scatter.ids):,} are drawn: crowded places "
                "are thinned most, so that outliers and small groups show. "
            )
        caption += "Hover over a point to name it."
        if scatter.colorings[0].name:
            caption += " Click in the legend to single out a group."
        self.section(title, caption, scatter.controls(), self.figure(name, scatter.drawing()))

    def write(self, folder: Path) -> None:
        template, style, script = (
            (_HERE / f"page.{ending}").read_text("utf-8") for ending in ("html", "css", "js")
        )
        page = Template(template).substitute(
            title=escape(self._title),
            header=self._header,
            sections="\n".join(self._sections),
            style=style,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        (folder / "report.html").write_bytes(page.encode())
        (folder / "figures").mkdir(exist_ok=True)
        for name, drawing in self._files.items():
            (folder / "figures" / f"{name}.svg").write_bytes(drawing.encode())
