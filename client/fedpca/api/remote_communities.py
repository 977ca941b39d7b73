"""Sends a graph to the enrolled coordinator, once the site has agreed."""

from collections.abc import Callable, Iterator

from fedpca.api.site import Site
from fedpca.site.connection import METADATA, Connection, receive_parcel
from fedpca.site.journal import Journal
from fedpca.site.progress import Progress
from fedpca_common.communities.graph import Graph, Partition
from fedpca_common.communities.options import CommunityOptions
from fedpca_common.errors import ProtocolError, RefusedError
from fedpca_common.transport.parcel import Parcel
from fedpca_proto.v1 import communities_pb2 as pb
from fedpca_proto.v1.communities_pb2_grpc import CommunityServiceStub


def at_coordinator(
    site: Site,
    graph: Graph,
    options: CommunityOptions,
    consent: bool | Callable[[str], bool],
    progress: Progress,
) -> tuple[Partition, int]:
    """The partition, and the bytes that were sent."""
    text = _what_leaves(graph, site.credentials.address)
    if not (consent(text) if callable(consent) else consent):
        raise RefusedError(
            "The site did not agree to send the graph, so nothing was sent.",
            "Agree with --yes or consent=True, or leave out --remote to work here.",
        )
    parcel = Parcel.pack(graph.to_arrays())
    with Journal(site.home.journal) as journal:
        journal.record_graph(parcel.header)
    progress.working("Finding communities")
    with site.connect() as connection:
        answer = detect(connection, parcel, options)
    return Partition.from_arrays(answer.arrays(), len(graph.counts)), parcel.header.length


def _what_leaves(graph: Graph, address: str) -> str:
    extras = [name for name in ("weights", "directions") if getattr(graph, name) is not None]
    extra = f", with their {' and '.join(extras)}" if extras else ""
    return (
        f"This sends all {len(graph.later):,} edges among {len(graph.counts):,} nodes{extra}, "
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
            first = next((reply for reply in stream if reply.ByteSize()), pb.DetectResponse())
            if not first.HasField("result"):
                raise ProtocolError("The coordinator's answer does not start with its header.")
            return receive_parcel(first.result, stream)
        finally:
            stream.cancel()
