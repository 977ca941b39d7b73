"""Finds a graph's communities in this process, or at the enrolled coordinator."""

import operator
import os
import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

from fedpca.api.results import Communities
from fedpca.model.partition import conclude
from fedpca.readers.graphs.options import GraphOptions
from fedpca.readers.graphs.readers import read_graph
from fedpca.site.progress import Progress
from fedpca_common.communities.options import CommunityOptions
from fedpca_common.options import split_options


def communities(
    graph: object,
    k: int | None = None,
    *,
    remote: bool = False,
    consent: bool | Callable[[str], bool] = False,
    home: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Communities:
    """Split a graph into k communities. Without `k`, their number is estimated.

    `graph` is a path, a SciPy sparse matrix, an array with one row of two nodes (and perhaps a
    weight) for each edge, or a networkx or igraph graph. `options` are those of
    `CommunityOptions` and `GraphOptions`.

    The work is done in this process. With `remote` it is done by the coordinator at which `home` is
    enrolled, and nothing is sent unless `consent` is true, or returns true when it is told in
    plain words what would leave.
    """
    options["k"] = None if k is None else operator.index(k)
    asked, reading = split_options(options, CommunityOptions, GraphOptions)
    progress = progress or Progress()
    if remote:
        from fedpca.api.site import Site

        site = Site(home)
    # The compiler loads while the graph is read, which mostly frees the interpreter.
    loading = threading.Thread(target=import_module, args=["fedpca_common.simd.kernels"])
    loading.start()
    progress.working("Reading the graph")
    try:
        listing = read_graph(graph, reading)
    finally:
        loading.join()
    from fedpca.readers.graphs.merging import merge, renumber

    merged = merge(listing)
    upload, positions = renumber(merged)
    asked.check_graph(len(positions), len(upload.later))
    if remote:
        from fedpca.api.remote_communities import at_coordinator

        partition, sent = at_coordinator(site, upload, asked, consent, progress)
    else:
        from fedpca_server.communities.methods import detect

        progress.working("Finding communities")
        partition, sent = detect(upload, asked), 0
    account = {"remote": remote, "bytes_sent": sent}
    return Communities(**vars(conclude(listing, merged, positions, partition, asked, account)))
