"""Lets the coordinator see that two sites have the same data, and nothing else of it."""

from typing import Any

import numpy as np
import xxhash

from fedpca.steps.features.table import TableStudy
from fedpca.steps.findings.finding import accepts
from fedpca.steps.findings.forms import head_of
from fedpca.steps.study import Study
from fedpca_common.arrays import Array


def file_tag(study: Study[Any, Any], content: Array) -> Array:
    """A word for each site. This one's is keyed by the secret that the coordinator lacks."""
    assert study.secret
    site, tags = study.keyring.site, np.zeros(len(study.plan.sites), np.uint64)
    digest = xxhash.xxh3_128_hexdigest(np.ascontiguousarray(content).data.cast("B"))
    purpose = f"site {site}" if accepts(study, "same-file") else f"file {digest}"
    tags[study.plan.sites.index(site)] = study.secret.words(purpose, 1)[0]
    return tags


def table_content(study: TableStudy) -> Array:
    """The first rows and the totals, rounded so that the way of storing them does not matter."""
    table, columns = study.everyone, study.shared.columns
    moments = table.matrix.moments
    parts = np.vstack([head_of(table)[:3], moments.count, moments.squares])[:, columns]
    return np.asarray((np.ascontiguousarray(parts) + 0.0).view(np.uint64) + 2**35 >> 36)
