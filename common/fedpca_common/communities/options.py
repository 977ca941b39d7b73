"""What a caller may ask of the community service, and the service's limits."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fedpca_common.errors import InputError
from fedpca_common.options import Help, check_options

MAX_NODES = 20_000_000
MAX_EDGES = 200_000_000
# That can be asked for, and that the block matrix covers. More can be found.
MAX_COMMUNITIES = 500
# Nodes times communities, which is the size of the embedding.
MAX_CELLS = 400_000_000

# What a coordinator allows each job, unless its operator chooses.
DEFAULT_JOB_MINUTES = 10.0
DEFAULT_JOB_MEMORY_GB = 2.0

Method = Literal["auto", "spectral", "sign"]


@dataclass(frozen=True, kw_only=True)
class CommunityOptions:
    """Each field has a namesake in communities.proto."""

    k: Annotated[
        int | None,
        Help(
            "Number of communities. Default: estimated.",
            ("-k", "--communities"),
            within=(1, MAX_COMMUNITIES),
        ),
    ] = None
    method: Annotated[
        Method,
        Help(
            "auto: belief propagation, from spectral and multilevel starts. spectral: the "
            "regularised embedding and k-means. sign: two communities, by the sign of the second "
            "adjacency eigenvector."
        ),
    ] = "auto"
    seed: Annotated[int, Help("The same seed gives the same communities.", within=(0, 2**63))] = 0

    def __post_init__(self) -> None:
        check_options(self)
        if self.method == "sign" and self.k not in (None, 2):
            raise InputError(
                f"The method sign finds two communities, and -k is {self.k}.",
                "Leave out -k, or choose another --method.",
            )

    def check_graph(self, n_nodes: int, n_edges: int) -> None:
        """Refuse a graph by its size alone. `n_nodes` counts the nodes that have an edge."""
        check_size(n_nodes, n_edges)
        if not n_edges:
            raise InputError(
                "The graph is empty: it has no edge between two nodes.", "Check the input."
            )
        if (self.k or 1) > n_nodes:
            raise InputError(
                f"-k is {self.k}, above the number of nodes with an edge, {n_nodes:,}.",
                "Choose a smaller -k, or leave it out.",
            )
        if (self.k or 1) * n_nodes > MAX_CELLS:
            raise InputError(
                f"{n_nodes:,} nodes times {self.k} communities is past the limit of {MAX_CELLS:,}.",
                "Choose a smaller -k.",
            )


def check_size(n_nodes: int, n_edges: int) -> None:
    for count, limit, what in ((n_nodes, MAX_NODES, "nodes"), (n_edges, MAX_EDGES, "edges")):
        if count > limit:
            raise InputError(
                f"A graph of {count:,} {what} is past the limit of {limit:,}.",
                "Use a part of the graph.",
            )
