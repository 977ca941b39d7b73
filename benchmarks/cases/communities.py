"""Communities of a planted partition, beside scikit-network's Spectral with k-means, and Leiden.

The graph has mean degree 30 and K equal blocks, at three times the Kesten–Stigum bound, where no
method is exact. Nodes are in random order. Through the API both sides get a SciPy matrix, and the
fastest of three calls in one process counts, unless one takes over 15 s. Through the CLI both read
an edge list and write the labels. The peer embeds in K − 1 dimensions and runs k-means once, which
are its fastest settings. Leiden is igraph's, on modularity, with its default of two iterations and
a graph that is already built. It also runs on an LFR graph with mixing 0.4, where neither side is
told K.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks import graphs
from benchmarks.harness import Row, cached, call, command, script, timed

NODES = {"small": 20_000, "usual": 200_000, "tenfold": 2_000_000}
DEGREE = 30
SIGNAL = 3
PEER = "scikit-network"


def graph_input(n: int, k: int) -> Path:
    def make(folder: Path) -> None:
        import polars as pl
        from scipy import sparse

        rng, m = np.random.default_rng(k), n * DEGREE // 2
        # Node i of the model is in block i mod k. An edge stays in its block, or goes anywhere.
        sources, targets = rng.integers(n, size=(2, m), dtype=np.int32)
        stays = rng.random(m, np.float32) < np.sqrt(SIGNAL / DEGREE)
        targets += stays * (sources % k - targets % k)
        names = rng.permutation(n).astype(np.int32)
        sources, targets = names[sources], names[targets]
        np.save(folder / "truth.npy", np.argsort(names) % k)
        pl.DataFrame({"source": sources, "target": targets}).write_csv(folder / "edges.csv")
        matrix = sparse.csr_array((np.ones(m, bool), (sources, targets)), shape=(n, n))
        sparse.save_npz(folder / "matrix.npz", matrix + matrix.T, compressed=False)

    return cached(f"planted-{n}-{k}", make)


def lfr_input(n: int) -> Path:
    def make(folder: Path) -> None:
        from scipy import sparse

        matrix, truth = graphs.lfr(np.random.default_rng(0), n, 0.4)
        np.save(folder / "truth.npy", truth)
        sparse.save_npz(folder / "matrix.npz", matrix, compressed=False)

    return cached(f"lfr-{n}", make)


def _fastest(find: Callable[[], object]) -> np.ndarray:
    for _ in range(3):
        start = time.perf_counter()
        with timed():
            labels = find()
        if time.perf_counter() - start > 15:
            break
    return np.asarray(labels)


def leiden(folder: Path) -> np.ndarray:
    import igraph
    from scipy import sparse

    edges = sparse.triu(sparse.load_npz(folder / "matrix.npz"), 1)
    graph = igraph.Graph(edges.shape[0], np.column_stack(edges.coords))
    return _fastest(lambda: graph.community_leiden("modularity").membership)


def ours(folder: Path, k: int | None) -> np.ndarray:
    from scipy import sparse

    from fedpca.api.communities import communities

    matrix = sparse.load_npz(folder / "matrix.npz")
    return _fastest(lambda: communities(matrix, k).labels)


def _peer_labels(matrix: object, k: int) -> np.ndarray:
    from sklearn.cluster import KMeans
    from sknetwork.embedding import Spectral

    return KMeans(k, n_init=1, random_state=0).fit_predict(Spectral(k - 1).fit_transform(matrix))


def peer(folder: Path, k: int) -> np.ndarray:
    from scipy import sparse

    matrix = sparse.csr_matrix(sparse.load_npz(folder / "matrix.npz"), dtype=float)
    return _fastest(lambda: _peer_labels(matrix, k))


def peer_script(edges: str, k: str, out: str) -> None:
    import polars as pl
    from scipy import sparse

    sources, targets = pl.read_csv(edges).to_numpy().T
    n = max(sources.max(), targets.max()) + 1
    matrix = sparse.csr_matrix((np.ones(len(sources)), (sources, targets)), shape=(n, n))
    labels = _peer_labels(matrix + matrix.T, int(k))
    pl.DataFrame({"node": np.arange(n), "community": labels}).write_csv(out)


def _accuracy(folder: Path, *labelings: np.ndarray) -> str:
    from sklearn.metrics import adjusted_mutual_info_score, normalized_mutual_info_score

    truth = np.load(folder / "truth.npy")
    # The adjustment for chance takes too long with thousands of communities.
    many = truth.max() > 1000
    name, score = (
        ("NMI", normalized_mutual_info_score) if many else ("AMI", adjusted_mutual_info_score)
    )
    return f"{name} " + " against ".join(f"{score(truth, labels):.3f}" for labels in labelings)


def _written_labels(path: Path) -> np.ndarray:
    import polars as pl

    return pl.read_csv(path).sort("node")["community"].to_numpy()


def _through_api(case: str, folder: Path, k: int | None) -> Iterator[Row]:
    mine = call(ours, folder, k, repeats=1)
    peers = [(PEER, peer, (k,))] if k else []
    for name, function, arguments in [*peers, ("Leiden", leiden, ())]:
        other = call(function, folder, *arguments, repeats=1)
        yield Row(case, "API", mine, name, other, _accuracy(folder, mine.value, other.value))


def _through_cli(case: str, folder: Path, k: int) -> Row:
    with tempfile.TemporaryDirectory() as name:
        out, edges = Path(name), folder / "edges.csv"
        other = script(peer_script, edges, k, out / "peer.csv")
        theirs = _written_labels(out / "peer.csv")
        mine = command("fedpca", "communities", edges, "-k", k, "--out", out, "--overwrite")
        accuracy = _accuracy(folder, _written_labels(out / "communities.csv"), theirs)
        return Row(case, "CLI", mine, PEER, other, accuracy)


def run(size: str) -> Iterator[Row]:
    n = NODES[size]
    for k in (2, 10):
        case, folder = f"{n:,} nodes, K = {k}", graph_input(n, k)
        yield from _through_api(case, folder, k)
        yield _through_cli(case, folder, k)
    yield from _through_api(f"{n:,} nodes, LFR", lfr_input(n), None)
