"""A result as Python and Jupyter show it."""

import base64

from fedpca.output.report import account
from fedpca.output.report.account import Summary
from fedpca.output.report.markup import bullets, worded

_MOST_FINDINGS = 5


def as_text(kind: str, summary: Summary, own: str = "") -> str:
    sizes = f"{summary['n_rows']:,} rows and {account.counted(summary['n_features'], 'feature')}"
    return (
        f"<{kind}: {account.counted(summary['k'], 'component')} of {sizes} at "
        f"{len(summary['sites'])} sites{own}>"
    )


def as_html(sentence: str, drawing: str, summary: Summary) -> str:
    """The figure is an image, so that it shows in a notebook that is not trusted. It has no IDs."""
    findings = account.findings(summary)[:_MOST_FINDINGS]
    source = "data:image/svg+xml;base64," + base64.b64encode(drawing.encode()).decode()
    return (
        worded("p", sentence)
        + (bullets(findings) if findings else "")
        + f'<img src="{source}" alt="The main figure of the result">'
    )
