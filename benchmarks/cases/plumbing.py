"""What three pieces of special code earn: each beside the same work without it.

They are the quick loading of kernels, the sparing of garbage collections, and the filtered
iteration that communities use in place of the one eigensolver.
"""

import sys
import tempfile
from collections.abc import Iterator

import numpy as np

from benchmarks.cases.study import split
from benchmarks.harness import Row, call, command, timed
from benchmarks.spectra import dense_input

WITHOUT = {
    "numba's own cache": "import fedpca_common.simd.kernels as k; k._QuickCache = k.FunctionCache",
    "usual collections": "import gc; gc.freeze = gc.set_threshold = lambda *_: None",
}


def spectrum(filtered: bool, n: int = 200_000, k: int = 10) -> None:
    from fedpca_server.communities.job import Job

    from fedpca.readers.graphs.listing import Listing, merge, renumber
    from fedpca_common.linalg.eigensolver import solve
    from fedpca_common.linalg.operator import Operator
    from fedpca_server.communities import spectrum
    from fedpca_server.communities.network import NO_WEIGHTS, Network

    rng = np.random.default_rng(0)
    first, second = rng.integers(0, n, (2, 8 * n))
    second = np.where(rng.random(8 * n) < 0.5, second // k * k + first % k, second)
    network = Network(renumber(merge(Listing(list(range(n)), first, second)), n)[0], Job())
    root = (network.degrees + network.degrees.mean())[:, None].astype(np.float32) ** -0.5

    class Shifted(Operator):
        dim, single = network.n, True

        def apply(self, block: np.ndarray) -> np.ndarray:
            out = np.zeros(block.shape, np.float32)
            network.multiply(NO_WEIGHTS, block * root, root[:, 0].astype(np.float64), out)
            return out + block

    for _ in range(2):
        with timed():
            spectrum.leading(network, k, rng) if filtered else solve(Shifted(), k, tol=1e-3)


def run(size: str) -> Iterator[Row]:
    if size != "usual":
        return
    paths = split(dense_input(20_000, 5_000, "float64", "spiked"))
    with tempfile.TemporaryDirectory() as out:

        def study(first: str = ""):
            code = f"{first}\nfrom fedpca.cli.app import main; main()"
            arguments = ("simulate", *paths, "--out", out, "--overwrite")
            return command(sys.executable, "-c", code, *arguments, repeats=4)

        for name, code in WITHOUT.items():
            yield Row("a study of 20,000 × 5,000", "CLI", study(), name, study(code))
    ours, general = call(spectrum, True), call(spectrum, False)
    yield Row("ten eigenvectors of 200,000 nodes", "API", ours, "the one eigensolver", general)
