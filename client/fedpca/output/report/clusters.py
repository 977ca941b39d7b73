"""The clusters of a study, and the map that shows everyone behind a site's own rows."""

from collections.abc import Mapping

import numpy as np

from fedpca.model.components import Components
from fedpca.model.result import SiteFit
from fedpca.output.report.account import Summary
from fedpca.output.report.density import Density
from fedpca.output.report.markup import table
from fedpca.output.report.page import Page

_MARKERS_SHOWN = 5


def densities(model: Components) -> list[Density]:
    cells = model.extras.get("map", np.empty((0, 7)))
    return [
        Density((int(x), int(y)), cells[(cells[:, 0] == x) & (cells[:, 1] == y), 2:])
        for x, y in np.unique(cells[:, :2], axis=0)
    ]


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
