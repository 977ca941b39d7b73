"""The clusters of a study, and the map that shows everyone behind a site's own rows."""

from collections.abc import Mapping

import numpy as np

from fedpca.model.components import Components
from fedpca.model.result import SiteFit
from fedpca.output.report.account import Summary
from fedpca.output.report.density import Density
from fedpca.output.report.markup import table
from fedpca.output.report.page import Page
from fedpca_common.arrays import Array

_MARKERS_SHOWN = 5
# The share of the rows that is not drawn.
_STRAYS = 0.02


def densities(model: Components) -> list[Density]:
    cells = model.extras.get("map", np.empty((0, 7)))
    return [
        Density((int(x), int(y)), _visible(cells[(cells[:, 0] == x) & (cells[:, 1] == y), 2:]))
        for x, y in np.unique(cells[:, :2], axis=0)
    ]


def _visible(cells: Array) -> Array:
    """The largest cells hold only strays from their corners, and would shade much empty space."""
    x0, x1, y0, y1, count = cells.T
    order = np.argsort(count / (x1 - x0) / (y1 - y0))
    return np.asarray(cells[order[count[order].cumsum() > _STRAYS * count.sum()]])


def add_clusters(page: Page, summary: Summary, sites: Mapping[str, SiteFit]) -> None:
    if not (clusters := summary.get("clusters")):
        return
    alone, own = len(sites) == 1, next(iter(sites.values())).rows["cluster"]
    rows = (
        (
            cluster["cluster"],
            f"{cluster['size']:,}",
            *[f"{np.count_nonzero(own == cluster['cluster']):,}"] * alone,
            ", ".join(
                f"{marker['feature']} ({marker['shift']:+.3g})"
                for marker in cluster["markers"][:_MARKERS_SHOWN]
            ),
        )
        for cluster in clusters
    )
    caption = (
        "A Gaussian mixture on all sites' scores, with the same numbers at every site. Beside a "
        "feature stands how far the cluster's mean is from that of all rows, as the components "
        "show it. rows.csv gives each row's cluster."
    )
    header = ("Cluster", "Fitted rows at all sites", *["Rows here"] * alone, "Marked by")
    page.section("Clusters", caption, table(header, rows))
