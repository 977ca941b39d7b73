"""Finds a graph's communities with the service, embedded or at the enrolled coordinator."""

import operator
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from importlib import import_module
from typing import Any

from fedpca.api.results import Communities
from fedpca.model.partition import conclude
from fedpca.readers.graphs.listing import merge, renumber
from fedpca.readers.graphs.options import GraphOptions
from fedpca.readers.graphs.readers import read_graph
from fedpca.site.connection import METADATA, Connection, receive_parcel
from fedpca.site.journal import Journal
from fedpca.site.progress import Progress
from fedpca_common.communities.graph import Graph, Partition
from fedpca_common.communities.options import CommunityOptions
from fedpca_common.errors import ProtocolError, RefusedError
from fedpca_common.options import split_options
from fedpca_common.transport.parcel import Parcel
from fedpca_proto.v1 import communities_pb2 as pb
from fedpca_proto.v1.communities_pb2_grpc import CommunityServiceStub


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

    The service runs in this process. With `remote` it is the coordinator's at which `home` is
    enrolled, and nothing is sent unless `consent` is true, or returns true when it is told in
    plain words what would leave.
    """
    options["k"] = None if k is None else operator.index(k)
    asked, reading = split_options(options, CommunityOptions, GraphOptions)
    progress = progress or Progress()
    if remote:
        from fedpca.api.site import Site

        site = Site(home)
    else:
        # The service's compiler loads while the graph is read, which mostly frees the interpreter.
        threading.Thread(target=import_module, args=["fedpca_common.simd.kernels"]).start()
    progress.working("Reading the graph")
    listing = read_graph(graph, reading)
    merged = merge(listing)
    upload, positions = renumber(merged, len(listing.nodes))
    asked.check_graph(len(positions), len(upload.later))
    parcel = Parcel.pack(upload.to_arrays())
    with ExitStack() as stack:
        if remote:
            text = _what_leaves(upload, site.credentials.address)
            if not (consent(text) if callable(consent) else consent):
                raise RefusedError(
                    "The site did not agree to send the graph, so nothing was sent.",
                    "Agree with --yes or consent=True, or leave out --remote to work here.",
                )
            with Journal(site.home.journal) as journal:
                journal.record_graph(parcel.header)
            connection = site.connect()
        else:
            from fedpca.api.embedded import embedded_coordinator

            connection = Connection(stack.enter_context(embedded_coordinator()).enroll("local"))
        progress.working("Finding communities")
        answer = detect(stack.enter_context(connection), parcel, asked)
    partition = Partition.from_arrays(answer.arrays(), len(positions))
    sent = {"remote": remote, "bytes_sent": parcel.header.length if remote else 0}
    return Communities(**vars(conclude(listing, merged, positions, partition, asked, sent)))


def _what_leaves(graph: Graph, address: str) -> str:
    weights = "" if graph.weights is None else ", with their weights"
    return (
        f"This sends all {len(graph.later):,} edges among {len(graph.counts):,} nodes{weights}, "
        f"readable, to the coordinator at {address}.\n"
        "Names and isolated nodes stay here, and the nodes are numbered in a shuffled order. The "
        "pattern of its edges can still identify a node to someone who knows part of the graph.\n"
        "The coordinator learns the communities. It does not keep the graph."
    )


def detect(connection: Connection, graph: Parcel, options: CommunityOptions) -> Parcel:
    """Call the service. Leaving by any exception, such as an interrupt, stops its job."""

    def requests() -> Iterator[pb.DetectRequest]:
        header = pb.DetectHeader(
            k=options.k or 0,
            method=options.method,
            seed=options.seed,
            parcel=graph.header.to_proto(),
        )
        yield pb.DetectRequest(header=header)
        for chunk in graph.chunks():
            yield pb.DetectRequest(chunk=chunk)

    with connection.calling():
        stream = CommunityServiceStub(connection.channel).Detect(requests(), metadata=METADATA)
        try:
            first = next(stream, pb.DetectResponse())
            if not first.HasField("result"):
                raise ProtocolError("The coordinator's answer does not start with its header.")
            return receive_parcel(first.result, stream)
        finally:
            stream.cancel()
