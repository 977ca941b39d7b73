"""The report on a study, for one site or for all the sites of a simulation."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from urllib.parse import quote

import numpy as np

from fedpca.model.components import component_names
from fedpca.model.model import Model
from fedpca.model.result import SiteFit
from fedpca.output.report import account, charts, loadings, privacy_sheet
from fedpca.output.report.account import Summary, size_text
from fedpca.output.report.axes import Axis
from fedpca.output.report.biplot import biplot
from fedpca.output.report.clusters import add_clusters, densities
from fedpca.output.report.markup import bullets, table, tag, worded
from fedpca.output.report.named_rows import set_aside, with_ids
from fedpca.output.report.page import Page, never_fatal
from fedpca.output.report.reference import add_reference
from fedpca.output.report.scatter import Scatter
from fedpca.output.report.scores import score_plot


@never_fatal()
def write_report(
    folder: Path,
    model: Model,
    summary: Summary,
    sites: Mapping[str, SiteFit],
    color_by: str | None,
    preface: Callable[[Page], None] | None = None,
) -> None:
    """Write report.html and figures/. `preface` may add sections before the usual ones."""
    alone = len(sites) == 1
    whose = "this site's own rows, and no other site's" if alone else "every site's rows"
    page = Page(
        _title(summary, list(sites)),
        account.verdict(summary),
        with_ids(summary["notes"], sites),
        f"This file holds the scores, IDs and labels of {whose}. Guard it as you would the data.",
        account.findings(summary, *(result.summary for result in sites.values())),
    )
    if preface:
        preface(page)
    ratios = summary["explained_variance_ratio"]
    caption = "Each point is a row. "
    if summary["centering"] != "pooled":
        caption += "Each site is centred on its own mean, so differences between sites are gone. "
    scatter = score_plot(sites, ratios, color_by, densities(model))
    page.explorer("Scores", "scores", caption, scatter)
    if panel := next(iter(sites.values())).panel:
        add_reference(page, panel, sites)
    add_clusters(page, summary, sites)
    set_aside(page, sites)
    _variance(page, summary, sites)
    _agreement(page, summary)
    _convergence(page, summary)
    _loadings(page, model)
    _biplots(page, model, summary, scatter)
    _uploads(page, sites)
    _omissions(page, summary, sites)
    page.write(folder)
    for name, result in sites.items():
        own = folder if alone else folder / "sites" / name
        title = f"What left {name} in the study {summary['study']}"
        own.mkdir(parents=True, exist_ok=True)
        sheet = privacy_sheet.sheet(title, result.summary["site"], result.summary)
        (own / privacy_sheet.FILE).write_bytes(sheet.encode())


def _title(summary: Summary, sites: list[str]) -> str:
    """A simulation has no name of its own, so it goes by its sites'."""
    if len(sites) == 1:
        return f"Study {summary['study']}, at {sites[0]}"
    first = sites[:-1] if len(sites) <= 5 else sites[:3]
    last = sites[-1] if len(sites) <= 5 else f"{len(sites) - 3} more sites"
    return f"Simulated study of {', '.join(first)} and {last}"


def _variance(page: Page, summary: Summary, sites: Mapping[str, SiteFit]) -> None:
    ratios, of = summary["explained_variance_ratio"], "the pooled variance"
    if ratios is None:
        own = [result.summary["explained_variance_ratio"] for result in sites.values()]
        ratios = np.average(own, 0, [len(result.scores) for result in sites.values()])
        of = "a site's own variance, on average"
    elif account.is_average(summary):
        of = "this site's own variance"
    elif summary["centering"] != "pooled":
        of = "the variance within sites"
    shares = 100 * np.array(ratios)
    up = Axis.around("Variance explained (%)", shares, from_zero=True)
    texts = [f"{share:.{1 if share >= 1 else 2}f}" for share in shares]
    signal = summary.get("n_signal")
    drawing = charts.columns("Component", up, shares, texts, signal)
    caption = f"The components hold {shares.sum():.3g}% of {of}."
    if signal is not None and signal < len(shares):
        caption += (
            f" From PC{signal + 1} on, behind the dashed line, they are no stronger than noise."
        )
    page.section("Variance", caption, page.figure("scree", drawing), wide=False)


def _agreement(page: Page, summary: Summary) -> None:
    if summary["agreement"] is None:
        return
    shares = np.array(summary["agreement"])
    up = Axis.around("Agreement", [1], from_zero=True)
    drawing = charts.columns("Component", up, shares, [f"{share:.2f}" for share in shares])
    caption = "1 if every site finds the component in its own rows, and 0 if none does. " + (
        "Where it is low, the average is unreliable."
        if account.is_average(summary)
        else "A low value means that the sites differ. It does not weaken this result."
    )
    page.section("Agreement of the sites", caption, page.figure("agreement", drawing), wide=False)


def _convergence(page: Page, summary: Summary) -> None:
    if residuals := summary["residuals"]:
        caption = (
            f"After {account.counted(len(residuals), 'product round')}, no component has a "
            f"residual above {residuals[-1]:.1e} of its variance."
        )
        figure = page.figure("convergence", charts.convergence(residuals))
        page.section("Convergence", caption, figure, wide=False)


def _loadings(page: Page, model: Model) -> None:
    draw: Callable[[Model], Iterable[tuple[str, ...]]] = loadings.largest
    caption = "The features that weigh most in the two components that the score plot shows."
    if loadings.has_genome(model):
        draw = loadings.along_genome
        caption = (
            "The range of the loadings along the genome, for the two components that the score "
            "plot shows. Ancestry spreads over all chromosomes. A lone peak is one region of "
            "linked variants, which you may want to exclude."
        )
    names = component_names(model.components.shape[1])
    figures = (
        page.figure(f"loadings-{name}", *drawings, shown=name in names[:2], data_column=name)
        for name, drawings in zip(names, draw(model), strict=True)
    )
    page.section("Loadings", caption, tag("div", *figures, class_="panels"))


def _biplots(page: Page, model: Model, summary: Summary, scatter: Scatter) -> None:
    k = model.components.shape[1]
    if model.kind != "table" or k < 2:
        return
    figures = (
        page.figure(f"biplot-PC{i + 1}-PC{i + 2}", biplot(model, scatter, summary, (i, i + 1)))
        for i in range(0, min(k, 4) - 1, 2)
    )
    caption = (
        "Rows, and the features that these components describe best. Rows that lie along an arrow "
        "are high in its feature, and arrows that point the same way are features that go together."
    )
    page.section("Biplot", caption, tag("div", *figures, class_="panels"))


def _uploads(page: Page, sites: Mapping[str, SiteFit]) -> None:
    name, first = next(iter(sites.items()))
    content = [
        privacy_sheet.leaving(first.summary["site"]),
        privacy_sheet.glossary(first.summary["site"]),
    ]
    path = privacy_sheet.FILE if len(sites) == 1 else f"sites/{name}/{privacy_sheet.FILE}"
    link = worded("a", path, href=quote(path))
    content.append(tag("p", link, " has this and the next section on one sheet, with no IDs."))
    caption = "The text to which the site agreed, beside what it sent. "
    if len(sites) == 1:
        caption += f"fedpca audit {first.summary['study']} lists each upload with its checksum."
        page.section("What left this site", caption, *content)
        return
    rows = (
        (site, f"{len(result.scores):,}", size_text(result.summary.get("bytes_sent", 0)))
        for site, result in sites.items()
    )
    totals = tag(
        "details", worded("summary", "Each site's total"), table(("Site", "Rows", "Sent"), rows)
    )
    caption += f"This is {name}, and the other sites sent the same kinds of thing."
    page.section("What left each site", caption, *content, totals)


def _omissions(page: Page, summary: Summary, sites: Mapping[str, SiteFit]) -> None:
    shared = list(account.omissions(summary))
    own = [
        (name, sentence)
        for name, result in sites.items()
        for sentence in account.omissions(result.summary["site"])
    ]
    content = [bullets(shared)] if shared else []
    if own:
        heading = worded("summary", "At this site" if len(sites) == 1 else "Site by site")
        opened = "" if len(sites) == 1 or not shared else None
        content.append(tag("details", heading, table(("Site", "What"), own), open=opened))
    caption = "summary.json has the details." if content else "Nothing was dropped or filled in."
    page.section("What was dropped or filled in", caption, *content)
