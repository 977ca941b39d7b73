"""Communities of a planted partition, beside scikit-network's Spectral with k-means.

The graph has mean degree 30 and K equal blocks, at three times the Kesten–Stigum bound, where no
method is exact. Nodes are in random order. Through the API both sides get a SciPy matrix, and the
fastest of three calls in one process counts, or the only one at tenfold. Ours includes starting the
embedded service and the transport. Through the CLI both read an edge list and write the labels. The
peer embeds in K − 1 dimensions and runs k-means once, which are its fastest settings.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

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


def ours(folder: Path, k: int, method: str, calls: int) -> np.ndarray:
    from scipy import sparse

    from fedpca.api.communities import communities

    matrix = sparse.load_npz(folder / "matrix.npz")
    for _ in range(calls):
        with timed():
            labels = communities(matrix, k, method=method).labels
    return labels


def _peer_labels(matrix: object, k: int) -> np.ndarray:
    from sklearn.cluster import KMeans
    from sknetwork.embedding import Spectral

    return KMeans(k, n_init=1, random_state=0).fit_predict(Spectral(k - 1).fit_transform(matrix))


def peer(folder: Path, k: int, calls: int) -> np.ndarray:
    from scipy import sparse

    matrix = sparse.csr_matrix(sparse.load_npz(folder / "matrix.npz"), dtype=float)
    for _ in range(calls):
        with timed():
            labels = _peer_labels(matrix, k)
    return labels


def peer_script(edges: str, k: str, out: str) -> None:
    import polars as pl
    from scipy import sparse

    sources, targets = pl.read_csv(edges).to_numpy().T
    n = max(sources.max(), targets.max()) + 1
    matrix = sparse.csr_matrix((np.ones(len(sources)), (sources, targets)), shape=(n, n))
    labels = _peer_labels(matrix + matrix.T, int(k))
    pl.DataFrame({"node": np.arange(n), "community": labels}).write_csv(out)


def _accuracy(folder: Path, *labelings: np.ndarray) -> str:
    from sklearn.metrics import adjusted_mutual_info_score as ami

    truth = np.load(folder / "truth.npy")
    return "AMI " + " against ".join(f"{ami(truth, labels):.3f}" for labels in labelings)


def _written_labels(path: Path) -> np.ndarray:
    import polars as pl

    return pl.read_csv(path).sort("node")["community"].to_numpy()


def _through_api(case: str, folder: Path, k: int, calls: int) -> Iterator[Row]:
    other = call(peer, folder, k, calls, repeats=1)
    for method in ("spectral", "auto"):
        mine = call(ours, folder, k, method, calls, repeats=1)
        accuracy = _accuracy(folder, mine.value, other.value)
        yield Row(f"{case}, {method}", "API", mine, PEER, other, accuracy)


def _through_cli(case: str, folder: Path, k: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        out, edges = Path(name), folder / "edges.csv"
        other = script(peer_script, edges, k, out / "peer.csv")
        theirs = _written_labels(out / "peer.csv")
        for method in ("spectral", "auto"):
            flags = "-k", k, "--method", method, "--out", out, "--overwrite"
            mine = command("fedpca", "communities", edges, *flags)
            accuracy = _accuracy(folder, _written_labels(out / "communities.csv"), theirs)
            yield Row(f"{case}, {method}", "CLI", mine, PEER, other, accuracy)


def run(size: str) -> Iterator[Row]:
    n = NODES[size]
    for k in (2, 10):
        case, folder = f"{n:,} nodes, K = {k}", graph_input(n, k)
        yield from _through_api(case, folder, k, 1 if size == "tenfold" else 3)
        yield from _through_cli(case, folder, k)
