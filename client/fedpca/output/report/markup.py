"""Builds HTML and SVG. Users' text gets into either only through `escape`."""

import html
import re
from collections.abc import Iterable
from functools import cache

INK = "#1f2933"
FAINT = "#616e7c"
GRID = "#e8ebee"

#: The width of a drawing whose text is legible on a phone.
NARROW = 346

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Markup(str):
    """Markup, where `worded` and those who use it would take plain text."""


def escape(text: object) -> str:
    text = str(text)
    escaped = html.escape(text)
    return escaped if text.isprintable() else _NOT_IN_XML.sub("\ufffd", escaped)


def tag(name: str, /, *children: str, **attributes: object) -> str:
    """`children` are markup. An attribute is spelled as in `font_size` or `class_`."""
    listed = "".join(
        [
            f'{_opening(key)}{_value(value)}"'
            for key, value in attributes.items()
            if value is not None
        ]
    )
    return f"<{name}{listed}>{''.join(children)}</{name}>"


@cache
def _opening(key: str) -> str:
    return f' {key.rstrip("_").replace("_", "-")}="'


def _value(value: object) -> object:
    if isinstance(value, float):
        return round(float(value), 2)
    return value if isinstance(value, int) else escape(value)


def worded(name: str, text: object, /, **attributes: object) -> str:
    """An element that holds plain text."""
    return tag(name, text if isinstance(text, Markup) else escape(text), **attributes)


def bullets(sentences: Iterable[object]) -> str:
    return tag("ul", *(worded("li", sentence) for sentence in sentences))


def table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    head = tag("tr", *(worded("th", cell, scope="col") for cell in header))
    body = (tag("tr", *(worded("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body)), class_="table")


def label(
    x: float,
    y: float,
    text: str,
    anchor: str = "middle",
    whole: str | None = None,
    **attributes: object,
) -> str:
    """SVG text, centred on `y`. If it is cut short, the `whole` shows under the pointer."""
    shown = escape(text) + ("" if whole in (None, text) else worded("title", whole))
    return tag("text", shown, x=x, y=y + 4, text_anchor=anchor, **attributes)


def text_width(text: str) -> float:
    """About how wide text is in a figure's usual font, and seldom less than the truth."""
    return sum(
        12 if letter in "mwMW@%…" or letter > "\u2e7f" else 8.5 if letter.isupper() else 6.5
        for letter in text
    )


def stroke(path: str, color: str = INK, width: float = 1, **attributes: object) -> str:
    return tag("path", d=path, fill="none", stroke=color, stroke_width=width, **attributes)


def svg(width: float, height: float, about: str, *children: str) -> str:
    """A whole drawing. It needs no style sheet, so it also stands alone as a file."""
    return tag(
        "svg",
        tag("rect", width="100%", height="100%", fill="white", class_="paper"),
        *children,
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        role="img",
        aria_label=about,
        font_family="Helvetica, Arial, sans-serif",
        font_size=12,
        fill=INK,
    )
